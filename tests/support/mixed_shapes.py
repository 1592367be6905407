"""Queries of which hardly two have the same shape, and their answers from plain pandas."""

import random
from functools import reduce
from operator import and_, or_

import numpy as np
import pandas as pd

import features as f
from features.panel import MarketBars, Panel
from tests.support.bars import random_bars


def frames_and_panel(lengths):
    """A market of each length, some of whose volumes are missing."""
    frames = [random_bars(at, length, missing_volume=0.05) for at, length in enumerate(lengths)]
    columns = [{name: frame[name].to_numpy() for name in frame} for frame in frames]
    return frames, Panel([MarketBars(name=str(at), columns=each) for at, each in enumerate(columns)])


def _less(a, b):
    """pandas' nullable booleans have the same logic for what is missing."""
    return (a < b).astype("boolean").mask(a.isna() | b.isna())


# Each as a series, and in pandas.
_TERMS = [
    (lambda b, n: b.close.shift(n) < b.close, lambda b, n: _less(b.close.shift(n), b.close)),
    (lambda b, n: ~(b.volume.shift(n) < b.volume), lambda b, n: ~_less(b.volume.shift(n), b.volume)),
    (lambda b, n: f.lowest(b.low, n) < b.low, lambda b, n: _less(b.low.rolling(n).min(), b.low)),
    (lambda b, n: b.open + n < f.highest(b.high, 3), lambda b, n: _less(b.open + n, b.high.rolling(3).max())),
]
_VALUES = [
    (lambda b, n: float(n), lambda b, n: 0 * b.close + n),
    (lambda b, n: n * b.close, lambda b, n: n * b.close),
    (lambda b, n: f.highest(b.volume, n), lambda b, n: b.volume.rolling(n).max()),
]


def _condition(rng, bars, way, depth):
    if not depth:
        return rng.choice(_TERMS)[way](bars, rng.randint(2, 9))
    join, is_negated = rng.choice([and_, and_, or_]), rng.random() < 0.1
    joined = reduce(join, [_condition(rng, bars, way, rng.randrange(depth)) for _ in range(rng.randint(1, 3))])
    return ~joined if is_negated else join(joined, rng.random() < 0.5) if rng.random() < 0.1 else joined


def random_queries(seed, bars, depth=3):
    """`bars` are a strategy's, or a DataFrame. The last query is empty, or always true."""
    rng, way = random.Random(seed), isinstance(bars, pd.DataFrame)
    queries = [
        (_condition(rng, bars, way, depth), *(rng.choice(_VALUES)[way](bars, rng.randint(2, 9)) for _ in range(width)))
        for width in rng.choices(range(4), k=2)
    ]
    return [*queries, (1.0, bars.open) if seed % 3 == 0 else ()]


def assert_as_in_pandas(answers, seeds, frames, starts, depth=3):
    """`answers` has pairs of members and their `Selection`."""
    answered = []
    for members, (bits, firsts, values) in answers:
        answered += members.tolist()
        for entry, (member, market) in enumerate(np.ndindex(len(members), len(frames))):
            frame = frames[market]
            for index, query in enumerate(random_queries(seeds[members[member]], frame, depth)):
                holds = pd.Series(query[0] if query else False, frame.index, "boolean").fillna(False).to_numpy(bool)
                bars = np.flatnonzero(holds & (np.arange(len(frame)) >= starts[market]))
                found = np.flatnonzero(np.unpackbits(bits[entry, index].view(np.uint8), bitorder="little"))
                assert found.tolist() == bars.tolist()
                expected = np.array(query[1:]).reshape(-1, len(frame)).T[bars].ravel()
                np.testing.assert_array_equal(values[firsts[entry, index] :][: len(expected)], expected)
    assert sorted(answered) == list(range(len(seeds)))
