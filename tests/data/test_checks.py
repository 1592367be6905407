"""What is repaired and reported, and what is refused."""

import warnings

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, InputError, load_bars
from backtest.data import check_bars
from backtest.errors import DataWarning
from tests.data.samples import HEADER, NAMES, assert_same, lines, market, read, text_of, warnings_of
from tests.support.bars import random_bars

BARS = market(100)
ROWS = lines(BARS)


def with_rows(at, *rows, drop=0):
    """The file with those rows put in, the first of them on line `at`."""
    return "\n".join([HEADER, *ROWS[: at - 2], *rows, *ROWS[at - 2 + drop :]])


def test_rows_that_are_left_out_are_counted(tmp_path):
    extra = ["", ",,,,,", "2024-01-03 12:00,null,null,null,null,null", ROWS[0], HEADER]
    reading = read(tmp_path, "A title\n" + with_rows(5, *extra) + "\nDownloaded on 2024-06-01\n")
    assert_same(reading.bars, BARS)
    counts = {kind: count for kind, count in reading.description["repairs"].items() if count}
    assert counts == {"blank_rows": 2, "text_rows": 3, "rows_without_prices": 1, "duplicates": 1}
    assert "1 row without prices (first at line 8)" in warnings_of(reading)
    assert "1 identical duplicate row (first at line 9)" in warnings_of(reading)


def test_load_bars_warns_at_the_line_that_called_it(tmp_path):
    (tmp_path / "a.csv").write_text(with_rows(3, ROWS[0]))
    with pytest.warns(DataWarning, match="duplicate") as caught:
        load_bars(tmp_path / "a.csv")
    assert [each.filename for each in caught] == [__file__]


REFUSED = {
    "conflict": (with_rows(9, "2024-01-02,1,2,1,1,5"), "line 3: the bar at 2024-01-02 00:00 UTC is also at line 9"),
    "word": (with_rows(9, "2023-01-01,1,2,1,about 1,5"), "line 9: the close is 'about 1'"),
    "word in the first bar": (with_rows(2, "x,1,2,1,1,5"), "line 2: cannot read the time"),
    "missing price": (with_rows(9, "2023-01-01,,2,1,1,5"), "line 9: the open is missing"),
    "infinity": (with_rows(9, "2023-01-01,1,1e999,1,1,5"), "line 9: the high .* not a finite number"),
    "bad volume": (with_rows(9, "2023-01-01,1,2,1,1,many"), "line 9: the volume is 'many'"),
    "negative volume": (with_rows(9, "2023-01-01,1,2,1,1,-5"), "line 9: the volume is -5"),
    "other mark": (with_rows(9, '2023-01-01,"1,5",2,1,1,5'), "line 9: .* decimal mark here is '.'"),
    "long row": (with_rows(9, "2023-01-01,1,500,2,1,1,5"), "line 9: it has 7 values"),
    "cut short": (with_rows(102, "2025-01-01,1500,1510,1490,15"), "line 102: it has 5 values"),
    "open quote": (with_rows(9, '2023-01-01,1,2,1,1,"5'), "line 9: a value does not end"),
    "another header": (with_rows(9, "time,close,high,low,open,volume"), "line 9: cannot read the time"),
    "names for too few": (text_of(BARS, header="time,open,high,low,close"), "5 names in its header, but 6"),
    "mixed up": (text_of(BARS, header="time,open,low,high,close,volume"), "100 of 100 bars .* mixed up.*--columns"),
    "no header, low first": (text_of(BARS, "{s},{l},{h},{o},{c},{v}", header=""), "mixed up.*--columns"),
    "no header, close first": (text_of(BARS, "{s},{c},{h},{l},{o},{v}", header=""), "swapped.*--columns"),
    "no header, a fifth price": (text_of(BARS, "{s},{o},{h},{l},{c},{c},{v}", header=""), "fifth price.*--columns"),
    "unknown names": (text_of(BARS, header="aika,avaus,ylin,alin,viimeinen,vaihto"), "no 'open' .*--columns"),
    "only an adjusted close": (text_of(BARS, header="time,open,high,low,adj close,volume"), "no 'close' column"),
    "two closes": (text_of(BARS, header="time,open,high,low,close,Close"), "two 'close' columns"),
    "bid and ask": (
        text_of(
            BARS,
            "{s}" + ",{o},{h},{l},{c}" * 2,
            header="time" + ",BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose",
        ),
        "prices for bid and ask",
    ),
    "two symbols": (f"{HEADER},symbol\n2024-01-01,1,2,1,1,5,A\n2024-01-01,3,4,3,3,5,B", r"2 symbols \(A, B\)"),
    "closes only": ("Date,Close\n2024-01-01,5\n", "no 'open' or 'high' or 'low' column"),
    "header only": (HEADER, "holds no bars"),
    "empty": ("", "is empty"),
    "web page": ("<!DOCTYPE html><p>404", "web page"),
    "binary": (bytes(range(256)), "not a CSV"),
    "zero bytes between cells": (" " * 5_000 + "\n" + text_of(BARS).replace(",", "\0"), "bars.csv"),
    "cut archive": (b"\x1f\x8b\x08\x00", "damaged"),
    "broken JSON": ('[\n{"open": 1,}]', "line 2, column"),
    "JSON key twice": ('{"2024-01-01": {"open": 1}, "2024-01-01": {"open": 2}}', "two different values"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", "time,_,close,high,low,open,volume"),
        ("", "close=3,high=4,low=5,open=6,volume=7"),
        ("a,b,cc,dd,e,f,g", "timestamp,_,close,high,low,open,volume"),
        ("When,close,Fin,High,Low,Open,Qty", "close=Fin, volume=qty, time=When"),
    ],
)
def test_columns_settles_which_is_which(tmp_path, header, columns):
    assert_same(read(tmp_path, text_of(BARS, "{s},7,{c},{h},{l},{o},{v}", header=header), columns=columns).bars, BARS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "clsoe=Last"}, "Unknown column 'Last'"),
        ({"columns": "clsoe=close"}, "Did you mean 'close'"),
        ({"columns": "time,open,open"}, "twice"),
        ({"columns": "time,open,high,low,close,volume,_"}, "lists 7 columns"),
        ({"columns": ["time"]}, "must be text"),
        ({"decimal": ";"}, "--decimal takes"),
        ({"adjust": True}, "needs an adjusted close"),
        ({"timeframe": "1M"}, "--timeframe takes"),
        ({"timeframe": "1h"}, "multiple of 1d"),
        ({"timeframe": "36h"}, "multiple of 1d"),
        ({"timeframe": "52w"}, "does not reach the end"),
    ],
)
def test_a_bad_option(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text_of(BARS), **options)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.234,5", 1234.5),
        ("1\u202f234,5 €", 1234.5),
        ("1'234.5", 1234.5),
        ("1,23,456.5", 123456.5),
        ("1,234,567", 1234567),
        ("R$ 0,125", 0.125),
        ("-$1.5", -1.5),
        ("\u22121.5", -1.5),
        ("151.234", 151.234),
        ("1.1M", 1100000),
        ("8,2 Mrd", 8.2e9),
        ("1,5E-05", 0.000015),
    ],
)
def test_a_number(tmp_path, text, value):
    content = HEADER.replace(",", ";") + "\n2024-01-01" + f";{text}" * 4 + ";5000"
    assert read(tmp_path, content).bars["close"].tolist() == [value]


@pytest.mark.parametrize(
    ("header", "row", "mark"),
    [
        ("time;open;high;low;close", "85,865;85,865;85,865;85,865", ","),
        ("Datum;Erster;Hoch;Tief;Schluss", "85.865;85.865;85.865;85.865", "."),
        ("time;open;high;low;close", "998;85.865;998;85.865", "."),
    ],
)
def test_a_mark_that_nothing_settles(tmp_path, header, row, mark):
    content = f"{header}\n2024-01-01;{row}"
    with pytest.raises(InputError, match=r"line 2: .*--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal="," if mark == "." else ".").bars["close"].tolist() == [85865]


def test_a_few_bars_are_widened(tmp_path):
    bars, expected = BARS.copy(), BARS.copy()
    bars.iloc[:5, 1] = bars["open"][:5] - 1
    expected.iloc[:5, 1] = bars.iloc[:5, :4].max(axis=1)
    expected.iloc[:5, 2] = bars.iloc[:5, :4].min(axis=1)
    reading = read(tmp_path, text_of(bars))
    assert_same(reading.bars, expected)
    assert "5 of 100 bars" in warnings_of(reading)
    bars.iloc[5, 1] = 1
    with pytest.raises(InputError, match="6 of 100 bars"):
        read(tmp_path, text_of(bars))


def test_gaps_are_reported_and_not_filled(tmp_path):
    weekdays = BARS[BARS.index.day_of_week < 5]
    reading = read(tmp_path, text_of(weekdays))
    assert (reading.description["gaps"]["count"], warnings_of(reading)) == (14, "")
    holed = weekdays.drop(weekdays.index[20:30])
    reading = read(tmp_path, text_of(holed))
    assert_same(reading.bars, holed)
    longest = {"from": "2024-01-26T00:00:00Z", "to": "2024-02-12T00:00:00Z", "missing_bars": 16}
    assert reading.description["gaps"]["longest"][0] == longest
    assert "1 gap besides 11 that recur" in warnings_of(reading)


@pytest.mark.parametrize("volume", ["0", "", "null"])
def test_no_volume_is_fine_until_a_strategy_needs_it(tmp_path, volume):
    reading = read(tmp_path, text_of(BARS, "{t},{o},{h},{l},{c}," + volume))
    assert_same(reading.bars, BARS.drop(columns="volume"))
    assert "all zero or blank" in reading.description["notes"][0]
    for bars in (reading.bars, BARS.assign(volume=0.0), BARS.assign(volume=np.nan)):
        with pytest.raises(InputError, match="no 'volume' column"):
            Backtest("seller_exhaustion", bars).run()


def test_a_split_is_warned_of_and_adjust_removes_it(tmp_path):
    raw = BARS.assign(adjusted=BARS["close"])
    raw.iloc[:50, :4] *= 4
    text = raw.rename(columns={"adjusted": "Adj Close"}).to_csv()
    assert "unadjusted split" in warnings_of(read(tmp_path, text))
    reading = read(tmp_path, text, adjust=True)
    pd.testing.assert_frame_equal(reading.bars, BARS, rtol=1e-15, check_freq=False)
    assert (reading.description["repairs"]["adjusted"], warnings_of(reading)) == (50, "")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (with_rows(9, "2024-01-08,0,0,0,0,5", drop=1), "1 bar with a price of zero"),
        (with_rows(9, ROWS[7].rpartition(",")[0] + ",", drop=1), "1 bar without a volume"),
        (with_rows(9, ROWS[8], ROWS[7], drop=2), "out of order (first at line 10)"),
        (with_rows(10, ROWS[7].replace("00:00:00", "01:00:00")), "mix timeframes"),
        (text_of(market(start="2150-01-01")), "in the future"),
        (text_of(BARS, header="time,close,high,low,open,volume"), "open and close look swapped"),
    ],
    ids=lambda each: each[-20:],
)
def test_a_doubt_is_a_warning(tmp_path, text, warning):
    assert warning in warnings_of(read(tmp_path, text))


@pytest.mark.parametrize(("timeframe", "rule"), [("1h", "1h"), ("4h", "4h"), ("1d", "1D"), ("1w", "W-MON")])
def test_resampling_agrees_with_pandas(tmp_path, timeframe, rule):
    bars = market(1_500, "15min", "2024-01-03 00:15")
    bars = bars.drop(bars.index[200:400])
    how = dict(zip(NAMES, ("first", "max", "min", "last", "sum"), strict=True))
    expected = bars.resample(rule, closed="left", label="left").agg(how).dropna()
    reading = read(tmp_path, text_of(bars), timeframe=timeframe)
    assert_same(reading.bars, expected[:-1])
    assert (reading.description["repairs"]["unfinished"], reading.description["source_timeframe"]) == (1, "15m")


def test_a_finished_last_bar_is_kept_and_days_follow_the_zone():
    bars = market(24 + 23 + 24, "1h", "2024-03-09 05:00")
    days = load_bars(bars.tz_convert("America/New_York").tz_localize(None), tz="America/New_York", timeframe="1d")
    assert days.index.strftime("%d %H").tolist() == ["09 05", "10 05", "11 04"]
    assert days["close"].tolist() == bars["close"].iloc[[23, 46, 70]].tolist()
    assert_same(load_bars(bars, timeframe="1h"), bars)


def by_ticker(bars, *tickers):
    return pd.concat(dict.fromkeys(tickers, bars.rename(columns=str.title)), axis=1, names=["Ticker", "Price"])


FRAMES = {
    "as loaded": BARS,
    "two levels": by_ticker(BARS, "C").swaplevel(axis=1),
    "two levels, ticker first": by_ticker(BARS, "BTC-USD"),
    "a ticker that is a price's name": by_ticker(BARS, "LOW").swaplevel(axis=1),
    "text": BARS.map("${:,.2f}".format).set_axis(BARS.index.strftime("%d/%m/%Y").rename(None)),
    "objects": BARS.astype(object).set_axis(pd.Index(BARS.index.date)),
    "nullable": BARS.convert_dtypes(),
    "periods": BARS.tz_localize(None).to_period("D"),
    "symbol and time": pd.concat({"ABC": BARS}, names=["symbol"]),
    "unnamed": pd.DataFrame([[time.value // 10**6, *bar] for time, *bar in BARS.itertuples()]),
    "other columns": BARS[::-1].assign(note=[["x"]] * len(BARS), hour=3, c=1j),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_dataframe_gets_the_same_tolerance(frame):
    before = frame.copy()
    with warnings.catch_warnings(action="error"):
        checked = check_bars(frame)
    assert_same(checked, BARS.assign(hour=3.0) if "hour" in frame else BARS)
    checked.iloc[:, :] = 0.0
    assert_same(frame, before)


def test_a_dataframe_of_two_tickers_is_refused():
    with pytest.raises(InputError, match=r"2 symbols \(AAA, BBB\).*--symbol"):
        check_bars(by_ticker(BARS, "AAA", "BBB"))


@pytest.mark.parametrize("seed", range(5))
def test_a_wild_dataframe_gets_one_counted_warning(seed):
    frame = random_bars(seed, 1_000).drop(columns="volume")
    frame[:] = 0.5 + np.cumsum(np.random.RandomState(seed).normal(0, 0.1, frame.shape), axis=0)
    frame, before = frame.drop(frame.index[10:90]), frame.drop(frame.index[10:90])
    count = ((frame["high"] < frame.max(axis=1)) | (frame["low"] > frame.min(axis=1))).sum()
    with pytest.warns(DataWarning, match=f"{count} of 920 bars") as caught:
        checked = check_bars(frame)
    assert len(caught) == 1
    assert checked["high"].tolist() == frame.max(axis=1).tolist()
    assert checked["low"].tolist() == frame.min(axis=1).tolist()
    assert_same(frame, before)


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_an_index_of_any_unit_gives_the_same_bars_and_never_wraps_around(unit):
    assert_same(check_bars(BARS.set_axis(BARS.index.as_unit(unit).tz_convert("Asia/Tokyo"))), BARS)
    too_late = pd.date_range("2600-01-01", periods=len(BARS), unit=unit)  # as nanoseconds, these would be in 2015
    with pytest.raises(InputError, match="between 1700 and 2200"):
        check_bars(BARS.set_axis(too_late))
