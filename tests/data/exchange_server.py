"""A server on 127.0.0.1 that answers as some exchanges' public APIs do, and real ccxt clients that reach only it."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

SPOT = {
    "symbol": "ADAUSDT",
    "status": "TRADING",
    "baseAsset": "ADA",
    "quoteAsset": "USDT",
    "isSpotTradingAllowed": True,
    "filters": [],
}
PRODUCT = {"id": "ADA-USDT", "base_currency": "ADA", "quote_currency": "USDT", "status": "online"}
KNOWN = {"base": "ADA", "quote": "USDT", "precision": {"amount": 1, "price": 0.0001}}
KNOWN_SPOT = KNOWN | {"id": "ADA-USDT", "symbol": "ADA/USDT", "type": "spot", "spot": True, "contract": False}
KNOWN_SWAP = KNOWN | {"id": "ADAUSDTM", "symbol": "ADA/USDT:USDT", "type": "swap", "linear": True, "contract": True}


class ExchangeServer(HTTPServer):
    """`bars` are [milliseconds, open, high, low, close, volume]. `faults` maps the number of a page to its answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.bars, self.faults, self.pages, self.headers = [], {}, [], []
        self.now, self.window, self.tunnels = 0, None, []
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,))
        self._thread.start()

    def stop(self):
        self.shutdown()
        self._thread.join()
        self.server_close()

    def answer(self, path, query):
        """A status, a body and headers; or None, to hang up."""
        if path.endswith(("/klines", "/candles", "/candlesticks", "/OHLC", "/kline")):
            self.pages.append(query)
            if len(self.pages) in self.faults:
                return self.faults[len(self.pages)]
        if path == "/api/v3/klines":  # the first bars from a time on, however much later they come
            found = [bar for bar in self.bars if bar[0] >= int(query["startTime"])][: int(query["limit"])]
            return 200, [[bar[0], *(each and str(each) for each in bar[1:])] for bar in found], {}
        if path == "/products/ADA-USDT/candles":  # only the bars within a window, newest first
            start, end = (datetime.fromisoformat(query[name]).timestamp() * 1000 for name in ("start", "end"))
            end = min(end, start + self.window) if self.window else end
            found = [bar for bar in self.bars if start <= bar[0] <= end]
            return 200, [[t // 1000, low, high, o, c, v] for t, o, high, low, c, v in reversed(found)], {}
        if path == "/api/v1/market/candles":  # KuCoin
            found = self._between(query["startAt"], query["endAt"])
            return 200, {"code": "200000", "data": [[t, o, c, high, low, v] for t, o, high, low, c, v in found]}, {}
        if path == "/api/v4/spot/candlesticks":  # Gate, for 15-minute bars
            if int(query["from"]) < self.now / 1000 - 10_000 * 900:
                return 400, {"label": "INVALID_PARAM_VALUE", "message": "Candlestick too long ago."}, {}
            found = self._between(query["from"], query["to"])
            return 200, [[t, 0, c, high, low, o, v] for t, o, high, low, c, v in found], {}
        if path == "/0/public/OHLC":  # Kraken
            found = [[*bar[:5], 0, bar[5]] for bar in self._between(query["since"], self.now // 1000)]
            return 200, {"error": [], "result": {query["pair"]: found}}, {}
        fixed = {
            "/api/v1/timestamp": {"code": "200000", "data": self.now},
            "/api/v4/spot/time": {"server_time": self.now},
            "/0/public/Time": {"error": [], "result": {"unixtime": self.now // 1000}},
            "/v5/market/time": {"retCode": 0, "time": self.now},
            "/api/v3/exchangeInfo": {"symbols": [SPOT]},
            "/fapi/v1/exchangeInfo": {"symbols": []},
            "/dapi/v1/exchangeInfo": {"symbols": []},
            "/api/v3/time": {"serverTime": self.now},
            "/currencies": [],
            "/products": [PRODUCT],
            "/time": {"epoch": self.now / 1000},
        }
        return (200, fixed[path], {}) if path in fixed else (400, {"msg": f"No such path: {path}"}, {})

    def _between(self, start, end):
        """With times in seconds."""
        return [[t // 1000, *rest] for t, *rest in self.bars if int(start) <= t // 1000 <= int(end)]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.headers += self.headers.keys()
        answer = self.server.answer(url.path, dict(parse_qsl(url.query)))
        if answer is None:
            return
        status, body, headers = answer
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_CONNECT(self):
        """As a proxy, it forwards nowhere."""
        self.server.tunnels.append(self.path)
        self.send_error(502)

    def log_message(self, *_):
        """Keeps requests out of the command's stderr."""


def redirect(client, origin, proxy=None):
    """Points every API address of the client at the origin. A request for any other fails before it is sent."""

    def moved(urls):
        if isinstance(urls, dict):
            return {name: moved(url) for name, url in urls.items()}
        return origin + urlsplit(urls).path

    client.urls["api"] = moved(client.urls["api"])
    require_local(client.urls["api"], origin)
    if client.id not in ("binance", "coinbaseexchange"):  # only their lists of markets are served
        client.set_markets([client.safe_market_structure(each) for each in (KNOWN_SPOT, KNOWN_SWAP)])
    send = client.session.send

    def guarded(request, **options):
        require_local(request.url, origin)
        assert options["proxies"] == ({"https": proxy} if proxy else {})
        return send(request, **options)

    client.session.send = guarded
    return client


def require_local(urls, origin):
    assert urlsplit(origin).hostname == "127.0.0.1"
    if isinstance(urls, dict):
        for url in urls.values():
            require_local(url, origin)
    else:
        assert f"{urls}/".startswith(f"{origin}/"), f"{urls} is not the test's own server"
