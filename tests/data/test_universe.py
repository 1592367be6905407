"""All the markets of a source that holds several."""

import json

import numpy as np
import pandas as pd
import pytest

from backtest import InputError, demo_basket, load_bars, load_universe
from backtest.data import ReadOptions, read_universe
from backtest.data.read import baskets, limits
from tests.data.samples import assert_same, market, text_of

MARKETS = {
    "1925.T": market(330, seed=2, price=9)[:20],
    "AAA": market(330),
    "LOW": market(330, seed=1, price=50)[310:],  # after the rows from which the columns are told
    "NA": market(330, seed=3),
}
WIDE = pd.concat({name: bars.rename(columns=str.title) for name, bars in MARKETS.items()}, axis=1, sort=True)
LONG = pd.concat(MARKETS, names=["symbol"])
TABLES = {
    "ticker first": WIDE.rename_axis(index="Date", columns=["Ticker", "Price"]),
    "price first": WIDE.rename_axis(index="Date", columns=["Ticker", "Price"]).swaplevel(axis=1).sort_index(axis=1),
    "joined names": WIDE.set_axis([f"{price}_{ticker}" for ticker, price in WIDE], axis=1),
    "long": LONG,
    "long, by time": LONG.swaplevel().sort_index(),
}

pytestmark = pytest.mark.filterwarnings("error")


def assert_all_same(found, expected=MARKETS):
    assert list(found) == sorted(expected)
    for name, bars in expected.items():
        assert_same(found[name], bars)


def save(folder, markets=MARKETS):
    for name, bars in markets.items():
        bars.to_csv(folder / f"{name}.csv")


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("layout", TABLES)
def test_one_table(tmp_path, layout, form):
    if form != "frame":
        getattr(TABLES[layout], f"to_{form}")(tmp_path / f"bars.{form}")
    assert_all_same(load_universe(TABLES[layout] if form == "frame" else tmp_path / f"bars.{form}"))


def test_json_keyed_by_symbol(tmp_path):
    tables = {
        name: json.loads(bars.reset_index().to_json(orient="records", date_format="iso"))
        for name, bars in MARKETS.items()
    }
    (tmp_path / "bars.json").write_text(json.dumps({"bars": tables}))
    assert_all_same(load_universe(tmp_path / "bars.json"))


@pytest.mark.parametrize("name", ["{}-1d-2024-{:02}.csv", "{}_2024{:02}01.csv.gz", "{}/2024-{:02}.csv"])
def test_several_files_for_each_symbol(tmp_path, name):
    markets = {symbol: bars[:40] for symbol, bars in MARKETS.items()}
    for symbol, bars in markets.items():
        for month, part in bars.groupby(bars.index.month):
            (file := tmp_path / name.format(symbol, month)).parent.mkdir(exist_ok=True)
            part.to_csv(file)
    assert_all_same(load_universe(tmp_path / "**" / "*"), markets)


def test_symbols_that_look_like_years(tmp_path):
    markets = {name: market(seed=seed) for seed, name in enumerate(["1925", "1928.HK", "2002", "2020.HK", "7203"])}
    save(tmp_path, markets)
    assert_all_same(load_universe(tmp_path), markets)


def test_a_file_for_each_day(tmp_path):
    markets = {"A": market(4), "B": market(4, seed=1)[1:]}
    for day, rows in pd.concat(markets, names=["symbol"]).groupby("timestamp"):
        rows.to_csv(tmp_path / f"prices_{day:%Y%m%d}.csv")
    assert_all_same(load_universe(tmp_path), markets)


def test_a_renamed_stock_stays_one_market(tmp_path):
    save(tmp_path, {"AAA": market(), "NEW": market(seed=1).assign(symbol=["OLD"] * 20 + ["NEW"] * 20)})
    with pytest.warns(UserWarning, match="NEW.csv is read as one market"):
        assert_all_same(load_universe(tmp_path), {"AAA": market(), "NEW": market(seed=1)})


def test_a_short_file_takes_the_order_of_dates_from_the_others(tmp_path):
    markets = {"A": market(5), "B": market(seed=1)}
    for name, bars in markets.items():
        (tmp_path / f"{name}.csv").write_text(text_of(bars, "{t:%d/%m/%Y},{o},{h},{l},{c},{v}"))
    assert_all_same(load_universe(tmp_path), markets)


def test_the_hour_that_comes_twice_is_told_apart_for_each_symbol():
    markets = {name: market(6, "1h", "2024-11-03 03:00", seed=seed) for seed, name in enumerate("AB")}
    local = {name: bars.tz_convert("America/New_York").tz_localize(None) for name, bars in markets.items()}
    table = pd.concat(local, names=["symbol"]).iloc[np.arange(12).reshape(2, 6).T.ravel()]
    assert_all_same(load_universe(table, tz="America/New_York"), markets)


def test_options_apply_to_each(tmp_path):
    save(tmp_path)
    found = read_universe(tmp_path, ReadOptions(timeframe="1w")).markets
    assert_same(found["AAA"].bars, read_universe(LONG, ReadOptions(timeframe="1w")).markets["AAA"].bars)
    assert len(found["AAA"].bars) == 47


def test_every_bad_file_is_named(tmp_path):
    save(tmp_path)
    (tmp_path / "BAD.csv").write_text(text_of(market()).replace("2024-01-03 00:00:00,", "2024-01-03 00:00:00,x"))
    with pytest.raises(InputError, match=r"^\S*BAD.csv, line 4"):
        load_universe(tmp_path)
    for name in "WXYZ":
        (tmp_path / f"{name}.csv").write_text("")
    with pytest.raises(InputError, match=r"(?s)5 files cannot.*BAD.csv, line 4.*W.csv is empty.*X.csv.*Y.csv.*Z.csv"):
        load_universe(tmp_path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (market(), "names no symbols"),
        (pd.concat([market(), market(seed=1)]).assign(symbol="A"), "read as one market; several need"),
        (LONG.rename(index={"LOW": ""}), "row 350: the symbol is missing"),
        (WIDE.mask(np.broadcast_to(WIDE.columns.get_level_values(0) == "LOW", WIDE.shape)), r"\(LOW\) holds no bars"),
        (pd.concat([LONG, LONG[-1:] * 2]), r"\(NA\), row \d+: the bar at .* is also at"),
    ],
)
def test_no_symbol_is_left_out(table, message):
    with pytest.raises(InputError, match=message):
        load_universe(table)


def test_a_symbol_that_is_spelled_in_two_ways():
    table = market().assign(symbol=["BRK.B"] * 20 + ["brk-b"] * 20)
    with pytest.warns(UserWarning, match="separate markets: 'BRK.B' and 'brk-b'"):
        assert list(load_universe(table)) == ["BRK.B", "brk-b"]


def test_warnings_of_one_kind_are_one(tmp_path):
    bars = market(60)
    save(tmp_path, {f"S{at:02}": bars.drop(bars.index[10 : 17 + at]) for at in range(20)})
    save(tmp_path, {"TWICE": pd.concat([bars, bars[-1:]])})
    (tmp_path / "notes.docx").write_text("")
    left_out, gaps, twice = read_universe(tmp_path, ReadOptions()).warnings
    assert "notes.docx" in left_out
    assert all(part in gaps for part in ("S00.csv has 1 gap", "19 other markets (S01, S02"))
    assert "TWICE.csv: dropped 1 identical" in twice


def test_the_limit_is_met_at_the_first_file(tmp_path, monkeypatch):
    save(tmp_path, dict.fromkeys("ABC", market(42)))
    monkeypatch.setattr(limits, "MAX_MARKET_BARS", 125)
    assert len(load_universe(tmp_path, timeframe="1w")) == 3
    opened, real = [], baskets.open_tables
    monkeypatch.setattr(baskets, "open_tables", lambda *args, **kw: opened.append(args) or real(*args, **kw))
    with pytest.raises(InputError, match=r"3 markets times 42 bars .* limit of 125"):
        load_universe(tmp_path)
    assert len(opened) == 1
    with pytest.raises(InputError, match="limit of 125"):
        load_universe(LONG)


def test_the_demo_basket_is_sound(tmp_path):
    markets, references = demo_basket()
    save(tmp_path, markets | references)
    assert_all_same(load_universe(tmp_path), markets | references)
    assert_same(load_bars(tmp_path / "COLA.csv"), demo_basket()[0]["COLA"])
    assert (markets["LATE"].index[0].year, markets["KILN"].index[-1].year) == (2016, 2020)
    assert np.log(markets["FIZZ"].close / markets["COLA"].close).std() < 0.03
