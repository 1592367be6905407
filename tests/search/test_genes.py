import numpy as np
import pytest

from backtest import Choice, Float, InputError, Int, Window
from backtest.search.numeric import NumericSpace
from tests.support.strategies import strategy_of

HOUR = 3600 * 10**9
SWEEP = np.linspace(0, 1, 20_001).tolist()


def space_of(parameter, **changes):
    return NumericSpace(strategy_of(None, x=parameter), HOUR, **changes)


def values_of(parameter, **changes):
    space = space_of(parameter, **changes)
    return [space.params(space.key([gene] * len(space.genes)))["x"] for gene in SWEEP]


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Int(-2, 2), [-2, -1, 0, 1, 2]),
        (Int(5, 21, step=5), [5, 10, 15, 20]),
        (Int(1, 9, log=True), list(range(1, 10))),
        (Int(7, 7), [7]),
        (Float(0.1, 0.3, step=0.1), [0.1, 0.2, 0.3]),
        (Float(0.25, 2.0, step=0.5), [0.25, 0.75, 1.25, 1.75]),
        (Float(1.5, 1.5), [1.5]),
        (Window("2h", "6h", step="2h"), [2, 4, 6]),
        (Window(22, "1d"), [22, 23, 24]),
        (Choice(["a", None, 0.5]), ["a", None, 0.5]),
    ],
)
def test_a_gene_reaches_every_value_and_no_other(parameter, expected):
    found = list(dict.fromkeys(values_of(parameter)))
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))
    assert space_of(parameter).size == len(expected)


def test_the_ends_of_a_grid_are_as_likely_as_its_middle():
    values = values_of(Int(1, 4))
    assert [values.count(each) for each in (1, 2, 3, 4)] == pytest.approx([5000] * 4, abs=2)


def test_a_log_range_gives_each_decade_the_same_share():
    values = np.array(values_of(Float(0.01, 100.0, log=True)))
    assert (values.min(), values.max()) == (0.01, 100.0)
    assert np.histogram(values, [0.01, 0.1, 1, 10, 100])[0] == pytest.approx([5000] * 4, abs=2)


@pytest.mark.parametrize(
    "parameter", [Int(3, 500, step=7), Int(2, 900, log=True), Float(0.5, 9.0, step=0.05, log=True)]
)
def test_encoding_a_value_decodes_to_it(parameter):
    space = space_of(parameter)
    for value in set(values_of(parameter)):
        assert space.key(space.genes_of((value,))) == (value,)


def test_pins_and_ranges_may_leave_the_declared_range():
    assert set(values_of(Window(1, 5), pins={"x": "1d"})) == {24}
    assert set(values_of(Int(0, 10, step=2), ranges={"x": (20, 24)})) == {20, 22, 24}


@pytest.mark.parametrize(
    ("parameter", "changes", "message"),
    [
        (Int(1, 5), {"pins": {"xx": 1}}, "Did you mean 'x'"),
        (Int(1, 5), {"ranges": {"x": (5, 1)}}, "low bound is above"),
        (Int(1, 5), {"ranges": {"x": 3}}, "pair"),
        (Int(1, 5), {"ranges": {"x": (1, 2)}, "pins": {"x": 1}}, "both pinned"),
        (Choice([1, 2]), {"ranges": {"x": (1, 2)}}, "is a choice"),
        (Window(30, "1d"), {}, "from 30 bars down to 24"),
    ],
)
def test_bad_pins_and_ranges(parameter, changes, message):
    with pytest.raises(InputError, match=message):
        space_of(parameter, **changes)
