"""An exchange's public bars, through ccxt. No key is used, and ccxt spaces the requests to the exchange's limit."""

import time
from collections.abc import Callable
from difflib import get_close_matches
from types import ModuleType
from typing import Any, TypeVar

from backtest.errors import InputError, unknown

Answer = TypeVar("Answer")

WAITS = (1, 2, 4, 8, 16, 32, 60)  # seconds before each further try
_LONGEST_WAIT = 300
_HOW_TO_WRITE = "Write it like ADA/USDT, or ADA/USDT:USDT for a perpetual."
_PAGE_BARS, _MOST_PAGE_BARS = 100, 1_000  # where ccxt does not know the exchange's limit, and at most
_GATE_BARS = 9_998  # it refuses a request that starts over 10,000 bars ago, and its clock goes on meanwhile


class ServiceError(InputError):
    """Nothing can be downloaded from there, whatever the symbol."""


def _ccxt() -> ModuleType:
    try:
        import ccxt
    except ImportError as error:
        raise ServiceError(
            "Downloading needs ccxt. Install it with: pip install 'evoback[exchanges]' "
            "(in a checkout: poetry install --extras exchanges)."
        ) from error
    module: ModuleType = ccxt
    return module


def connect(name: str) -> Any:
    """The ccxt client of that exchange. It has sent nothing yet."""
    ccxt = _ccxt()
    if name.lower() not in ccxt.exchanges:
        raise ServiceError(*unknown("exchange", name.lower(), [*ccxt.exchanges, "yahoo"]).args)
    client = getattr(ccxt, name.lower())({"enableRateLimit": True, "requests_trust_env": True})  # for HTTPS_PROXY
    client.session.auth = lambda request: request  # or trusting the environment would add a login from ~/.netrc
    if client.id in ("kucoin", "kucoinfutures"):
        client.exceptions["exact"]["429000"] = ccxt.RateLimitExceeded
    if client.id == "kraken" and "2w" in client.timeframes:  # it lasts 21,600 minutes
        client.timeframes["15d"] = client.timeframes.pop("2w")
    return client


class Feed:
    """The symbol that was selected last, at one timeframe. Times are milliseconds since 1970, as in ccxt."""

    def __init__(self, exchange: str, timeframe: str, tell: Callable[[str], None]) -> None:
        client = connect(exchange)
        self._client, self._timeframe, self._tell = client, timeframe, tell
        self.exchange: str = client.id
        self._response: Any = None
        client.session.hooks["response"].append(self._receive)
        if not client.has.get("fetchOHLCV"):
            raise ServiceError(f"{self.exchange} serves no bars through ccxt. Choose another --exchange.")

    def select(self, symbol: str) -> None:
        """All symbols share the client, and so its list of markets and its rate limit."""
        client, timeframe = self._client, self._timeframe
        market = self._find(symbol, self._patiently(client.load_markets))
        self.symbol: str = market["symbol"]
        if timeframe not in (offered := self._timeframes(market)):
            raise InputError(
                f"Cannot download {timeframe!r} bars of {self.symbol} from {self.exchange}. "
                f"Choose: {', '.join(offered)}."
            )
        self.step: int = client.parse_timeframe(timeframe) * 1000
        features = (client.features or {}).get(market["type"]) or {}
        features = features.get("inverse" if market.get("inverse") else "linear") or features
        self.page_bars: int = min((features.get("fetchOHLCV") or {}).get("limit") or _PAGE_BARS, _MOST_PAGE_BARS)

    def now(self) -> int:
        """The earlier of the two clocks, so that a fast one here does not pass an open bar as closed."""
        ours: int = self._client.milliseconds()
        theirs = self._patiently(self._client.fetch_time) if self._client.has.get("fetchTime") else None
        return min(ours, int(theirs or ours))

    def page(self, since: int) -> list[list[Any]]:
        """Rows of time, prices and volume from `since` on. Lacking those, an exchange sends later ones, or none."""
        return self._patiently(lambda: self._page(since))

    def _page(self, since: int) -> list[list[Any]]:
        client = self._client
        if client.id in ("gate", "gateeu"):
            since = max(since, client.fetch_time() - _GATE_BARS * self.step)
        return list(client.fetch_ohlcv(self.symbol, self._timeframe, since, self.page_bars))

    def _timeframes(self, market: Any) -> list[str]:
        """ccxt lists those of all of an exchange's markets, and for some exchanges also those of each kind."""
        every = self._client.timeframes or {}
        of_kind = self._client.options.get("timeframes", {}).get("swap" if market["contract"] else "spot", every)
        # Months and years differ in length, so the end of such a bar is not known.
        return [each for each in every if of_kind.get(each) and each[:-1].isdigit() and each[-1] in "smhdw"]

    def _find(self, symbol: str, markets: dict[str, Any]) -> Any:
        for name in (symbol, symbol.upper()):
            if name in markets or name in (self._client.markets_by_id or ()):
                return self._client.market(name)
        near = get_close_matches(symbol.upper(), list(markets), n=3)
        hint = f"Did you mean {' or '.join(near)}?" if near else _HOW_TO_WRITE
        raise InputError(f"{self.exchange} has no market {symbol!r}. {hint}")

    def _receive(self, response: Any, **_: object) -> None:
        """Sees each answer before ccxt, which would read a web page as a list without bars."""
        self._response = response
        if response.status_code == 200:
            try:
                response.json()
            except ValueError:
                raise _ccxt().BadResponse(f"the answer is not JSON: {response.text[:80]!r}") from None

    def _patiently(self, request: Callable[[], Answer]) -> Answer:
        waits = iter(WAITS)
        while True:
            self._response = None
            try:
                return request()
            except _ccxt().BaseError as error:
                self._require_temporary(error)
                problem, wait = f"{type(error).__name__}: {error!s:.200}", next(waits, None)
                asked = "" if self._response is None else self._response.headers.get("Retry-After", "")
                asked_wait = int(asked) if asked.isdecimal() else 0
                if wait is None or asked_wait > _LONGEST_WAIT:
                    when = f"in {asked_wait:,} seconds, as it asks" if asked_wait > _LONGEST_WAIT else "later"
                    raise ServiceError(
                        f"{self.exchange} is not answering ({problem}). Check the network, and HTTPS_PROXY if it is "
                        f"set, and run the same command again {when}: it keeps what it has."
                    ) from error
                self._tell(f"{problem}. Trying again in {max(wait, asked_wait)} s.")
                time.sleep(max(wait, asked_wait))

    def _require_temporary(self, error: Exception) -> None:
        """Time-outs, rate limits and outages may pass. ccxt calls them OperationFailed, if it knows their codes."""
        ccxt, response = _ccxt(), self._response
        status, text = (0, "") if response is None else (response.status_code, response.text)
        # Bybit answers 403 both to too many requests and to a country that it does not serve.
        is_limit = status == 429 or (isinstance(error, ccxt.RateLimitExceeded) and "country" not in text.lower())
        if status in (403, 451) and not is_limit:
            raise ServiceError(
                f"{self.exchange} blocks requests from here (HTTP {status}: {' '.join(text.split()):.200}). It "
                "probably does not serve your country or network. Choose another --exchange."
            ) from error
        is_outage = status >= 500 and type(error) is ccxt.ExchangeError
        if not (is_limit or is_outage or isinstance(error, ccxt.OperationFailed)):
            raise InputError(
                f"{self.exchange} refused the request ({type(error).__name__}: {error!s:.300}). Check the symbol "
                "and the timeframe, or try a later --from."
            ) from error
