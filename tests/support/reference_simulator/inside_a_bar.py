"""What happens to a position between a bar's open and its close: rules 4, 11, 27 and 30.

Each `through_` function returns the position as the bar leaves it, and whether the bar is ambiguous.
"""

from copy import copy

from tests.support.reference_simulator.market import DOWN, UP, above, at_least, same
from tests.support.reference_simulator.orders import Reach, reach


def through_bar(position, bar):
    """For a position that is held from the bar's open."""
    candle = open_, high, low, _ = position.market.candle(bar, position.sign)
    _fill_what_is_passed(position, bar, open_)
    add = position.held and position.standing_add(bar)
    reached = add and reach(*add, candle)
    if reached and reached.inside:
        return _through_worst_path(position, bar, candle, *add)
    if reached:
        position.add(bar, reached)
        _fill_what_is_passed(position, bar, open_)
    if not position.held:
        return position, False
    (stop, reason), targets = position.floor(), position.targets_up_to(bar, high)
    if at_least(stop, low):
        position.sell(bar, stop, reason)
        return position, bool(targets)
    _take(position, bar, targets)
    return position, False


def through_entry_bar(position, bar):
    """Rule 11, if the entry came after the open."""
    if not position.last_reach.inside:
        return through_bar(position, bar)
    _, high, low, close = position.market.candle(bar, position.sign)
    (stop, reason), touched = position.floor(), position.targets_up_to(bar, high)
    if at_least(stop, low):
        position.sell(bar, min(stop, position.order.origin), reason)
        return position, bool(touched) or not (position.side.limit or at_least(stop, close))
    certain = position.targets_up_to(bar, close) if position.side.limit else touched
    _take(position, bar, certain)
    return position, bool(position.held) and len(certain) < len(touched)


def high_that_counts(position, bar):
    """Rule 11's last row."""
    _, high, _, close = position.market.candle(bar, position.sign)
    after_limit = position.entry_bar == bar and position.side.limit and position.last_reach.inside
    return max(position.order.origin, close) if after_limit else high


def worth(position, bar, carry_before):
    """What rules 30 and 31 compare: the equity at the close, before what this bar added to rule 16's sums."""
    return position.equity(position.market.candle(bar, position.sign)[3], refund=position.carry - carry_before)


def _take(position, bar, targets):
    for number, price in targets:
        if position.held:
            position.take_target(bar, number, price)


def _fill_what_is_passed(position, bar, price):
    """The stop, and then the targets, that the current price has reached fill at that price."""
    while position.held:
        stop, reason = position.floor()
        if at_least(stop, price):
            position.sell(bar, price, reason)
        elif targets := position.targets_up_to(bar, price):
            position.take_target(bar, targets[0][0], price)
        else:
            return


def _through_worst_path(position, bar, candle, add_price, add_direction):
    _, high, low, close = candle
    down_first = [(low, DOWN), (high, UP), (close, DOWN)]
    up_first = [(high, UP), (low, DOWN), (close, UP)]
    add_first = [(add_price, add_direction), *(down_first if add_direction == UP else up_first)]
    ends = [copy(position) for _ in range(3)]
    for end, path in zip(ends, (down_first, up_first, add_first), strict=True):
        for goal, direction in path:
            _move(end, bar, goal, direction)
    worths = [worth(end, bar, position.carry) for end in ends]
    least = [same(each, min(worths)) for each in worths]
    taken = least.index(True)
    if not all(least):
        ends[taken].note(f"path {taken + 1}")
    return ends[taken], not all(least)


def _move(position, bar, goal, direction):
    """The price goes straight to the goal, and whatever it meets fills."""
    while position.held:
        met = []  # in the order that decides a tie
        stop, reason = position.floor()
        if direction == DOWN and at_least(stop, goal):
            met.append((stop, "stop"))
        if direction == UP:
            met += [(price, number) for number, price in position.targets_up_to(bar, goal)]
        add = position.standing_add(bar)
        if add and add[1] == direction and at_least(direction * goal, direction * add[0]):
            met.append((add[0], "add"))
        if not met:
            return
        nearest = min(direction * price for price, _ in met)
        price, event = next(each for each in met if not above(direction * each[0], nearest))
        if event == "stop":
            position.sell(bar, price, reason)
        elif event == "add":
            position.add(bar, Reach(price, True))
        else:
            position.take_target(bar, event, price)
        _fill_what_is_passed(position, bar, price)
