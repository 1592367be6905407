"""One market from a source that holds several."""

import json

import pandas as pd
import pytest

from backtest import InputError, load_bars
from backtest.errors import DataWarning
from tests.data.samples import assert_same, market, read, text_of, warnings_of

MARKETS = {"AAA": market(), "LOW": market(seed=1, price=50), "7203.T": market(seed=2, price=9)}
LISTED = r"3 symbols \(7203.T, AAA, LOW\)"
BY_TICKER = pd.concat(
    {symbol: bars.rename(columns=str.title).rename_axis("Date") for symbol, bars in MARKETS.items()},
    axis=1,
    names=["Ticker", "Price"],
)
LONG = pd.concat(MARKETS, names=["symbol"])
TABLES = {
    "ticker first": BY_TICKER,
    "price first": BY_TICKER.swaplevel(axis=1).sort_index(axis=1),
    "joined names": BY_TICKER.set_axis([f"{price}_{ticker}" for ticker, price in BY_TICKER], axis=1),
    "long": LONG,
    "long, by time": LONG.swaplevel().sort_index(),
    "long, under another name": LONG.rename_axis(["Name", "date"]),
}


def saved(table, form, folder):
    if form == "frame":
        return table
    getattr(table, f"to_{form}")(folder / f"bars.{form}")
    return folder / f"bars.{form}"


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("layout", TABLES)
def test_a_table_of_several_symbols(tmp_path, layout, form):
    source = saved(TABLES[layout], form, tmp_path)
    for symbol, bars in MARKETS.items():
        assert_same(load_bars(source, symbol=symbol.lower()), bars)
    with pytest.raises(InputError, match=f"{LISTED}.*--symbol"):
        load_bars(source)
    with pytest.raises(InputError, match=f"no symbol 'ZZZ'.*{LISTED}"):
        load_bars(source, symbol="ZZZ")


def test_symbols_without_a_name_over_them(tmp_path):
    assert_same(load_bars(pd.concat(MARKETS), symbol="LOW"), MARKETS["LOW"])
    text = "".join(text_of(MARKETS[each], each + ",{t:%F},{o},{h},{l},{c},{v}", header="") for each in ("AAA", "LOW"))
    assert_same(read(tmp_path, text, symbol="LOW").bars, MARKETS["LOW"])


@pytest.mark.parametrize("layout", ["ticker first", "price first"])
@pytest.mark.parametrize("index", [True, False])
def test_two_levels_with_the_dates_as_a_column(tmp_path, layout, index):
    table = TABLES[layout].drop(columns="7203.T", level="Ticker").reset_index()
    assert_same(read(tmp_path, table.to_csv(index=index), symbol="LOW").bars, MARKETS["LOW"])


def test_a_header_of_merged_cells(tmp_path):
    text = "Price,Close,,High,,Low,,Open,\nTicker,A,B,A,B,A,B,A,B\n2024-01-02,3,30,4,40,1,10,2,20\n"
    assert read(tmp_path, text, symbol="B").bars.iloc[0].tolist() == [20, 40, 10, 30]
    with pytest.raises(InputError, match=r"2 symbols \(A, B\)"):
        read(tmp_path, text)


def test_a_symbol_that_is_listed_later(tmp_path):
    table = TABLES["price first"].copy()
    table.loc[: table.index[4], (slice(None), "LOW")] = None
    reading = read(tmp_path, table.to_csv(), symbol="LOW")
    assert_same(reading.bars, MARKETS["LOW"][5:])
    assert "5 rows without prices" in warnings_of(reading)


def test_one_symbol_or_none(tmp_path):
    one = BY_TICKER[["AAA"]].swaplevel(axis=1).to_csv()
    assert_same(read(tmp_path, one, symbol="AAA").bars, MARKETS["AAA"])
    with pytest.raises(InputError, match=r"1 symbol \(AAA\)"):
        read(tmp_path, one, symbol="LOW")
    with pytest.raises(InputError, match="names no symbols"):
        read(tmp_path, text_of(MARKETS["AAA"]), symbol="LOW")


def test_a_bar_without_its_symbol_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="line 3: the symbol is missing"):
        read(tmp_path, LONG.to_csv().replace("AAA,2024-01-02", ",2024-01-02"), symbol="AAA")


def test_json_keyed_by_symbol(tmp_path):
    tables = {
        symbol: json.loads(bars.reset_index().to_json(orient="records", date_format="iso"))
        for symbol, bars in MARKETS.items()
    }
    text = json.dumps({"bars": tables})
    assert_same(read(tmp_path, text, symbol="LOW").bars, MARKETS["LOW"])
    for symbol, message in ((None, "AAA.*LOW.*--symbol"), ("ZZZ", LISTED)):
        with pytest.raises(InputError, match=message):
            read(tmp_path, text, symbol=symbol)


@pytest.mark.parametrize("name", ["{}-1d-2024-0{}.csv", "{}_20240{}01.csv.gz", "{}/2024-0{}.csv"])
def test_a_folder_of_symbols(tmp_path, name):
    for symbol, bars in MARKETS.items():
        for month, part in bars.groupby(bars.index.month):
            (file := tmp_path / name.format(symbol, month)).parent.mkdir(exist_ok=True)
            part.to_csv(file)
    files = tmp_path / "**" / "*"
    for symbol, bars in MARKETS.items():
        assert_same(load_bars(files, symbol=symbol), bars)
    with pytest.raises(InputError, match=f"{LISTED}.*--symbol"):
        load_bars(files)
    with pytest.raises(InputError, match=f"no symbol 'AA'.*{LISTED}"):
        load_bars(files, symbol="AA")


def test_a_folder_of_symbols_is_refused_before_all_is_read(tmp_path):
    for symbol, bars in MARKETS.items():
        bars.to_csv(tmp_path / f"{symbol}.csv")
    (tmp_path / "ZZZ.csv").write_text("")
    with pytest.raises(InputError, match="4 symbols"):
        load_bars(tmp_path)


def test_a_folder_of_days_of_which_one_lacks_the_symbol(tmp_path):
    days = MARKETS["LOW"].index[:4]
    for day in days:
        rows = LONG.xs(day, level=1, drop_level=False)
        (rows.drop("LOW") if day == days[0] else rows).to_csv(tmp_path / f"{day:%Y%m%d}.csv")
    assert_same(load_bars(tmp_path, symbol="LOW"), MARKETS["LOW"][1:4])


def test_symbols_that_follow_each_other_are_one_market():
    bars = MARKETS["AAA"]
    with pytest.warns(DataWarning, match="read as one market.*--symbol"):
        assert_same(load_bars(bars.assign(symbol=["OLD"] * 20 + ["NEW"] * 20)), bars)
