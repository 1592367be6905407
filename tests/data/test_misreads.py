"""Files whose plain reading is wrong, beside their near neighbours that must load as they are and quietly."""

import pytest

from backtest.data.bars import check_bars
from backtest.errors import DataWarning
from tests.data.samples import NAMES, assert_same, market, read, warnings_of

BARS = market()


def with_turnover(bars, units, value, scale=1.0):
    """The volume under the name `units`, and what it cost, times `scale`, under `value`."""
    cost = (bars["volume"] * (bars["high"] + bars["low"]) / 2 * scale).round(2)
    return bars[["open", "close", "low", "high"]].assign(**{units: bars["volume"], value: cost}, count=7)


@pytest.mark.parametrize("price", [1500, 1.2, 0.003])
@pytest.mark.parametrize(("units", "value"), [("amount", "vol"), ("quoteVolume", "volume"), ("base_qty", "Volume")])
def test_a_turnover_that_is_called_volume(tmp_path, units, value, price):
    bars = market(price=price, digits=6)
    bars.iloc[:25, 4] = 0
    table = with_turnover(bars, units, value)
    records = table.set_axis(table.index.astype("int64") // 10**9).reset_index(names="id").to_json(orient="records")
    for content in (table.to_csv(), table.to_csv(sep=";", decimal=","), records):
        reading = read(tmp_path, content)
        assert_same(reading.bars, bars)
        assert f"so {units!r} is read as the volume" in warnings_of(reading)


def test_a_volume_that_the_user_names_is_taken(tmp_path):
    table = with_turnover(BARS, "amount", "vol")
    for name in ("amount", "vol"):
        reading = read(tmp_path, table.to_csv(), columns=f"volume={name}")
        assert (reading.bars["volume"].tolist(), warnings_of(reading)) == (table[name].tolist(), "")


def test_a_turnover_in_a_frame():
    with pytest.warns(DataWarning, match="'amount' is read as the volume"):
        assert_same(check_bars(with_turnover(BARS, "amount", "vol"))[NAMES], BARS)
    own = with_turnover(BARS, "amount", "volume")
    assert check_bars(own)["volume"].tolist() == own["volume"].tolist()


@pytest.mark.parametrize("scale", [1, 100, 0.1], ids=["shares", "lots", "lots and thousands"])
@pytest.mark.parametrize("price", [1500, 3.16, 1, 0.1])
def test_an_amount_that_is_the_turnover(tmp_path, price, scale):
    bars = market(price=price, digits=4)
    reading = read(tmp_path, with_turnover(bars, "vol", "amount", scale).to_csv())
    assert_same(reading.bars, bars)
    assert warnings_of(reading) == ""


@pytest.mark.parametrize(("price", "scale", "is_told"), [(1.0, 1, False), (3.16, 0.1, True)])
def test_a_price_at_which_either_could_be_the_turnover(tmp_path, price, scale, is_told):
    bars = BARS.assign(open=price, high=price + 0.01, low=price - 0.01, close=price).round(2)
    reading = read(tmp_path, with_turnover(bars, "vol", "amount", scale).to_csv())
    assert_same(reading.bars, bars)
    assert ("--columns volume=" in warnings_of(reading)) == is_told
