"""Flawed bars give no `edge`, and cost none that does not depend on them."""

from dataclasses import replace

import numpy as np
import pytest

import features as f
from backtest import Backtest, Choice, Costs, Engine, Float, Portfolio, Rules, Side, Strategy, optimize, walk_forward
from backtest.backtester import backtester_of
from backtest.data.quality import Flaw
from backtest.market.flaws import SharedFlaw
from backtest.validation.stress import gain_despite
from benchmarks.flawed_bars import bouncing, heikin_ashi, in_part, renko, resampled, walk, with_an_edge
from tests.support.bars import candles

pytestmark = pytest.mark.filterwarnings("ignore::features.errors.DataWarning")
FREE = Costs(fee_bps=0, slippage_bps=0)
HOURLY, WEEKDAYS = walk(3_000, 1), walk(2_500, 4, 0.015, freq="B")


class LastBar(Strategy):
    move, way, hold = Float(0, 0.004), Choice([1, -1]), Choice([1, 3])

    def rules(self, bars):
        change = self.way * (bars.close / bars.open - 1)
        long, short = (Side(each > self.move, max_hold=self.hold) for each in (change, -change))
        return Rules(long=long, short=short)


class Weekend(Strategy):
    day = Choice([4, 5])

    def rules(self, bars):
        return Rules(long=Side((f.weekday(bars) == self.day) & (bars.close > bars.open), max_hold=2))


class Flagged(Strategy):
    hold = Choice([1, 12])

    def rules(self, bars):
        return Rules(long=Side(bars["flag"] > 0, max_hold=self.hold))


class Follows(Strategy):
    move = Float(0, 0.01)

    def rules(self, bars):
        other = bars.market("X")
        return Rules(long=Side(other.close / other.close.shift() - 1 > self.move, max_hold=1))


@pytest.fixture
def search(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 5)
    with Engine(workers=1, device="cpu") as engine:
        settings = {"population": 12, "generations": 2, "seed": 1, "engine": engine}
        yield lambda given, how=optimize, **more: how(given, **settings, **more)


def depends(run):
    return {check["kind"]: check["gain_depends"] for check in run.evidence["data"]}


FALSE_EDGES = {
    "smoothed": lambda: Backtest(LastBar, heikin_ashi(HOURLY)),
    "smoothed: an average": lambda: Backtest(LastBar, walk(3_000, 1, 0.02).rolling(10).mean().dropna()),
    "smoothed: Renko": lambda: Backtest(LastBar, renko(walk(6_000, 1), 0.4), costs=FREE),
    "smoothed: only the holdout": lambda: Backtest(LastBar, in_part(HOURLY, heikin_ashi, slice(2_000, None))),
    "stale_opens: resampled": lambda: Backtest(LastBar, resampled(heikin_ashi(walk(9_000, 1, 0.02)), "3h")),
    "filled: forward": lambda: Backtest(Weekend, WEEKDAYS.resample("1D").ffill()),
    "filled: backward": lambda: Backtest(Weekend, WEEKDAYS.resample("1D").bfill()),
    "filled: interpolated": lambda: Backtest(Weekend, WEEKDAYS.resample("1D").interpolate()),
    "filled: a reference": lambda: Backtest(
        Follows, WEEKDAYS, references={"X": WEEKDAYS[::3].reindex(WEEKDAYS.index).interpolate()}
    ),
    "spread": lambda: Backtest(LastBar, bouncing(walk(3_000, 2, 0.004), 0.01)),
    "tick": lambda: Backtest(LastBar, walk(6_000, 3, 0.003, start=0.8).round(2)),
    "leak": lambda: Backtest(Flagged, HOURLY.assign(flag=HOURLY.close.diff().shift(-1))),
    "smoothed: one of several": lambda: {
        name: Backtest(LastBar, bars) for name, bars in {"a": walk(3_000, 5), "b": heikin_ashi(HOURLY)}.items()
    },
}


@pytest.mark.parametrize("name", FALSE_EDGES)
def test_a_gain_that_comes_from_the_bars_is_no_edge(name, search):
    run = search(FALSE_EDGES[name]())
    assert run.evidence["timing"]["p_value"] < 0.01
    assert run.verdict == "inconclusive"
    check = run.evidence["data"][0]
    assert (check["kind"], check["gain_depends"]) == (name.split(":")[0], True)
    assert check["measure"] >= check["threshold"]
    assert check["remedy"] in " ".join(run.reasons)


def test_nor_in_a_walk_forward(search):
    run = search(Backtest(Weekend, WEEKDAYS.resample("1D").interpolate()), walk_forward, test=900)
    assert (run.verdict, depends(run)) == ("inconclusive", {"filled": True})


def test_nor_in_a_basket_with_one_flawed_market(search):
    markets = {"a": walk(3_000, 5)[:900], "b": heikin_ashi(HOURLY)[500:], "c": walk(3_000, 6)}
    run = search(Portfolio(LastBar, markets))
    assert (run.verdict, depends(run), run.evidence["data"][0]["markets"]) == (
        "inconclusive",
        {"smoothed": True},
        ["b"],
    )


def test_two_flawed_markets_do_not_vouch_for_each_other(search):
    markets = {"a": heikin_ashi(walk(3_498, 1, freq="D")), "b": WEEKDAYS.resample("1D").ffill()}
    run = search({name: Backtest(LastBar, bars) for name, bars in markets.items()})
    assert (run.verdict, depends(run)) == ("inconclusive", {"smoothed": True, "filled": True})


def test_a_real_edge_survives_flaws_that_it_does_not_need(search):
    quick, slow = with_an_edge(HOURLY, 1, 0.008), with_an_edge(walk(6_000, 1), 12, 0.03)
    for bars, expected in [
        (quick, {}),
        (quick.assign(label=quick.close.shift(-1)), {"leak": False}),
        (in_part(quick, heikin_ashi, slice(500)), {"smoothed": False}),
        (heikin_ashi(slow), {"smoothed": False}),
        (bouncing(slow, 0.009), {"spread": False}),
    ]:
        run = search(Backtest(Flagged, bars))
        assert (run.verdict, depends(run)) == ("edge", expected)


def test_without_a_profit_a_flaw_is_only_listed(search):
    run = search(Backtest(LastBar, heikin_ashi(HOURLY)), pins={"way": -1})
    assert (run.verdict, depends(run)) == ("no_edge", {"smoothed": None})


def stressed(test, params, kind=None, where=True, **details):
    tester = backtester_of(test)
    found = {each: Flaw(kind, np.full(len(each.times), where), 1, 1, **details) for each in tester.markets}
    flaws = [SharedFlaw(kind, None, found)] if kind else []
    return gain_despite(tester, [(tester.markets.span, params)], tester.run(params), flaws)


def test_a_worked_example():
    rows = [100, (100, 110, 100, 110), (110, 121, 110, 121), (125, 130, 125, 130), (130, 132, 130, 132), 132]
    test = Backtest(Flagged, candles(rows).assign(flag=[1.0, 0, 0, 0, 0, 0]), costs=FREE)
    assert stressed(test, {"hold": 1}).total_return == pytest.approx(0.1)
    later = stressed(test, {"hold": 1}, "stale_opens", delay=1)  # 100 units from 121 to 130, out of 11,000
    assert later.total_return == pytest.approx(900 / 11_000)
    assert stressed(test, {"hold": 1}, "spread", spread=np.full(6, 2.0)).total_return == pytest.approx(0.08, abs=1e-3)


@pytest.mark.parametrize("make", [Backtest, lambda *given, **more: Portfolio(given[0], {"a": given[1]}, **more)])
def test_the_stress_of_a_spread_is_close_to_a_backtest_that_pays_it(make):
    params, costs = {"move": 0.004, "way": 1, "hold": 3}, Costs(fee_bps=3, spread=0.01)
    paid = make(LastBar, HOURLY, costs=replace(costs, spread=0.1)).run(params).metrics["total_return"]
    gain = stressed(make(LastBar, HOURLY, costs=costs), params, "spread", spread=np.full(len(HOURLY), 0.1))
    assert gain.total_return == pytest.approx(paid, abs=0.003)
