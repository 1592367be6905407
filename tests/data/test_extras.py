"""Further columns of numbers stay with their bars."""

import numpy as np
import pandas as pd
import pytest

from backtest import InputError, load_bars
from backtest.data import check_bars
from tests.data.samples import HEADER, NAMES, assert_same, lines, market, read, text_of, warnings_of

NAN = np.nan
BARS = market(8, freq="h")
FUNDED = BARS.assign(funding=[0.0001, NAN, -0.0002, NAN, NAN, NAN, 0.5, 3.0])


def with_column(name, cells, mark="."):
    rows = [row.replace(",", ";").replace(".", mark) for row in lines(BARS[: len(cells)])]
    return "\n".join([f"{HEADER.replace(',', ';')};{name}", *map(";".join, zip(rows, cells, strict=True))])


def notes_of(reading):
    return "\n".join(reading.description["notes"])


WRITERS = {
    "csv": lambda frame: frame.to_csv(),
    "decimal commas": lambda frame: frame.to_csv(sep=";", decimal=",", na_rep="null"),
    "json": lambda frame: frame.to_json(orient="index", date_format="iso"),
    "parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_column_follows_the_five_and_stays_with_its_row(tmp_path, write):
    shuffled = FUNDED[["funding", *NAMES]].rename(columns={"funding": " Funding "}).iloc[[3, 0, 7, 1, 2, 6, 5, 4]]
    reading = read(tmp_path, write(shuffled))
    assert_same(reading.bars, FUNDED)
    assert list(reading.description["columns"]) == ["time", *NAMES, "funding"]
    assert reading.description["columns"]["funding"] == "Funding"


def test_a_dataframe_keeps_every_column_of_numbers():
    own = FUNDED.assign(spread=1.5, later=NAN)
    checked = check_bars(own)
    assert_same(checked, own)
    assert not np.shares_memory(checked["funding"].to_numpy(), own["funding"].to_numpy())
    mixed = own.assign(count=pd.array([1, None] * 4, "Int64"), up=True, ratio=np.inf, note="a", when=own.index)
    expected = own.assign(count=[1, NAN] * 4, up=1.0, ratio=NAN)
    assert_same(check_bars(mixed.rename(columns=str.title)[::-1]), expected)
    assert_same(check_bars(BARS.assign(**{"@time": 1.0})), BARS)
    assert_same(check_bars(BARS.rename(columns={"volume": "vol"})), BARS)
    assert_same(load_bars(own), FUNDED)


def test_bookkeeping_is_told_from_a_users_series(tmp_path):
    theirs = "Close time,Quote asset volume,Number of trades,Taker buy base asset volume,Ignore,<SPREAD>,Open Interest"
    theirs += ",Adj Close,Change %,trade_count,vw,n,Stock Splits,Unnamed: 0,instrument_id,volCcyQuote,涨跌幅,Bid Close"
    ours = ["funding_rate", "vix_close", "interest", "buy", "implied vol", "x", "tweet count", "day_of_week"]
    names = [*theirs.split(","), *ours]
    reading = read(tmp_path, BARS.assign(**dict.fromkeys(names, 2)).to_csv())
    assert_same(reading.bars, BARS.assign(**dict.fromkeys(ours, 2.0)))
    assert reading.description["files"][0]["unused_columns"] == theirs.split(",")


@pytest.mark.parametrize(
    ("cells", "mark", "expected"),
    [
        (["1,234", "5,678"], ",", [1.234, 5.678]),
        (["1,234", "5,678"], ".", [1234, 5678]),
        (["0.0001", "1.234"], ",", [0.0001, 1.234]),
        (["0,5", "1,234"], ".", [0.5, 1.234]),
        (["0,07 %", "-", "-1,1%"], ",", [0.0007, NAN, -0.011]),
        (["1.5K", "N/A", "$3"], ".", [1500, NAN, 3]),
        (["TRUE", "", "false"], ".", [1, NAN, 0]),
        (["inf", "", "2"], ".", [NAN, NAN, 2]),
    ],
)
def test_numbers_as_they_are_written(tmp_path, cells, mark, expected):
    np.testing.assert_array_equal(read(tmp_path, with_column("x", cells, mark)).bars["x"], expected)


@pytest.mark.parametrize("cells", [["1", "high"], ["1%", "2"], ["2", "1%"], ["0.5", "0,5"], ["true", "2"]])
def test_what_is_no_number_is_left_out_unless_it_is_asked_for(tmp_path, cells):
    reading = read(tmp_path, with_column("x", cells))
    assert_same(reading.bars, BARS[:2])
    assert "'x' is left out" in notes_of(reading)
    with pytest.raises(InputError, match=r"line \d: the mine is"):
        read(tmp_path, with_column("x", cells), columns="mine=x")


def test_a_mark_that_nothing_settles_or_a_name_that_cannot_be_used(tmp_path):
    whole = 'time,open,high,low,close,x,@time,y,Y\n2024-01-01 09:30,1500,1500,1500,1500,"1,234",1,2,3\n'
    reading = read(tmp_path, whole)
    assert list(reading.bars) == NAMES[:4]
    assert all(why in notes_of(reading) for why in ("decimals or thousands", "2 columns have that name"))
    assert read(tmp_path, whole, decimal=",", columns="z=9").bars.iloc[0, 4:].to_dict() == {"x": 1.234, "y": 2, "z": 3}


def test_columns_keeps_any_column_under_a_name(tmp_path):
    row, expected = "{s},{o},{h},{l},{c},{v},7", BARS.assign(oi=7.0)
    assert_same(read(tmp_path, text_of(BARS, row, header=f"{HEADER},<OPENINT>"), columns="OI=OPENINT").bars, expected)
    bare = text_of(BARS, row, header="")
    assert_same(read(tmp_path, bare).bars, BARS)
    assert_same(read(tmp_path, bare, columns="oi=7").bars, expected)
    assert_same(read(tmp_path, bare, columns=f"{HEADER},oi").bars, expected)
    assert_same(read(tmp_path, bare, columns="oi=6").bars, BARS.rename(columns={"volume": "oi"}))
    for columns, message in {"oi=3": "among its prices", "@time=7": "reserved", "volme=7": "mean 'volume'"}.items():
        with pytest.raises(InputError, match=message):
            read(tmp_path, bare, columns=columns)


def test_files_are_joined(tmp_path):
    BARS[:3].to_csv(tmp_path / "1.csv")
    FUNDED[2:7].to_csv(tmp_path / "2.csv")
    FUNDED[6:].to_csv(tmp_path / "3.csv")
    with pytest.warns(UserWarning, match="2 identical duplicate rows"):
        assert_same(load_bars(tmp_path), FUNDED.assign(funding=[NAN, *FUNDED["funding"][1:]]))
    FUNDED[7:].assign(funding="soon").to_csv(tmp_path / "3.csv")
    with pytest.warns(UserWarning, match="1 identical duplicate row"):
        assert_same(load_bars(tmp_path), BARS)


def test_two_values_for_one_bar_cost_only_the_column(tmp_path):
    reading = read(tmp_path, pd.concat([FUNDED, FUNDED[2:3].assign(funding=9)]).to_csv())
    assert_same(reading.bars, BARS)
    assert all(part in warnings_of(reading) for part in ("'funding' is left out", "line 4", "line 10"))


def test_a_longer_bar_has_the_last_known_value():
    np.testing.assert_array_equal(load_bars(FUNDED, timeframe="2h")["funding"], [0.0001, -0.0002, NAN, 3.0])
