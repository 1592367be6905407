"""`fetch` with the real yfinance, whose requests are answered here in the shape of Yahoo's. No socket is opened."""

import json
import sys
from types import SimpleNamespace

import curl_cffi
import numpy as np
import pandas as pd
import pytest
import yfinance
from typer.testing import CliRunner

import cli
from backtest import load_bars, load_universe
from backtest.data.download import yahoo
from tests.data.samples import market

ZONES = {"AAA": "America/New_York", "^BBB": "America/New_York", "7203.T": "Asia/Tokyo"}
NOT_FOUND = {"result": None, "error": {"code": "Not Found", "description": "No data found, symbol may be delisted"}}

pytestmark = pytest.mark.filterwarnings("ignore:.*Gaps are never filled")  # too few weekends to recur


class Yahoo:
    def __init__(self):
        self.bars = {name: market(30, "1B", seed=seed) for seed, name in enumerate(ZONES)}  # up to 9 February 2024
        self.factors = np.where(np.arange(30) < 10, 0.98, 1.0)  # a dividend
        self.now, self.failures, self.waits = pd.Timestamp("2024-02-10", tz="UTC"), [], []

    def answer(self, method, url, params=None, **_):
        response, symbol = curl_cffi.requests.Response(), url.partition("/chart/")[2]
        response.url, response.status_code, response.content = url, 200, b"{}" if "quote" in url else b"crumb"
        if symbol and self.failures:
            response.status_code, response.content = self.failures.pop()
        elif symbol:
            response.status_code = 200 if symbol in self.bars else 404
            chart = self._chart(symbol, params) if symbol in self.bars else NOT_FOUND
            response.content = json.dumps({"chart": chart}).replace("NaN", "null").encode()
        return response

    def _chart(self, symbol, params):
        bars = self.bars[symbol].assign(adjclose=lambda bars: bars.close * self.factors)
        opens = (bars.index.tz_localize(None) + pd.Timedelta("9h30min")).tz_localize(ZONES[symbol]).as_unit("s").asi8
        sent = (opens >= params.get("period1", 0)) & (opens < params.get("period2", np.inf))
        session = {"timezone": "X", "start": int(opens[-1]), "end": int(opens[-1]) + 23_400, "gmtoffset": 0}
        meta = {
            "currency": "USD",
            "instrumentType": "EQUITY",
            "exchangeTimezoneName": ZONES[symbol],
            "currentTradingPeriod": {part: dict(session) for part in ("pre", "regular", "post")},
            "validRanges": ["1d", "max"],
        }
        columns = bars[sent].to_dict("list")
        indicators = {"adjclose": [{"adjclose": columns.pop("adjclose")}], "quote": [columns]}
        return {"result": [{"meta": meta, "timestamp": opens[sent].tolist(), "indicators": indicators}], "error": None}

    def adjusted(self, symbol):
        bars = self.bars[symbol]
        return bars.mul(self.factors, axis=0).assign(volume=bars.volume)


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    service = Yahoo()
    monkeypatch.setattr(curl_cffi.Curl, "perform", lambda *_, **__: pytest.fail("a request was about to be sent"))
    monkeypatch.setattr(curl_cffi.requests.Session, "request", lambda _, *args, **kw: service.answer(*args, **kw))
    monkeypatch.setattr(yfinance.data.YfData, "cache_get", yfinance.data.YfData.get)
    monkeypatch.setattr(yahoo, "time", SimpleNamespace(sleep=service.waits.append))
    monkeypatch.setattr(yahoo, "_now", lambda: service.now)
    monkeypatch.chdir(tmp_path)
    yfinance.set_tz_cache_location(str(tmp_path / "cache"))
    return service


def fetch(line, status=0):
    result = CliRunner().invoke(cli.app, f"fetch --exchange yahoo {line}", catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def assert_close(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12, check_freq=False)


def test_a_folder_of_adjusted_bars_on_their_dates(service):
    summary = json.loads(fetch("aaa ^BBB 7203.T --out stocks --json").stdout)
    assert [(each["symbol"], each["added"], each["warnings"]) for each in summary["files"]] == [
        (name, 30, []) for name in ZONES
    ]
    universe = load_universe("stocks")
    for name in ZONES:
        assert_close(universe[name], service.adjusted(name))


def test_an_update_readjusts_the_old_bars_and_keeps_them_all(service):
    fetch("AAA --out a.csv --from 2024-01-03 --to 2024-01-12")
    assert_close(load_bars("a.csv"), service.adjusted("AAA")[2:10])
    service.factors[:20] *= 0.97
    assert "28 bars (20 new)" in fetch("AAA --out a.csv --from 2024-02-01").stdout
    assert_close(load_bars("a.csv"), service.adjusted("AAA")[2:])
    assert "another market" in fetch("^BBB --out a.csv", 2).stderr
    service.bars["AAA"], service.factors = service.bars["AAA"][5:], service.factors[5:]
    assert "3 bars that Yahoo does not have" in fetch("AAA --out a.csv", 2).stderr
    assert len(load_bars("a.csv")) == 28


def test_an_unfinished_day_and_one_without_prices_are_left_out(service):
    service.now = pd.Timestamp("2024-02-09 15:59", tz="America/New_York")
    service.bars["AAA"].iloc[3] = np.nan
    told = fetch("AAA --out a.csv --from 2023").stderr
    assert all(each in told for each in ("1 bar of AAA that Yahoo sent without prices", "starts on 2024-01-01"))
    assert_close(load_bars("a.csv"), service.adjusted("AAA")[:-1].dropna())


def test_an_unknown_symbol_fails_the_command_but_not_the_others(service):
    told = fetch("NOPE AAA --out stocks", 2).stderr
    assert all(each in told for each in ("no bars of 'NOPE'", "1 of 2 symbols were not downloaded: NOPE"))
    assert (list(load_universe("stocks")), service.waits) == (["AAA"], [])


@pytest.mark.parametrize("failure", [(429, b"Too Many Requests"), (200, b"<html>Will be right back"), (502, b"<html>")])
def test_an_outage_is_waited_out_and_then_ends_the_command(service, failure):
    service.failures = [failure] * 2
    fetch("AAA --out a.csv")
    assert service.waits
    service.failures, service.waits[:] = [failure] * 1000, []
    assert "Yahoo is not answering" in fetch("AAA ^BBB --out stocks", 2).stderr
    assert len(service.waits) == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("AAA --out a.csv --timeframe 1h", "Only 1d bars"),
        ("AAA ^BBB --out a.csv", "need a folder"),
        ("AAA aaa --out stocks", "Give each symbol once"),
        ("AAA --out a.csv --from 2024-02 --to 2024-01", "is empty"),
        ("AAA --out a.csv --from 2020 --to 2021", "has no"),
        ("'' --out a.csv", "no symbol"),
    ],
)
def test_bad_input(service, line, message):
    assert message in fetch(line, 2).stderr
    assert not service.waits


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    assert "evoback[stocks]" in fetch("AAA --out a.csv", 2).stderr
