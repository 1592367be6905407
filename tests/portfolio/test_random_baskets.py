"""Seeded random baskets: against a plain reference, against `Backtest`, and what must hold for any."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backtest import Engine, Portfolio
from tests.execution.support import assert_same_bits
from tests.support.random_baskets import CASH, random_basket, with_every_option
from tests.support.random_trading import CANDIDATES, drawn_bars, random_setting

pytestmark = pytest.mark.usefixtures("unchecked_bars")

EVENTS = {
    *("entry", "add", "signal", "time", "stop", "rebalance", "delisted", "end"),
    *("no place", "no place beside an order", "short of cash", "scaled"),
}


def assert_same_tables(one, other):
    for name in ("trades", "fills", "levels"):
        ours, theirs = (getattr(each, name) for each in (one, other))
        assert ours[list(theirs)].equals(theirs), name
    assert one.equity.equals(other.equity)
    assert repr((one.metrics, one.dropped_signals)) == repr((other.metrics, other.dropped_signals))


@pytest.fixture(scope="module")
def runs(unchecked_bars):
    return [(basket, basket.portfolio().run()) for basket in map(random_basket, range(60))]


def test_everything_matches_the_reference(runs):
    seen = Counter()
    for seed, (basket, result) in enumerate(runs):
        expected, fills = basket.reference(), result.fills
        found = [(name, time.normalize(), *rest) for name, time, *rest in fills.itertuples(index=False)]
        assert [(*each[:2], each[4]) for each in found] == [(*each[:2], each[4]) for each in expected.fills], seed
        np.testing.assert_allclose([each[2:4] for each in found], [each[2:4] for each in expected.fills], 1e-9, 1e-9)
        np.testing.assert_allclose(result.equity, expected.equity, rtol=1e-10)
        assert result.scaled_weights == expected.events["scaled"]
        seen.update(+expected.events)
    assert {name for name in EVENTS if seen[name] < 5} == set()


def test_the_parts_of_a_result_add_up(runs):
    for basket, result in runs:
        metrics, trades, contributions = result.metrics, result.trades, result.contributions
        assert contributions.index.tolist() == sorted(basket.frames)
        totals = [metrics["trades"], metrics["final_equity"] - CASH, metrics["fees"], metrics["total_return"]]
        np.testing.assert_allclose(contributions.sum(), totals, atol=1e-7)
        by_market = trades.groupby("market").pnl.sum().reindex(contributions.index, fill_value=0)
        np.testing.assert_allclose(contributions.pnl, by_market, atol=1e-7)
        assert trades.entry_time.dt.normalize().is_monotonic_increasing
        assert result.positions.max() <= basket.options.get("places", len(basket.frames))

        closes = pd.DataFrame({name: frame.close for name, frame in basket.frames.items()}).loc[basket.clock]
        growth = (closes / closes.bfill().iloc[0]).dropna(axis=1, how="all").ffill().fillna(1.0).mean(axis=1)
        np.testing.assert_allclose(result.buy_and_hold, CASH * growth)
        assert metrics["buy_and_hold_return"] == pytest.approx(growth.iloc[-1] - 1)
        fills = result.fills.assign(time=result.fills.time.dt.normalize())
        units = fills.pivot_table("quantity", "time", "market", "sum").reindex_like(closes).fillna(0).cumsum()
        weights = (units * closes.ffill()).fillna(0).div(result.equity.to_numpy(), axis=0)
        np.testing.assert_allclose(result.weights, weights[sorted(weights)], atol=1e-9)


def test_cash_is_never_negative_without_leverage():
    lowest = []
    for seed in range(18):
        basket = random_basket(seed, shorts=False)
        fills = basket.portfolio().run().fills
        value, fees = fills.quantity * fills.price, fills.market.map(lambda name, b=basket: b.costs[name][0] / 10_000)
        lowest.append((CASH - (value + fees * value.abs()).cumsum()).min())
    assert min(lowest) > -1e-8
    assert sum(each < 1e-8 for each in lowest) > 5


def test_the_order_in_which_markets_are_given_changes_nothing(runs):
    for basket, result in runs[:6]:
        assert_same_tables(replace(basket, frames=dict(reversed(basket.frames.items()))).portfolio().run(), result)


def test_one_market_with_one_place_gives_the_bits_of_a_backtest():
    for seed in range(80):
        setting = random_setting(seed)
        start = setting.bars.index[setting.first]
        alone = Portfolio(setting.strategy(), {"X": setting.bars}, start=start, **setting.terms())
        try:
            assert_same_tables(alone.run(), setting.backtest().run())
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def test_a_market_s_later_bars_change_no_earlier_fill_in_any_market():
    """They may come sooner or later, too. Only their end is known in advance, so they go on."""
    compared = 0
    for seed in range(24):
        strategy, bars, options = with_every_option(seed)
        changed, known = "ABD"[seed % 3], bars["A"].index[50 + seed % 40]
        later = drawn_bars(seed + 1_000, 160, price=300, step=9).fillna(0.0)
        later = later[later.index > known + pd.Timedelta(hours=seed % 4 * 7)]
        other = bars | {changed: pd.concat([bars[changed][:known], later])}
        before, after = (Portfolio(strategy, each, **options).run() for each in (bars, other))
        if min(before.equity.min(), after.equity.min()) > 0:  # ruin closes a market that is shut at its last close
            fills = [result.fills[result.fills.time <= known] for result in (before, after)]
            assert fills[0].to_numpy().tolist() == fills[1].to_numpy().tolist(), seed
            compared += len(fills[0])
        assert before.equity[:known].tolist() == after.equity[:known].tolist(), seed
    assert compared > 400


def test_cutting_the_span_short_changes_no_earlier_fill(runs):
    for basket, whole in runs[:18]:
        cut = replace(basket, last=40).portfolio().run()
        fills = [each.fills[each.fills.time < cut.equity.index[-1]].query("reason != 'end'") for each in (cut, whole)]
        assert fills[0].equals(fills[1])


def test_the_same_bits_alone_in_a_batch_and_in_workers():
    with Engine(workers=2, device="cpu") as engine:
        for seed in range(4):
            strategy, bars, options = with_every_option(seed)
            test = Portfolio(strategy, bars, **options)
            alone = pd.DataFrame([test.run(params).metrics for params in CANDIDATES], dtype=float)
            assert_same_bits(test.run_many(CANDIDATES), alone)
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), alone)
