"""Did the trades beat randomly timed ones of the same sides and lengths?

A trade counts from its entry's open to the next open after it is known to be over, so one that a level ended counts to
the end of that bar. Random trades have no levels, and this way neither has the benefit of a price inside a bar.

The gain over random timing is divided by the volatility of the bars that were held. Without that, a strategy which
trades only in wild hours would often beat calm random trades by luck.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from features.backend import Floats, Ints

DRAWS = 1_999
_CELLS = 2**20  # draws times trades that are held in memory at once


class Timing(NamedTuple):
    p_value: float
    """The share of random timings that did at least as well."""
    gain: float
    """The mean return of a trade before costs, less that of a random one."""


def compare_with_random_timing(
    opens: Floats, last_close: float, times: pd.Index, trades: pd.DataFrame, rng: np.random.Generator
) -> Timing:
    """`opens` and `times` are those of the span in which the trades, one or more, were made."""
    prices = np.append(opens[1:], last_close)  # nothing can be bought at the span's first open
    returns = np.divide(np.diff(prices), np.abs(prices[:-1]), out=np.zeros(len(prices) - 1), where=prices[:-1] != 0)
    excess = returns - returns.mean()
    sums, squares = (np.concatenate(([0.0], np.cumsum(each))) for each in (excess, excess**2))

    starts = times.get_indexer(pd.Index(trades["entry_time"])) - 1
    lengths = trades["bars"].to_numpy() + ~trades["reason"].isin(["signal", "time"]).to_numpy()
    signs = np.where(trades["side"] == "long", 1.0, -1.0)
    tilt = float((signs * lengths).sum()) / len(returns)  # the mean position, which random timing has too

    def statistic(starts: Ints, lengths: Ints, signs: Floats) -> tuple[Floats, Floats]:
        gain = (signs * (sums[starts + lengths] - sums[starts])).sum(axis=-1)
        held = squares[starts + lengths] - squares[starts]
        variance = ((1 - 2 * tilt * signs) * held).sum(axis=-1) + tilt**2 * squares[-1]  # of position less tilt
        is_timed = variance > 1e-9 * squares[-1]  # holding one side throughout times nothing
        return gain, np.where(is_timed, gain, 0.0) / np.sqrt(np.where(is_timed, variance, 1.0))

    gain, actual = statistic(starts, lengths, signs)
    count, flat_bars, as_good = len(trades), len(returns) - int(lengths.sum()), 0
    at_once = max(1, _CELLS // count)
    for done in range(0, DRAWS, at_once):
        draws = min(at_once, DRAWS - done)
        order = rng.permuted(np.tile(np.arange(count), (draws, 1)), axis=1)
        flat_before = np.sort(rng.integers(0, flat_bars + 1, (draws, count)), axis=1)
        shuffled = lengths[order]
        _, random = statistic(flat_before + shuffled.cumsum(axis=1) - shuffled, shuffled, signs[order])
        as_good += int(np.count_nonzero(random >= actual - 1e-9))
    return Timing((as_good + 1) / (DRAWS + 1), float(gain) / count)
