"""`mae`, `mfe` and `r`: worked by hand, against the ticks that bars were made of, and against a plain loop."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from backtest import Add, Backtest, Costs, Instrument, Level, Portfolio, Rules, Side, Target
from tests.support.bars import candles, times
from tests.support.random_baskets import random_basket, with_every_option
from tests.support.random_trading import random_setting
from tests.support.strategies import strategy_of

pytestmark = pytest.mark.usefixtures("unchecked_bars")

AT_A_CLOSE = ("end", "delisted")
FREE = Costs(fee_bps=0, slippage_bps=0)
STOP, FAR = {"stop": Level.distance(4)}, Level.distance(10)

# The options, the bars after the signal's close at 100, and mae and mfe in points a unit that was bought, and r.
WORKED = {
    "an exit at an open sees none of its bar": (
        {"max_hold": 2},
        [(100, 103, 98, 101), (101, 105, 99, 102), (97, 120, 80, 100), 100],
        (3, 5, math.nan),
    ),
    "the span's last bar counts whole": (STOP, [(100, 101, 99, 100), (100, 107, 97, 102)], (3, 7, 0.5)),
    "a stop caps the loss, and its bar's high is in doubt": (
        STOP,
        [(100, 101, 99, 100), (102, 109, 90, 91)],
        (4, 2, -1),
    ),
    "a gap goes beyond the stop": (STOP, [(100, 101, 99, 100), (92, 109, 80, 91)], (8, 1, -2)),
    "a target caps the gain, and its bar's low counts": (
        STOP | {"target": Level.risk(2)},
        [(100, 101, 99, 100), (100, 115, 97, 110)],
        (3, 8, 2),
    ),
    "a gap beyond the target leaves before the low": ({"target": FAR}, [100, (112, 115, 90, 95)], (0, 12, math.nan)),
    "the high may have come before a limit": (
        {"limit": 98.0, "max_hold": 1},
        [(100, 106, 96, 99), 98, 98],
        (2, 1, math.nan),
    ),
    "the high came after a trigger": (
        {"trigger": 102.0, "max_hold": 1},
        [(100, 106, 99, 103), 103, 103],
        (3, 4, math.nan),
    ),
    "an entry at the close sees none of its bar": (
        {"fill": "close", "max_hold": 2},
        [(100, 102, 99, 101), 101, 101],
        (1, 2, math.nan),
    ),
    "the tighter of stop and trail is the risk": (
        STOP | {"trail": Level.distance(2)},
        [100, (100, 100, 90, 90)],
        (2, 0, -1),
    ),
    "a fill beyond the stop has no r": (
        {"limit": 98.0, "stop": 96.0},
        [(95, 99, 90, 97), 97],
        (0, 0, math.nan),
    ),
    "what a target took is kept": (  # 5 * 10 booked, and 5 held up to 120 and down to 97
        STOP | {"target": Target(FAR, share=0.5)},
        [(100, 112, 100, 111), (111, 120, 97, 104), 104],
        (0, 15, 70 / 40),
    ),
    "an add counts from its fill": (  # 10 at 100 and 10 at 90, down to 85 and up to 101
        {"add": Add(FAR, against=True), "stop": 50.0},
        [100, (100, 100, 85, 88), (88, 101, 88, 100)],
        (10, 6, 100 / 500),
    ),
}


def mirrored(value, sign):
    """A float stands for a price."""
    return Level.price(100 + sign * (value - 100)) if isinstance(value, float) else value


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", WORKED)
def test_worked_by_hand(name, sign):
    options, rows, (mae, mfe, r) = WORKED[name]
    bars = candles([(100, 150, 50, 100), *rows]).assign(volume=[1] + [0] * len(rows))
    if sign < 0:
        bars = bars.assign(open=200 - bars.open, high=200 - bars.low, low=200 - bars.high, close=200 - bars.close)

    def define(kit, bars):
        side = Side(bars.volume > 0, quantity=10, **{key: mirrored(each, sign) for key, each in options.items()})
        return Rules(**{"long" if sign > 0 else "short": side})

    test = Backtest(strategy_of(define), bars, costs=FREE, instrument=Instrument(point_value=5), cash=100_000)
    (trade,) = test.run().trades.itertuples()
    found = trade.mae * trade.entry_price, trade.mfe * trade.entry_price, trade.r
    assert found == pytest.approx((mae, mfe, r), nan_ok=True)


def test_r_is_after_costs_and_excursions_are_from_the_slipped_entry():
    bars = candles([100, (100, 103, 99, 100), (100, 100, 90, 90)]).assign(volume=[1, 0, 0])
    strategy = strategy_of(lambda kit, bars: Rules(long=Side(bars.volume > 0, quantity=10, **STOP)))
    (trade,) = Backtest(strategy, bars, costs=Costs(fee_per_unit=0.5, spread=2)).run().trades.itertuples()
    assert (trade.mae, trade.mfe, trade.r) == pytest.approx((5 / 101, 2 / 101, -(6 + 1) / 4))


@pytest.mark.parametrize("order", ["market", "limit", "trigger"])
def test_bars_never_flatter_the_ticks_that_they_were_made_of(order):
    draw = np.random.default_rng(3)
    ticks = 1_000.0 + draw.choice([-1, 1], (3_000, 16)).cumsum().reshape(3_000, 16)
    prices = {"open": ticks[:, 0], "high": ticks.max(1), "low": ticks.min(1), "close": ticks[:, -1]}
    bars = pd.DataFrame(prices, times(3_000)).assign(volume=draw.integers(0, 4, 3_000).astype(float))
    waits = {} if order == "market" else {order: Level.distance(2)}

    def define(kit, bars):
        options = {"stop": Level.distance(11), "target": Level.distance(11), "max_hold": 6, "quantity": 1, **waits}
        return Rules(long=Side(bars.volume == 0, **options), short=Side(bars.volume == 1, **options))

    trades, path, exact = Backtest(strategy_of(define), bars, costs=FREE).run().trades[:-1], ticks.ravel(), 0
    for trade in trades.itertuples():
        first, last = 16 * bars.index.get_indexer([trade.entry_time, trade.exit_time])
        first += np.argmax(path[first:] == trade.entry_price)
        stop = max(first, last) + np.argmax(path[max(first, last) :] == trade.exit_price)
        gains = (path[first : stop + 1] - trade.entry_price) * (1 if trade.side == "long" else -1)
        if stop < last + 16 and np.abs(gains[:-1]).max(initial=0) < 11:  # or the ticks would have traded otherwise
            mae, mfe = round(trade.mae * trade.entry_price, 6), round(trade.mfe * trade.entry_price, 6)
            assert (mae >= -gains.min(), mfe <= gains.max()) == (True, True), trade
            exact += (mae, mfe) == (-gains.min(), gains.max())
    assert exact > 0.6 * len(trades) > 150


def by_a_plain_loop(fills, bars):
    """For each trade of one market, its least and greatest profit over its value: first at the prices that it surely
    saw, and then with every position that it had in a bar at both of that bar's extremes."""
    rows, found = bars[["open", "high", "low", "close"]].to_numpy(), []
    fills = fills.assign(bar=bars.index.get_indexer(fills.time))
    for _, own in fills.groupby((fills.reason == "entry").cumsum()):
        own, held, cash, sure, possible = list(own.itertuples()), 0.0, 0.0, [0.0], [0.0]
        for fill, following in pairwise(own):
            held, cash = held + fill.quantity, cash - fill.quantity * fill.price
            sure += [cash + held * price for price in rows[fill.bar + 1 : following.bar].ravel()]
            sure += [cash + held * rows[fill.bar, 3], cash + held * rows[following.bar, 0]] * (following.bar > fill.bar)
            possible += [cash + held * price for price in rows[fill.bar : following.bar + 1].ravel()]
        value = abs(sum(each.quantity * each.price for each in own if each.reason in ("entry", "add")))
        found.append(np.array([min(sure), max(sure), min(possible), max(possible)]) / (value or math.nan))
    return np.reshape(found, (-1, 4)).T


def assert_within_bounds(trades, fills, bars):
    sure_low, sure_high, low, high = by_a_plain_loop(fills, bars)
    for found, least, most in ((trades.mae, -sure_low, -low), (trades.mfe, sure_high, high)):
        slack = 1e-9 * (1 + np.abs(most))
        assert not ((found < least - slack) | (found > most + slack)).any()
        assert (found.isna() == trades["return"].isna()).all()
    return len(trades)


def test_with_every_option_they_lie_between_what_is_sure_and_what_is_possible():
    checked = 0
    for setting in map(random_setting, range(30)):
        result = setting.backtest().run()
        checked += assert_within_bounds(result.trades, result.fills, setting.bars)
    for strategy, frames, options in map(with_every_option, range(4)):
        result = Portfolio(strategy, frames, **options).run()
        for name, fills in result.fills.groupby("market"):
            checked += assert_within_bounds(result.trades[result.trades.market == name], fills, frames[name])
    assert checked > 300


def test_target_weights_trade_at_opens_so_theirs_are_exact():
    checked = 0
    for basket in map(random_basket, range(0, 18, 3)):
        result = basket.portfolio().run()
        for name, fills in result.fills.groupby("market"):
            bars = list(basket.frames[name].shift(basket.hours[name], freq="h").itertuples())
            owners = list(zip((fills.reason == "entry").cumsum(), fills.itertuples(), strict=True))
            for number, trade in enumerate(result.trades[result.trades.market == name].itertuples(), 1):
                own = {fill.time: fill for each, fill in owners if each == number and fill.reason not in AT_A_CLOSE}
                held, cash, profits = 0.0, 0.0, [0.0]
                for bar in (each for each in bars if trade.entry_time <= each.Index <= trade.exit_time):
                    profits.append(cash + held * bar.open)
                    if fill := own.get(bar.Index):
                        held, cash = held + fill.quantity, cash - fill.quantity * fill.price
                    profits += [cash + held * bar.low, cash + held * bar.high] * (abs(held) > 1e-9)
                sizes = np.abs(np.cumsum([fill.quantity for fill in own.values()]))
                largest = max(sizes * [fill.price for fill in own.values()])
                was_reduced = ((np.diff(sizes) < 0) & (sizes[1:] > 1e-9)).any()
                value = largest if was_reduced else trade.quantity * trade.entry_price
                assert (trade.mae, trade.mfe) == pytest.approx((-min(profits) / value, max(profits) / value), abs=1e-12)
                checked += len(own) > 2
        assert result.trades.r.isna().all()
    assert checked > 20
