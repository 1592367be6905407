"""What is announced after a close is what the backtest then does on the next bar."""

import math
from collections import Counter

import pytest

import features as f
from backtest import Backtest, Costs, Level, Rules, Side
from backtest.backtester import backtester_of
from backtest.market.market import Span
from backtest.simulation.next_order import next_order
from backtest.simulation.warm_up import warm_up
from tests.simulation.scenarios import BRACKET, STOP, TRAIL, Case, read_bars, rules_of
from tests.support.bars import random_bars
from tests.support.internals import job_of
from tests.support.strategies import random_strategy, strategy_of

SLIPPAGE = 0.002
SIGNS = {"long": 1, "short": -1}


def follow_position(position, bar):
    """A trader's exit on this bar, from the announcement alone: the price and the reasons that fit."""
    sign = SIGNS[position["side"]]
    if position["exit"]:
        return bar.open, {position["exit"]}
    best, worst = (bar.high, bar.low)[::sign]
    floor = max((sign * position[role] for role in ("stop", "trail", "ruin") if position[role]), default=-math.inf)
    target = sign * position["target"] if position["target"] else math.inf
    if sign * worst <= floor and not sign * bar.open >= target:
        return sign * min(floor, sign * bar.open), {"stop", "trail", "break_even", "ruin"}
    if sign * best >= target:
        return sign * max(target, sign * bar.open), {"target"}
    return bar.close, {"end"}


def follow_order(order, bar):
    """The price at which a trader enters on this bar, if any."""
    sign, price = SIGNS[order["side"]], order["price"]
    best, worst = (bar.high, bar.low)[::sign]
    if order["type"] == "limit":
        return sign * min(sign * bar.open, sign * price) if sign * worst < sign * price else None
    if order["type"] == "trigger":
        return sign * max(sign * bar.open, sign * price) if sign * best >= sign * price else None
    return bar.open if (order["open_above"] or 0) < bar.open < (order["open_below"] or math.inf) else None


def place(level, origin, direction, stop=math.nan):
    if level is None or level["price"] is not None:
        return level["price"] if level else math.nan
    unit = {"distance": 1, "fraction": origin, "risk": abs(origin - stop)}[level["kind"]]
    return origin + direction * level["value"] * unit


def check_next_bar(found, result, bar):
    """Returns words for what was seen."""
    trades, position, order = result.trades.join(result.levels), found.position, found.order
    held = trades[(trades.entry_time < bar.name) & (trades.exit_time == bar.name)].to_dict("records")
    entered = trades[trades.entry_time == bar.name].to_dict("records")
    assert len(held) == (position is not None)
    for trade in held:
        price, reasons = follow_position(position, bar)
        assert all(position[key] == trade[key] for key in ("side", "entry_time", "entry_price"))
        assert trade["exit_price"] == pytest.approx(price * (1 - SIGNS[trade["side"]] * SLIPPAGE), rel=1e-12)
        assert trade["reason"] in reasons
        yield trade["reason"]
    price = order and follow_order(order, bar)
    assert len(entered) == (price is not None)
    for trade in entered:
        sign = SIGNS[order["side"]]
        assert (trade["side"], trade["entry_price"]) == (order["side"], pytest.approx(price * (1 + sign * SLIPPAGE)))
        stop = place(order["stop"], price, -sign)
        levels = [stop, place(order["target"], price, sign, stop)]
        assert [trade["stop"], trade["target"]] == pytest.approx(levels, nan_ok=True)
        share = trade["quantity"] * price / (10_000 + trades.pnl.iloc[:-1].sum())
        assert share < order["max_size"] / (1 - SLIPPAGE)
        assert price != order["price"] or share == pytest.approx(order["size"])
    if order:
        yield f"{order['type']} {'filled' if entered else 'unfilled'}"
        yield from ["after an exit"] * bool(position) + ["older"] * (order["signal_time"] < result.equity.index[-2])
    yield from ["cooldown"] * bool(found.cooldown) + ["refused"] * found.is_refused


def test_the_announcement_is_what_the_backtest_does_on_the_next_bar():
    seen, costs = Counter(), Costs(slippage_bps=SLIPPAGE * 10_000, funding=1e-3, borrow_rate=0.2)
    for seed in range(40):
        bars = random_bars(seed, 80, tick=0.25, gaps=0.3, price=128)
        whole = backtester_of(Backtest(random_strategy(seed, orders=seed % 4 > 0), bars, costs=costs))
        entries = whole.run({}).trades.entry_time
        for count in range(59, 69):  # across the end of a word of signal bits
            found = next_order(*whole.between(Span(0, count - 1)).jobs, whole.complete({}))
            try:
                seen.update(check_next_bar(found, whole.between(Span(0, count)).run({}), bars.iloc[count]))
                assert not entries.isin(bars.index[count : count + found.cooldown]).any()
            except AssertionError as error:
                error.add_note(f"seed {seed}, {count} bars: {found}")
                raise
    assert set(seen) >= {
        *("signal", "time", "stop", "target", "trail", "end", "after an exit", "older", "cooldown", "refused"),
        *(f"{kind} {end}" for kind in ("market", "limit", "trigger") for end in ("filled", "unfilled")),
    }


def after(bars, options, side="long"):
    strategy = strategy_of(rules_of(Case(bars, options, []), side))
    return next_order(job_of(Backtest(strategy, read_bars(bars, side), costs=Costs(fee_bps=0, slippage_bps=0))), {})


def test_a_position_s_levels_are_those_of_the_next_bar():
    options = BRACKET | {"trail": ("distance", 8), "break_even": ("distance", 4), "max_hold": 5, "leverage": 2}
    early, late = (after(f"100 enter, 100, {bar}", options).position for bar in ("100/103/99/100", "100/104/99/101"))
    keys = ("stop", "trail", "target", "break_even", "ruin", "bars_left", "size")
    assert [early[key] for key in keys] == [95, 95, 110, 104, 50, 3, 2]
    assert [late[key] for key in keys] == [100, 96, 110, None, 50, 3, pytest.approx(20_200 / 10_200)]


def test_a_trail_above_the_close_is_no_due_exit():
    position = after("100 enter, 100/110/99/101", TRAIL).position
    assert (position["trail"], position["exit"]) == (107, None)


@pytest.mark.parametrize(("side", "bounds"), [("long", (95, 110)), ("short", (90, 105))])
def test_an_entry_stands_though_the_close_is_beyond_its_stop(side, bounds):
    order = after("100, 90 enter", BRACKET, side).order
    assert (order["open_above"], order["open_below"], order["size"]) == (*bounds, None)


@pytest.mark.parametrize(
    "options",
    [
        {"stop": ("price", math.nan)},
        {"trail": ("distance", -1)},
        {"stop": ("price", 105), "target": ("price", 104)},
        {"limit": ("price", math.nan)},
        STOP | {"limit": ("price", 94)},
    ],
)
def test_an_entry_that_no_open_would_admit_is_no_order(options):
    found = after("100, 100 enter", options)
    assert (found.order, found.is_refused) == (None, True)


def test_an_order_and_a_cooldown_count_down():
    waiting = {"limit": ("distance", 2), "expires": 3, "stop": ("distance", 4), "risk": 0.01}
    orders = [after("100, 100 enter" + ", 101" * bars, waiting).order for bars in range(4)]
    assert [each and each["bars_left"] for each in orders] == [3, 2, 1, None]
    assert (orders[2]["price"], orders[2]["stop"]["price"], orders[2]["size"]) == (98, 94, pytest.approx(0.245))
    for exit_ in ("100 exit", "100/100/90/100"):
        waits = [after(f"100 enter, {exit_}" + ", 100" * bars, STOP | {"cooldown": 2}).cooldown for bars in range(4)]
        assert waits == [2, 1, 0, 0]


def test_after_ruin_nothing_is_ordered():
    found = after("100 enter, 100/100/70/100, 100 enter", {"leverage": 5})
    assert (found.position, found.order, found.ruined_at.hour) == (None, None, 1)


def needs(entry, bars, **options):
    return warm_up(job_of(Backtest(strategy_of(lambda kit, b: Rules(short=Side(entry(b), **options))), bars)), {})


@pytest.mark.parametrize(
    ("series", "count"),
    [(lambda b: f.sma(f.shift(b.close, 3), 20), 23), (lambda b: f.highest(f.std(b.close, "5h"), 4) + b.low, 8)],
)
def test_windows_need_exactly_their_bars(series, count):
    for bars in (count - 1, count):
        found = needs(lambda b: (b.close < 0) & (series(b) > 0), random_bars(0, bars))
        assert found == (count, bars < count)


def test_an_average_needs_time_to_forget_its_seed_and_longer_bars_count_as_many():
    bars = random_bars(0, 400)
    assert needs(lambda b: f.ema(b.close, 100) > 0, bars).bars == 100 + 231  # (99 / 101) ** 231 is just under 1%
    assert 240 <= needs(lambda b: b.close > f.sma(b.resample("1d").close, 10), bars).bars <= 265
    stopped = strategy_of(lambda kit, b: Rules(long=Side(True, stop=Level.price(f.lowest(b.low, 30)))))
    assert warm_up(job_of(Backtest(stopped, bars)), {}) == (30, False)
