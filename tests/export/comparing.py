"""Compares a script's trades with ours, and finds the stated cause of each place where they part."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from backtest import Backtest
from backtest.backtester import backtester_of
from backtest.runs import pine_export


class Trade(NamedTuple):
    """From flat to flat, at prices before slippage."""

    entry: int
    exit: int
    sign: int
    entry_price: float
    exit_price: float
    adds: tuple[int, ...]
    quantity: float
    pnl: float

    def is_like(self, other):
        prices = np.allclose(self[3:5], other[3:5], rtol=1e-4 if self.adds else 1e-7)  # adds are weighted by size
        return prices and (self[:3], self.adds) == (other[:3], other.adds)


def script_of(test, params=None):
    return pine_export(backtester_of(test), params or {}, {}).text


def our_trades(result, bars):
    adds = bars.index.get_indexer(result.fills.query("reason == 'add'").time)
    slippage, found = result.costs.slippage_bps / 10_000, []
    for row in result.trades.query("reason != 'end'").itertuples():
        entry, exit_ = bars.index.get_indexer([row.entry_time, row.exit_time])
        sign = 1 if row.side == "long" else -1
        prices = row.entry_price / (1 + sign * slippage), row.exit_price / (1 - sign * slippage)
        own = tuple(int(bar) for bar in adds if entry < bar <= exit_)
        found.append(Trade(int(entry), int(exit_), sign, *prices, own, row.quantity, row.pnl))
    return found


def their_trades(closed):
    """Pine lists a trade for each pair of an entry and an exit."""
    groups = []
    for part in closed:
        last = groups[-1][0] if groups else None
        is_add = last and " add " in part["entry_id"] and part["exit_bar_index"] == last["exit_bar_index"]
        if is_add or (last and all(part[name] == last[name] for name in ("entry_id", "entry_bar_index"))):
            groups[-1].append(part)
        else:
            groups.append([part])
    found = []
    for parts in groups:
        sizes = [abs(each["size"]) for each in parts]
        prices = (np.average([each[name] for each in parts], weights=sizes) for name in ("entry_price", "exit_price"))
        adds = tuple(int(each["entry_bar_index"]) for each in parts if " add " in each["entry_id"])
        bars = int(parts[0]["entry_bar_index"]), int(parts[-1]["exit_bar_index"])
        pnl = sum(each["profit"] for each in parts)
        found.append(Trade(*bars, int(math.copysign(1, parts[0]["size"])), *prices, adds, sum(sizes), pnl))
    return found


class Comparison:
    """`partings` counts causes by their names in the header. What follows from one is not counted again."""

    def __init__(self, pine, strategy, bars, params=None, *, runtime=None, **options):
        self._run = lambda end=None: Backtest(strategy, bars, end=end, **options).run(params)
        self.bars, self.script = bars, script_of(Backtest(strategy, bars, **options), params)
        self.ours, self.theirs = (
            our_trades(self._run(), bars),
            their_trades(pine(self.script, bars, **runtime or {})[0]),
        )
        self.same, self.partings = [], Counter()
        ours, theirs, busy_until = list(self.ours), list(self.theirs), -1
        while ours or theirs:
            first = min(each[0].entry for each in (ours, theirs) if each)
            one, other = (each.pop(0) if each and each[0].entry == first else None for each in (ours, theirs))
            if one and other and one.is_like(other):
                self.same.append((one, other))
                continue
            if first > busy_until:
                self.partings[self._cause(one, other, is_last=not (ours and theirs))] += 1
            busy_until = max(busy_until, *(each.exit + self._pause() for each in (one, other) if each))

    def sizes_differ_by(self):
        return max(abs(other.quantity / one.quantity - 1) for one, other in self.same)

    def _pause(self):
        """The bars for which a trade that only one side made can still keep it from an entry."""
        waits = [line for line in self.script.splitlines() if ":= bar_index + " in line]
        return sum(int(last) if (last := line.split()[-1]).isdigit() else 4 for line in waits)

    def _cause(self, one, other, *, is_last):
        trade, bars = one or other, self.bars
        has_gap = bars.open.iloc[trade.entry] != bars.close.iloc[trade.entry - 1]
        is_paired = one and other and one.sign == other.sign
        ends = sorted({each.exit for each in (one, other) if each})[:1] if is_paired else []
        adds = sorted({*one.adds} ^ {*other.adds})[:1] if is_paired else []
        bar = min([*ends, *adds], default=trade.entry)
        candidates = {
            "Adds": any(bar in each.adds for each in (one, other) if each),
            "Inside a bar": self._is_ambiguous(trade.entry, bar),
            "The next open": has_gap and bar == trade.entry,
            "Limits": other and other.entry_price in (bars.low.iloc[other.entry], bars.high.iloc[other.entry]),
            "End": is_last and not is_paired and trade.exit == len(bars) - 1,
        }
        stated = (name for name, applies in candidates.items() if applies and f"// - {name}:" in self.script)
        return next(stated, f"unexplained: {one}, {other}")

    def _is_ambiguous(self, first, last):
        before, after = (self._run(self.bars.index[end]).metrics["ambiguous_bars"] for end in (first - 1, last))
        return after > before
