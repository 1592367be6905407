"""An exchange's public bars, through ccxt. No key is used, and ccxt spaces the requests to the exchange's limit."""

import time
from collections.abc import Callable
from difflib import get_close_matches
from types import ModuleType
from typing import Any, TypeVar

from backtest.errors import InputError, unknown

Answer = TypeVar("Answer")

_WAITS = (1, 2, 4, 8, 16, 32, 60)  # seconds before each further try
_LONGEST_WAIT = 300
_HOW_TO_WRITE = "Write it like ADA/USDT, or ADA/USDT:USDT for a perpetual."
_PAGE_BARS, _MOST_PAGE_BARS = 100, 1_000  # where ccxt does not know the exchange's limit, and at most


def _ccxt() -> ModuleType:
    try:
        import ccxt
    except ImportError as error:
        raise InputError(
            "Downloading needs ccxt. Install it with: pip install 'evoback[exchanges]' "
            "(in a checkout: poetry install --extras exchanges)."
        ) from error
    module: ModuleType = ccxt
    return module


def connect(name: str) -> Any:
    """The ccxt client of that exchange. It has sent nothing yet."""
    ccxt = _ccxt()
    if name.lower() not in ccxt.exchanges:
        raise unknown("exchange", name.lower(), ccxt.exchanges)
    return getattr(ccxt, name.lower())({"enableRateLimit": True})


class Feed:
    """One symbol at one timeframe. Times are milliseconds since 1970, as in ccxt."""

    def __init__(self, exchange: str, symbol: str, timeframe: str, tell: Callable[[str], None]) -> None:
        client = connect(exchange)
        self._client, self._timeframe, self._tell = client, timeframe, tell
        self.exchange: str = client.id
        if not client.has.get("fetchOHLCV"):
            raise InputError(f"{self.exchange} serves no bars through ccxt. Choose another --exchange.")
        # Months and years differ in length, so the end of such a bar is not known.
        offered = [each for each in client.timeframes or () if each[:-1].isdigit() and each[-1] in "smhdw"]
        if timeframe not in offered:
            raise InputError(f"Cannot download {timeframe!r} bars from {self.exchange}. Choose: {', '.join(offered)}.")
        self.step: int = client.parse_timeframe(timeframe) * 1000
        market = self._find(symbol, self._patiently(client.load_markets))
        self.symbol: str = market["symbol"]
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
        return self._patiently(
            lambda: list(self._client.fetch_ohlcv(self.symbol, self._timeframe, since, self.page_bars))
        )

    def _find(self, symbol: str, markets: dict[str, Any]) -> Any:
        for name in (symbol, symbol.upper()):
            if name in markets or name in (self._client.markets_by_id or ()):
                return self._client.market(name)
        near = get_close_matches(symbol.upper(), list(markets), n=3)
        hint = f"Did you mean {' or '.join(near)}?" if near else _HOW_TO_WRITE
        raise InputError(f"{self.exchange} has no market {symbol!r}. {hint}")

    def _patiently(self, request: Callable[[], Answer]) -> Answer:
        """ccxt's OperationFailed is what may pass: time-outs, rate limits, maintenance. Its other errors are final."""
        ccxt, waits = _ccxt(), iter(_WAITS)
        while True:
            self._client.last_response_headers = None
            try:
                return request()
            except ccxt.OperationFailed as error:
                problem, wait = f"{type(error).__name__}: {error!s:.200}", next(waits, None)
                asked = str((self._client.last_response_headers or {}).get("Retry-After", ""))
                asked_wait = int(asked) if asked.isdecimal() else 0
                if wait is None or asked_wait > _LONGEST_WAIT:
                    when = f"in {asked_wait:,} seconds, as it asks" if asked_wait > _LONGEST_WAIT else "later"
                    raise InputError(
                        f"{self.exchange} is not answering ({problem}). Check the network, and that the exchange "
                        f"serves your country, and run the same command again {when}: it keeps what it has."
                    ) from error
                self._tell(f"{problem}. Trying again in {max(wait, asked_wait)} s.")
                time.sleep(max(wait, asked_wait))
            except ccxt.BaseError as error:
                raise InputError(
                    f"{self.exchange} refused the request ({type(error).__name__}: {error!s:.300}). Check the symbol "
                    "and the timeframe, or try a later --from."
                ) from error
