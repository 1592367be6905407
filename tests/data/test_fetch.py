"""`fetch` with the real ccxt client, which is made to reach only a server of the test's own."""

import json
import os
import sys
import time
from importlib import import_module
from types import SimpleNamespace

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from backtest import load_bars, load_universe
from backtest.data.download import exchange
from tests.data.exchange_server import ExchangeServer, redirect, require_local
from tests.data.samples import assert_same, market, text_of
from ui.terminal.command import command
from ui.terminal.fetch import fetch

BARS = market(2_496, "15min", digits=4, price=0.5)  # 1 to 26 January 2024
FIVE_MINUTES = 300_000


def serve(server, bars):
    server.bars = [[each.value // 10**6, *bar] for each, *bar in bars.itertuples()]


@pytest.fixture(autouse=True)
def server(request, monkeypatch):
    """Every client of every test here is redirected, and waits are recorded instead of slept."""
    server, connect = ExchangeServer(), exchange.connect
    request.addfinalizer(server.stop)  # noqa: PT021 - also if the rest of this fixture fails
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    server.proxy = None
    serve(server, BARS)
    server.now, server.waits, server.pauses = pd.Timestamp("2024-06-01").value // 10**6, [], []
    monkeypatch.setattr(exchange, "connect", lambda name: redirect(connect(name), server.origin, server.proxy))
    monkeypatch.setattr(exchange, "time", SimpleNamespace(sleep=server.waits.append))
    clock = {name: getattr(time, name) for name in dir(time)} | {"sleep": server.pauses.append, "time": lambda: 2e9}
    monkeypatch.setattr(import_module("ccxt.base.exchange"), "time", SimpleNamespace(**clock))
    return server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "ada.csv"


def run(out, start="2024-01-01", end="2024-01-26", symbol="ADA/USDT", exchange="binance", timeframe="15m", status=0):
    app = typer.Typer()
    app.command()(command(fetch))
    flags = {"--exchange": exchange, "--timeframe": timeframe, "--from": start, "--to": end, "--out": str(out)}
    words = [word for flag, value in flags.items() if value for word in (flag, value)]
    result = CliRunner().invoke(app, [symbol, "--json", *words], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_the_guard_refuses_an_address_that_is_not_the_servers(server):
    with pytest.raises(AssertionError, match="not the test's own server"):
        require_local({"public": f"{server.origin}/a", "deep": {"private": f"{server.origin}0/b"}}, server.origin)


@pytest.mark.parametrize(("name", "pages", "file"), [("binance", 3, "a.csv"), ("coinbaseexchange", 9, "a.parquet")])
def test_it_pages_without_a_key_and_within_the_rate_limit(server, tmp_path, name, pages, file):
    result = run(tmp_path / file, exchange=name)
    assert_same(load_bars(tmp_path / file), BARS)
    summary = json.loads(result.stdout)
    assert (summary["bars"], summary["added"], summary["warnings"], len(server.pages)) == (2_496, 2_496, [], pages)
    assert len(server.pauses) >= pages  # on a clock that stands still, ccxt pauses before each request
    assert not [header for header in server.headers if "key" in header.lower()]
    assert "100%, 2,496 new bars" in result.stderr
    assert [each.name for each in tmp_path.iterdir()] == [file]


def test_the_unfinished_bar_is_left_out_by_the_exchanges_clock(server, out):
    server.now = server.bars[-1][0] + FIVE_MINUTES
    assert "Warning" not in run(out, "2024-01-25 00:07", None).stderr
    assert_same(load_bars(out), BARS["2024-01-25 00:15":][:-1])


def test_what_is_temporary_is_retried(server, out):
    limited = 429, {"code": -1003, "msg": "Too many requests"}, {"Retry-After": "30"}
    server.faults = {1: (503, {}, {}), 2: None, 4: limited}
    assert run(out).stderr.count("Trying again") == 3
    assert server.waits == [1, 2, 30]
    assert_same(load_bars(out), BARS)


@pytest.mark.parametrize(
    ("fault", "message", "waits"),
    [
        ((503, {}, {}), "not answering", 7),
        ((418, {}, {"Retry-After": "7200"}), "in 7,200 seconds", 0),
        ((400, {"code": -1121, "msg": "Invalid symbol."}, {}), "refused the request", 0),
        ((451, {"code": 0, "msg": "Service unavailable from a restricted location"}, {}), "blocks requests", 0),
        ((403, b"<html>Forbidden</html>", {}), "blocks requests", 0),
        ((200, b"<html>Log in to the Wi-Fi</html>", {}), "not JSON", 7),
    ],
)
def test_a_failure_keeps_what_came_before(server, out, fault, message, waits):
    server.faults = dict.fromkeys(range(3, 20), fault)
    assert message in run(out, status=2).stderr
    assert len(server.waits) == waits
    assert_same(load_bars(out), BARS[:1_999])  # two pages, which share a bar


@pytest.mark.parametrize(
    "fault",
    [
        (429, {"code": "429000", "msg": "Too Many Requests"}, {}),
        (200, {"code": "429000", "msg": "Too Many Requests"}, {}),
        (503, {"code": "999999", "msg": "A code that ccxt does not know"}, {}),
        (200, b"<html>Just a moment...</html>", {"Content-Type": "text/html"}),
        (200, b'{"code": "200000", "data": [[17', {}),
    ],
)
def test_kucoins_passing_faults_leave_no_gap(server, out, fault):
    server.faults = {2: fault}
    run(out, exchange="kucoin")
    assert server.waits == [1]
    assert_same(load_bars(out), BARS)


@pytest.mark.parametrize(("text", "waits"), [(b"access too frequent", 7), (b"blocks access from your country", 0)])
def test_bybits_403_is_retried_only_as_a_rate_limit(server, out, text, waits):
    server.faults = dict.fromkeys(range(20), (403, text, {}))
    run(out, exchange="bybit", status=2)
    assert len(server.waits) == waits


def test_gate_gives_the_bars_that_it_still_has(server, out):
    server.now = server.bars[1_000][0] + 10_000 * 3 * FIVE_MINUTES
    assert "Less history than was asked for" in run(out, exchange="gate").stderr
    assert_same(load_bars(out), BARS[1_002:])


def test_krakens_longest_bars_go_by_their_true_length(server, out):
    bars = market(6, "15D", digits=4, price=0.5)
    serve(server, bars)
    server.now = server.bars[-1][0] + 29 * 43_200_000  # 14.5 days into the last bar
    assert "1w, 15d." in run(out, exchange="kraken", timeframe="2w", status=2).stderr
    assert "Warning" not in run(out, end=None, exchange="kraken", timeframe="15d").stderr
    assert_same(load_bars(out), bars[:-1])
    assert server.pages[0]["interval"] == "21600"


def test_a_perpetual_is_offered_only_its_own_timeframes(out):
    assert "1m, 3m, 5m" in run(out, exchange="kucoin", timeframe="7m", status=2).stderr
    told = run(out, symbol="ADA/USDT:USDT", exchange="kucoin", timeframe="3m", status=2).stderr
    assert "Choose: 1m, 5m, 15m, 30m, 1h, 2h, 4h, 8h, 12h, 1d, 1w." in told


def test_https_proxy_is_used(server, out, monkeypatch):
    server.proxy, server.origin = server.origin, server.origin.replace("http:", "https:")
    monkeypatch.setenv("HTTPS_PROXY", server.proxy)
    assert "HTTPS_PROXY" in run(out, status=2).stderr
    assert set(server.tunnels) == {f"127.0.0.1:{server.server_port}"}


def test_no_login_is_taken_from_netrc(server, out, monkeypatch):
    out.with_name("netrc").write_text("default login made-up password made-up\n")
    monkeypatch.setenv("NETRC", str(out.with_name("netrc")))
    run(out, end="2024-01-01")
    assert "Authorization" not in server.headers


def test_an_interrupted_download_goes_on_where_it_stopped(server, out, monkeypatch):
    run(out, "2024-01-26")
    page, on_disk = exchange.Feed.page, []

    def interrupted(self, since):
        if since == server.bars[999][0]:  # the second page
            on_disk.append(out.read_text().count("\n") - 1)
            raise KeyboardInterrupt
        return page(self, since)

    with monkeypatch.context() as patch:
        patch.setattr(exchange.Feed, "page", interrupted)
        assert "goes on" in run(out, status=130).stderr
    assert on_disk == [96 + 1_000]  # saved already, so it would have outlived a kill
    server.pages.clear()
    assert json.loads(run(out).stdout)["added"] == 1_400
    assert [int(each["startTime"]) for each in server.pages[1:]] == [server.bars[at][0] for at in (999, 1_998)]
    assert_same(load_bars(out), BARS)


def test_a_file_is_extended_and_its_unfinished_bar_replaced(server, out):
    old = BARS[:2_000].copy()
    old.iloc[-1, 3:] = old["open"].iloc[-1], 1.0
    out.write_text(text_of(old, "{ms},{o},{h},{l},{c},{v}", header="timestamp,open,high,low,close,volume"))
    assert "has been replaced" in run(out, None).stderr
    assert_same(load_bars(out), BARS)
    assert len(server.pages) == 2
    assert json.loads(run(out).stdout)["added"] == 0


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_columns_that_were_added_stay(out, suffix):
    out, mine = out.with_suffix(suffix), BARS[:400].assign(**{"Funding, 8h": BARS["close"][:400:32], "spread": 0.1})
    mine.loc[mine.index[-1], "volume"] = 1.0  # saved unfinished, so that it is replaced
    (mine.to_csv if suffix == ".csv" else mine.to_parquet)(out)
    assert "The new bars have no 'Funding, 8h' or 'spread'" in run(out).stderr
    found = pd.read_csv(out) if suffix == ".csv" else pd.read_parquet(out).reset_index()
    assert_same(found.drop(columns="timestamp").astype(float), BARS.join(mine.iloc[:, 5:]).reset_index(drop=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((BARS[:50] * 2).to_csv(), "holds another market"),
        (BARS[:200:4].to_csv(), "has 1h bars, not 15m"),
        (BARS[:50].assign(note="mine").to_csv(), "would rewrite it"),
        (BARS[:400].assign(note=[""] * 399 + ["mine"]).to_csv(), "would rewrite it"),
        ("My notes\n", "holds no bars"),
    ],
    ids=["market", "timeframe", "columns", "a late note", "no bars"],
)
def test_a_file_of_something_else_is_left_alone(out, content, message):
    out.write_text(content)
    assert message in run(out, status=2).stderr
    assert out.read_text() == content


@pytest.mark.parametrize(("name", "window"), [("binance", None), ("coinbaseexchange", None), ("coinbaseexchange", 100)])
def test_it_gets_past_a_late_listing_and_an_outage(server, out, name, window):
    served = pd.concat([BARS[800:1_300], BARS[2_050:2_400]])
    serve(server, served)
    server.window = window and window * 3 * FIVE_MINUTES  # pages shorter than ccxt says
    told = run(out, exchange=name).stderr
    assert f"Less history than was asked for: ADA/USDT on {name} starts at 2024-01-09 08:00" in told
    assert "ends at 2024-01-25 23:45" in told
    with pytest.warns(UserWarning, match="1 gap"):
        assert_same(load_bars(out), served)
    assert "1 gap" in told


def test_a_listing_near_the_end_is_not_stepped_over(server, out):
    serve(server, BARS[-20:])
    server.window = 30 * FIVE_MINUTES
    run(out, "2024-01-24", exchange="coinbaseexchange")
    assert_same(load_bars(out), BARS[-20:])


def test_a_bar_without_prices_is_counted(server, out):
    server.bars[5][1:] = [None] * 5
    assert "Left out 1 bar" in run(out, end="2024-01-01").stderr
    assert out.read_text().count("\n") == 96


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exchange": "binanse"}, "Did you mean 'binance'"),
        ({"symbol": "ADA/USD"}, "Did you mean ADA/USDT"),
        ({"timeframe": "7m"}, "Choose: 1s, 1m"),
        ({"start": None}, "--from"),
        ({"start": "yesterday"}, "Cannot read the span's start"),
        ({"start": "2024-02-01"}, "is empty"),
        ({"start": "2024-07-01", "end": None}, "has finished yet"),
        ({"start": "2023-01-01", "end": "2023-01-05"}, "has no bars from 2023-01-01"),
    ],
)
def test_bad_input_writes_nothing(out, arguments, message):
    assert message in run(out, status=2, **arguments).stderr
    assert not out.exists()


def test_without_ccxt_it_says_what_to_install(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "ccxt", None)
    assert "evoback[exchanges]" in run(out, status=2).stderr


def test_several_symbols_go_into_a_folder(server, tmp_path):
    app = typer.Typer()
    app.command()(command(fetch))
    line = f"NOPE/USDT ada/usdt --exchange binance --timeframe 15m --from 2024-01 --to 2024-01-26 --out {tmp_path}/c"
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert (result.exit_code, "were not downloaded: NOPE/USDT" in result.stderr) == (2, True)
    assert_same(load_universe(tmp_path / "c")["ADA_USDT"], BARS)
