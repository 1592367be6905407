"""The rules of a portfolio, in examples that can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from backtest import Add, Backtest, Costs, InputError, Instrument, Level, Portfolio, Rules, Side
from backtest.errors import DataWarning
from tests.support.bars import candles, random_bars
from tests.support.strategies import strategy_of

pytestmark = pytest.mark.usefixtures("unchecked_bars")

FREE = Costs(fee_bps=0, slippage_bps=0)


def market(rows, signals=(1,), freq="1h"):
    """The signals, or the weights, are a column."""
    return candles(rows, freq=freq).assign(signal=np.pad(np.array(signals, float), (0, len(rows) - len(signals))))


def run(rules, markets, **options):
    strategy = strategy_of(lambda kit, bars: rules(bars))
    return Portfolio(strategy, markets, **{"costs": FREE, "cash": 1_000, **options}).run()


def longs(**options):
    return lambda bars: Rules(long=Side(bars["signal"] > 0, rank=bars["signal"], **options))


def weights(**options):
    return lambda bars: Rules(weights=bars["signal"], **options)


def fills(result):
    """Each as (market, bar of the clock, quantity, reason)."""
    table = result.fills.assign(time=result.equity.index.get_indexer(result.fills.time)).round({"quantity": 6})
    return list(table.drop(columns="price").itertuples(index=False, name=None))


def test_a_place_that_is_freed_inside_a_bar_is_free_from_the_next_open():
    a, b = market([10, 10, (10, 10, 8, 9), 9, 9]), market([20] * 5, [0, 1, 1])
    result = run(longs(stop=Level.distance(1)), {"A": a, "B": b}, max_positions=1)
    assert fills(result) == [
        ("A", 1, 100, "entry"),
        ("A", 2, -100, "stop"),
        ("B", 3, 45, "entry"),
        ("B", 4, -45, "end"),
    ]


def test_an_entry_that_is_dropped_leaves_its_place_to_the_next():
    markets = {"A": market([2_000] * 3, [2]), "B": market([30] * 3)}
    result = run(longs(), markets, max_positions=1, instrument=Instrument(lot=1))
    assert fills(result)[0] == ("B", 1, 33, "entry")
    assert result.dropped_signals["too_small"] == 1


def test_risk_is_a_share_of_the_whole_equity_and_size_of_a_place():
    markets = {"A": market([10] * 3), "B": market([10] * 3, [0])}
    assert fills(run(longs(stop=Level.distance(1), risk=0.02), markets))[0][2] == 20
    assert fills(run(longs(size=0.5, leverage=3), markets))[0][2] == 75


def test_margin_is_limited_to_a_place_and_each_market_has_its_own_terms():
    contracts = {"A": Instrument(point_value=50, lot=1, margin=200), "B": None}
    costs = {"A": Costs(fee_per_unit=2, slippage_bps=0), "B": FREE}
    markets = {"A": market([10, 10, 11]), "B": market([10, 10, 11])}
    result = run(longs(quantity=7), markets, instrument=contracts, costs=costs)
    assert result.trades[["quantity", "pnl"]].to_numpy().tolist() == [[2, 92], [7, 7]]
    assert result.costs is None


def test_an_add_spends_only_the_cash_that_other_markets_leave():
    # A has tied up 500, and then tripled. B's share is 1,000, it enters with 400, and only 100 is left for its add.
    markets = {"A": market([10, 10, 30, 30, 30, 30]), "B": market([10, 10, 10, 10, 20, 20], [0, 0, 0.4])}

    def rules(bars):
        add = Add(Level.distance(10), scale=9)
        return Rules(long=Side(bars["signal"] > 0, size=bars["signal"], add=add))

    assert fills(run(rules, markets))[:3] == [("A", 1, 50, "entry"), ("B", 3, 40, "entry"), ("B", 4, 5, "add")]


def test_a_leveraged_long_pays_interest_on_what_it_cost_beyond_its_share():
    markets = {"A": market([10] * 4, freq="1D"), "B": market([10] * 4, [0], freq="1D")}
    result = run(longs(leverage=3, max_hold=2), markets, costs=Costs(fee_bps=0, slippage_bps=0, borrow_rate=0.36525))
    assert result.metrics["fees"] == pytest.approx(2 * 0.001 * (1_500 - 500))


def test_the_whole_account_backs_a_position_and_its_ruin_ends_all():
    def outcome(low):
        markets = {
            "A": market([10, 10, (10, 10, low, 10), 10]),
            "B": market([10] * 4),
            "C": market([10] * 4, [0, 0, 1]),
        }
        return run(longs(leverage=6), markets)

    assert outcome(5.1).metrics["final_equity"] == pytest.approx(1_000)  # A alone has lost three times its share
    ruined = outcome(5)
    assert ruined.equity.tolist() == [1_000, 1_000, 0, 0]
    assert ruined.trades[["market", "exit_price", "reason"]].to_numpy().tolist() == [
        ["A", 5, "ruin"],
        ["B", 10, "ruin"],
    ]


@pytest.mark.parametrize("rules", [longs(leverage=4), weights(leverage=4, rebalance=True)])
@pytest.mark.parametrize(("low", "left"), [(7.6, 1_000), (7.5, 0)])
def test_leveraged_positions_may_all_have_had_their_worst_prices_at_once(rules, low, left):
    bars = market([10, (10, 10, low, 10), 10], [2, 2])
    assert run(rules, {"A": bars, "B": bars}).metrics["final_equity"] == pytest.approx(left)


def test_a_short_may_lose_more_than_its_share():
    def rules(bars):
        return Rules(short=Side(bars["signal"] > 0, max_hold=2))

    result = run(rules, {"A": market([10, 10, 25, 25, 25]), "B": market([10] * 5, [0, 0, 0, 1])})
    assert result.equity.tolist() == [1_000, 1_000, 250, 250, 250]
    assert fills(result)[2] == ("B", 4, -12.5, "entry")


def test_a_market_that_ends_frees_its_place_and_one_that_is_merely_closed_keeps_it():
    a, b = market([10, 10, 12, 12, 12, 12, 12]), market([10] * 7, [0, 0, 1])
    ended = run(longs(), {"A": a[:3], "B": b}, max_positions=1, end=b.index[4])
    assert fills(ended)[1:3] == [("A", 2, -100, "delisted"), ("B", 3, 120, "entry")]
    paused = run(longs(), {"A": a.drop(a.index[3:5]), "B": b}, max_positions=1, end=b.index[4])
    assert fills(paused)[1:] == [("A", 2, -100, "end")]


def test_markets_outside_the_span_keep_their_places_and_count_for_nothing_else():
    bars = market([10, 10, 10, 10, 20, 5, 5], [0, 0, 1])
    result = run(longs(), {"early": bars[:2], "now": bars, "late": bars[5:]}, start=bars.index[2], end=bars.index[4])
    assert result.metrics["total_return"] == pytest.approx(1 / 3)
    assert result.metrics["buy_and_hold_return"] == 1
    assert result.contributions.trades.to_dict() == {"early": 0, "late": 0, "now": 1}


def test_weights_trade_the_difference_and_a_flip_is_two_trades():
    def rules(bars):
        return Rules(weights=bars["signal"] - 1)

    result = run(rules, {"A": market([10, 10, 20, 20, 20], [1.5, 1.5, 0.8, 0.8])})
    expected = [(1, 50, "entry"), (2, -12.5, "rebalance"), (3, -37.5, "rebalance"), (3, -15, "entry"), (4, 15, "end")]
    assert [each[1:] for each in fills(result)] == expected
    assert result.trades[["side", "pnl"]].to_numpy().tolist() == [["long", 500], ["short", 0]]
    assert result.weights["A"].tolist() == pytest.approx([0, 0.5, 0.5, -0.2, 0])
    assert result.exposure.tolist() == pytest.approx([0, 0.5, 0.5, 0.2, 0])
    assert result.positions.tolist() == [0, 1, 1, 1, 0]
    assert result.metrics["exposure"] == pytest.approx(1.2 / 4)
    traded = 500 / 1_000 + 250 / 1_000 + (750 + 300 + 300) / 1_500
    assert result.turnover == pytest.approx(traded / 2 / (4 / 24 / 365.25))


def test_weights_in_lots_with_minimum_fees_spend_no_more_than_the_cash():
    bars = market([10] * 3, [0.5, 0.5])
    terms = {"costs": Costs(fee_bps=0, slippage_bps=0, minimum_fee=15), "instrument": Instrument(lot=1)}
    assert fills(run(weights(rebalance=True), {"A": bars[:2], "B": bars[:2]}, **terms))[:2] == [
        ("A", 1, 47, "entry"),
        ("B", 1, 47, "entry"),
    ]


def test_weights_pay_for_what_the_longs_borrow_and_are_scaled_down():
    bars, costs = market([10] * 4, [3], freq="1D"), Costs(fee_bps=0, slippage_bps=0, borrow_rate=0.36525)
    result = run(weights(leverage=2), {"A": bars, "B": bars}, costs=costs)
    assert fills(result)[:2] == [("A", 1, 100, "entry"), ("B", 1, 100, "entry")]
    assert result.metrics["fees"] == pytest.approx(0.001 * 1_000)
    assert result.scaled_weights == 1
    assert "once" in result.notes["scaled_weights"]


def test_weights_in_a_backtest_are_a_portfolio_of_one():
    bars, strategy = random_bars(3, 200), strategy_of(lambda kit, bars: Rules(weights=bars.volume / 70 - 0.6))
    alone, basket = Backtest(strategy, bars), Portfolio(strategy, {"X": bars})
    assert alone.run().fills.equals(basket.run().fills.drop(columns="market"))
    assert alone.run_many([{}]).iloc[0].to_dict() == basket.run().metrics
    assert len(alone.run().fills) > 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": 0.5, "long": Side(True)}, "replace the sides"),
        ({"weights": 0.5, "bracket": True}, "replace the sides"),
        ({"long": Side(True), "rebalance": True}, "need weights"),
        ({"long": Side(True), "leverage": 2}, r"Side\(entry, leverage"),
        ({"weights": 0.5, "leverage": 0.5}, "from 1 to 100"),
        ({"weights": {"A": 0.5}}, "weights"),
        ({"weights": float("inf")}, "weights"),
    ],
)
def test_contradictory_rules_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Rules(**options)


_BARS = market([10] * 20)


@pytest.mark.parametrize(
    ("markets", "options", "message"),
    [
        (_BARS, {}, "bars by name"),
        ({}, {}, "has none"),
        ({"A": _BARS, 2: _BARS}, {}, "under 2"),
        ({"A": _BARS, "B": _BARS.drop(columns="close")}, {}, "B: "),
        ({"A": _BARS, "B": _BARS[::2]}, {}, "2h"),
        ({"A": _BARS, "B": _BARS.shift(30, freq="min")}, {}, "do not line up"),
        ({"A": _BARS}, {"max_positions": 0}, "max_positions"),
        ({"A": _BARS}, {"start": "2030"}, "is empty"),
        ({"A": _BARS, "B": _BARS}, {"costs": {"A": FREE}}, "nothing for B"),
        ({"A": _BARS}, {"instrument": {"A": None, "C": "MES"}}, "'C'"),
        ({"A": _BARS}, {"costs": 5}, "must be Costs"),
        ({"A": _BARS, "B": _BARS}, {"max_positions": 1}, "trades to weights"),
    ],
)
def test_bad_input_is_explained(markets, options, message):
    with pytest.raises(InputError, match=message):
        run(weights(), markets, **options)


def test_a_basket_past_the_limit_is_refused_before_its_bars_are_checked():
    frame = pd.DataFrame(index=pd.RangeIndex(1_000_000))
    with pytest.raises(InputError, match="limit of"):
        run(longs(), dict.fromkeys(map(str, range(100)), frame))


def test_a_long_history_in_which_no_market_ends_may_hold_only_survivors(recwarn):
    bars = random_bars(0, 320, price=1_000, freq="7D")
    with pytest.warns(DataWarning, match="survivors") as told:
        Portfolio("ema_cross", {"A": bars, "B": bars[100:]})
    assert len(told) == 1
    Portfolio("ema_cross", {"A": bars, "B": bars[:-30]})
    Portfolio("ema_cross", {"A": bars[:100], "B": bars[:100]})
    assert not recwarn
