"""Files whose plain reading is wrong, beside their near neighbours that must load as they are and quietly."""

import io
import json
import re

import pandas as pd
import pytest

from backtest import InputError, load_bars
from backtest.data import check_bars
from backtest.errors import DataWarning
from tests.data.samples import HEADER, NAMES, assert_same, market, read, text_of, warnings_of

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


@pytest.mark.parametrize("rival", ["taker_buy_volume", "Maker Volume", "size"])
def test_half_the_volume_at_a_price_of_two(tmp_path, rival):
    bars = BARS.assign(open=2.0, high=2.1, low=1.9, close=2.05)
    table = bars.assign(**{rival: bars["volume"] / 2})
    if rival == "size":  # its name does not give it away, but the true turnover does
        table["quote_volume"] = bars["volume"] * 2
    reading = read(tmp_path, table.to_csv())
    assert (reading.bars["volume"].tolist(), warnings_of(reading)) == (bars["volume"].tolist(), "")


def test_files_of_a_set_that_disagree_on_the_volume(tmp_path):
    bars = pd.concat([BARS] * 20).set_axis(pd.date_range("2020-01-01", periods=20 * len(BARS), tz="UTC", name="time"))
    bars.iloc[:300, 4] = 0
    table = with_turnover(bars, "amount", "vol")
    table[:310].to_csv(tmp_path / "a.csv")
    table[310:].to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv.*a\.csv.*--columns volume="):
        load_bars(tmp_path)
    assert load_bars(tmp_path, columns="volume=amount")["volume"].tolist() == bars["volume"].tolist()
    table[:300].to_csv(tmp_path / "a.csv")  # without a single trade, its choice does not matter
    table[300:].to_csv(tmp_path / "b.csv")
    with pytest.warns(DataWarning, match="'amount' is read as the volume"):
        assert load_bars(tmp_path)["volume"].tolist() == bars["volume"].tolist()


def test_a_turnover_in_a_frame():
    with pytest.warns(DataWarning, match="'amount' is read as the volume"):
        assert_same(check_bars(with_turnover(BARS, "amount", "vol"))[NAMES], BARS)
    for name in ("volume", "Volume"):
        own = with_turnover(BARS, "amount", name)
        assert check_bars(own)["volume"].tolist() == own[name].tolist()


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


YEN = market(price=72, digits=3).assign(volume=987.0)
ISO, DOTTED = "{t:%Y-%m-%d}", "{t:%d.%m.%Y}"


def three_digits(separator, date, volume="987", further=None):
    """Prices that are all like 72.264."""
    cells = [date, "{o:.3f}", "{h:.3f}", "{l:.3f}", "{c:.3f}", volume, *filter(None, [further])]
    header = HEADER + ",Change %" * bool(further)
    return text_of(YEN, separator.join(cells), header=header.replace(",", separator))


@pytest.mark.parametrize(
    "content",
    [
        three_digits(",", ISO),
        three_digits("\t", "{t:%Y.%m.%d}"),
        three_digits(",", "{t:%d/%m/%Y}"),
        three_digits(";", ISO, "12345"),
        three_digits(",", DOTTED, "12345"),
        three_digits(";", DOTTED, "12.5"),
        three_digits(";", DOTTED, further="1.25%"),
        YEN.to_csv(sep=";", date_format="%d.%m.%Y"),
    ],
    ids=range(8),
)
def test_three_decimals_load_quietly(tmp_path, content):
    reading = read(tmp_path, content)
    assert_same(reading.bars[NAMES[:4]], YEN[NAMES[:4]])
    assert warnings_of(reading) == ""


@pytest.mark.parametrize(
    ("content", "sign"),
    [
        (three_digits(";", ISO), "semicolons"),
        (three_digits(",", DOTTED), "dates"),
        (three_digits(",", ISO, "12.345"), "volumes"),
        (three_digits(";", DOTTED, "12345"), "semicolons and dates"),
    ],
    ids=range(4),
)
def test_points_that_may_mark_thousands(tmp_path, content, sign):
    reading = read(tmp_path, content)
    assert_same(reading.bars[NAMES[:4]], YEN[NAMES[:4]])
    assert sign in warnings_of(reading)
    for mark, scale in ((".", 1), (",", 1000)):
        assert f"--decimal '{mark}'" in warnings_of(reading)
        settled = read(tmp_path, content, decimal=mark)
        assert_same(settled.bars[NAMES[:4]], (YEN[NAMES[:4]] * scale).round(3))
        assert warnings_of(settled) == ""


@pytest.mark.parametrize("further", ["-1,25%", "1.234.567"])
def test_points_beside_a_column_with_decimal_commas(tmp_path, further):
    with pytest.raises(InputError, match=r"'Change %' .*--decimal"):
        read(tmp_path, three_digits("\t", ISO, further=further))


def test_one_file_of_a_set_shows_that_points_mark_thousands(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(three_digits(";", ISO, "12.345").split("\n")[:21]))
    header, *rows = three_digits(";", ISO, "1.234.567").split("\n")
    (tmp_path / "b.csv").write_text("\n".join([header, *rows[20:]]))
    assert_same(load_bars(tmp_path)[NAMES[:4]], (YEN[NAMES[:4]] * 1000).round())


def test_a_clock_does_not_outweigh_a_decimal_comma(tmp_path):
    with pytest.raises(InputError, match="'change' is written for a decimal comma"):
        read(tmp_path, "time;open;high;low;close;change;updated\n15.01.2024;72.264;72.900;72.100;72.500;1,25%;17.30\n")


def test_a_blank_volume_does_not_hide_the_doubt(tmp_path):
    assert "since its volumes" in warnings_of(read(tmp_path, three_digits(",", ISO, "12.345").replace("12.345", "", 1)))


@pytest.mark.parametrize("first", ["2024-01-15", "11/01/2024"], ids=["its date is plain", "its date is not"])
@pytest.mark.parametrize(("later", "expected"), [("151,427", 151.267), ("151.427,5", 151_267)])
def test_the_other_files_prices_tell_thousands_from_decimals(tmp_path, first, later, expected):
    (tmp_path / "a.csv").write_text(f"{HEADER}\n{first},151.267,151.375,151.131,151.327,12345\n")
    (tmp_path / "b.csv").write_text(f"{HEADER.replace(',', ';')}\n16/01/2024;{f'{later};' * 4}0,5\n")
    assert load_bars(tmp_path)["open"].iloc[0] == expected


def test_a_point_that_is_only_assumed_settles_no_other_file(tmp_path):
    prices = "72.264\t72.900\t72.100\t72.500"
    (tmp_path / "a.csv").write_text(f"time\topen\thigh\tlow\tclose\tchange\n2024-01-15\t{prices}\t1,25%\n")
    (tmp_path / "b.csv").write_text(f"time\topen\thigh\tlow\tclose\n2024-01-16\t{prices}\n")
    with pytest.raises(InputError, match=r"a\.csv.*--decimal"):
        load_bars(tmp_path)


MINUTES = market(freq="1min", start="2024-01-02 09:31")
COMPACT = "{t:%Y%m%d %H%M%S};{o};{h};{l};{c};"


@pytest.mark.parametrize("row", [COMPACT + "{v}", COMPACT + "0", COMPACT.replace(";", ",") + "{v}"])
@pytest.mark.parametrize("options", [{}, {"tz": "UTC", "columns": HEADER}])
def test_a_layout_that_stamps_the_end_of_a_bar(tmp_path, row, options):
    (tmp_path / "ES.txt").write_text(text_of(MINUTES, row, header=""))
    with pytest.warns(DataWarning, match="end of each bar.*read as its start.*hour.*--timeframe.*other markets"):
        bars = load_bars(tmp_path / "ES.txt", **options)
    assert bars.index[0] == pd.Timestamp("2024-01-02 09:31Z")


@pytest.mark.parametrize(
    "content",
    [
        text_of(MINUTES, "{t:%Y%m%d %H%M%S};{o:.6f};{h:.6f};{l:.6f};{c:.6f};0", header=""),
        text_of(MINUTES, COMPACT + "{v}", header=HEADER.replace(",", ";")),
        text_of(MINUTES, "{t:%Y-%m-%d %H:%M};{o};{h};{l};{c};{v}", header=""),
        text_of(BARS, "{t:%Y%m%d};{o};{h};{l};{c};{v}", header=""),
        text_of(BARS, COMPACT + "{v}", header=""),
    ],
    ids=["six decimals and no volume", "a header", "other times", "days", "midnights"],
)
def test_layouts_near_it_load_quietly(tmp_path, content):
    assert warnings_of(read(tmp_path, content)) == ""


@pytest.mark.parametrize("rounded", [slice(0, 30), slice(397, None)], ids=["the first", "the last three"])
@pytest.mark.parametrize("unit", ["s", "ms"])
def test_times_since_1970_of_which_some_are_rounded(tmp_path, rounded, unit):
    bars = market(400)
    unix = pd.Series(bars.index.as_unit(unit).astype("int64"), bars.index, object)
    unix.iloc[rounded] = [f"{each:.5E}" for each in unix.iloc[rounded]]
    table = bars.assign(unix=unix).rename_axis("date")
    reading = read(tmp_path, table.to_csv())
    assert_same(reading.bars, bars)
    assert warnings_of(reading) == ""
    with pytest.raises(InputError, match="rounded to a few digits"):
        read(tmp_path, table.to_csv(index=False))


HOURS = market(400, "1h", "2024-03-01")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("late", "rows"), [("3h", 7), ("2D", 400)])
def test_two_times_that_disagree(tmp_path, as_text, late, rows):
    wrong = HOURS.index[:-rows].append(HOURS.index[-rows:] + pd.Timedelta(late))
    table = HOURS.assign(date=HOURS.index).set_axis(wrong if as_text else wrong.astype("int64") // 10**9)
    assert f"'timestamp' and 'date' disagree on {rows} bars" in warnings_of(read(tmp_path, table.to_csv()))
    settled = read(tmp_path, table.to_csv(), columns="time=date")
    assert_same(settled.bars, HOURS)
    assert warnings_of(settled) == ""


@pytest.mark.parametrize("zone", ["America/New_York", "Pacific/Auckland"])
@pytest.mark.parametrize("layout", ["%F %T", "%F"])
@pytest.mark.parametrize("bars", [HOURS, market(400)], ids=["hours", "days"])
def test_a_local_time_beside_utc_agrees(tmp_path, zone, layout, bars):
    bars = bars if bars is HOURS else bars.tz_localize(None).tz_localize(zone).tz_convert("UTC")
    table = bars.assign(date=bars.index.tz_convert(zone).strftime(layout))
    reading = read(tmp_path, table.set_axis(bars.index.astype("int64")).to_csv())
    assert_same(reading.bars, bars)
    assert warnings_of(reading) == ""


@pytest.mark.parametrize("rows", [slice(0, 150), slice(0, 350), slice(395, None)])
@pytest.mark.parametrize("names", [["Volume ABC", "Volume USDT"], ["vol", "amount"]])
@pytest.mark.parametrize("price", [1500, 0.003])
def test_volumes_that_change_places(tmp_path, rows, names, price):
    bars = market(400, price=price, digits=6)
    table = with_turnover(bars, *names)
    table.loc[table.index[rows], names] = table[names[::-1]].to_numpy()[rows]
    reading = read(tmp_path, table.to_csv())
    assert_same(reading.bars, bars)
    assert "change places" in warnings_of(reading)
    assert read(tmp_path, table.to_csv(), columns=f"volume={names[0]}").bars["volume"].equals(table[names[0]])


def test_an_adjusted_close_that_matters(tmp_path):
    text = "Date,Open,High,Low,Close,Adj Close\n2024-01-03,90,90,90,90,90\n2024-01-02,100,100,100,100,{}\n"
    assert re.search(r"-10\.0%.*\+20\.0%.*--adjust", warnings_of(read(tmp_path, text.format(75))))
    assert warnings_of(read(tmp_path, text.format(75), adjust=True)) == ""
    for harmless in (99.5, "null", "-inf", "x"):
        assert warnings_of(read(tmp_path, text.format(harmless))) == ""
    with pytest.warns(DataWarning, match="adjust=True"):
        check_bars(pd.read_csv(io.StringIO(text.format(75))))


@pytest.mark.parametrize("name", ["No.of Shares", "TOTTRDQTY"])
def test_shares_as_the_volume(tmp_path, name):
    assert_same(read(tmp_path, text_of(BARS, header=HEADER.replace("volume", name))).bars, BARS)


def test_times_named_ticks(tmp_path):
    columns = BARS.to_dict("list") | {"status": "ok", "ticks": BARS.index.as_unit("ms").astype("int64").tolist()}
    assert_same(read(tmp_path, json.dumps({"result": columns})).bars, BARS)


@pytest.mark.parametrize(
    ("header", "row", "kind"),
    [
        ("timestamp,bid,ask", "{t:%F %T}.250000+00:00,{l},{h}", "quotes"),
        ("time,side,price,amount", "{us},buy,{c},{v}", "single trades"),
        (HEADER, "2024-01-02 10:00:00.250,{c},{c},{c},{c},{v}", "ticks"),
    ],
)
def test_ticks_are_no_bars(tmp_path, header, row, kind):
    with pytest.raises(InputError, match=f"{kind}, not bars"):
        read(tmp_path, text_of(BARS, row, header=header))
