import pandas as pd
import pytest

from backtest import InputError
from tests.data.samples import assert_same, at_times, market, read, text_of, warnings_of

REST = ",{o},{h},{l},{c},{v}"


def utc(*times):
    return [pd.Timestamp(time, tz="UTC") for time in times]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (
            ["1735689600", "1735693200000", "1735696800000000", "1735700400000000001"],
            ["2025-01-01", "2025-01-01 01:00", "2025-01-01 02:00", "2025-01-01 03:00:00.000000001"],
        ),
        (["1735689600.5", "1735689601.0"], ["2025-01-01 00:00:00.5", "2025-01-01 00:00:01"]),
        (
            ["-86400000", "2678400000", "31536000000", "63072000000", "94694400000", "126230400000"],
            ["1969-12-31", "1970-02-01", "1971-01-01", "1972-01-01", "1973-01-01", "1974-01-01"],
        ),
        (["202401310930", "202401310931"], ["2024-01-31 09:30", "2024-01-31 09:31"]),
        (["2024013109", "2024013110"], ["2024-01-31 09:00", "2024-01-31 10:00"]),
        (["1/2/2024 12:05 AM", "1/13/2024 12:05 PM"], ["2024-01-02 00:05", "2024-01-13 12:05"]),
        (["1/2/2024", "13/2/2024 9:30"], ["2024-02-01", "2024-02-13 09:30"]),
        (["12/01/24", "13/01/24"], ["2024-01-12", "2024-01-13"]),
        (["24/01/12", "24/01/13"], ["2024-01-12", "2024-01-13"]),
        (["01/30/62", "01/31/62"], ["1962-01-30", "1962-01-31"]),
        (["2024年1月2日", "2024年1月3日"], ["2024-01-02", "2024-01-03"]),
        (["3. März 2024", "4. Okt. 2024"], ["2024-03-03", "2024-10-04"]),
        (["Mon Jan 01 2024 10:00:00 GMT+0100 (CET)"], ["2024-01-01 09:00"]),
        (["20240102 09:30:00 US/Eastern", "20240702 09:30:00 US/Eastern"], ["2024-01-02 14:30", "2024-07-02 13:30"]),
        (["2024-01-31 23:00", "2024-01-31 24:00"], ["2024-01-31 23:00", "2024-02-01"]),
        (["2024-11-03 01:30-04:00", "2024-11-03 01:30-05:00"], ["2024-11-03 05:30", "2024-11-03 06:30"]),
    ],
)
def test_times_as_they_are_written(tmp_path, written, meant):
    assert list(read(tmp_path, at_times(*written)).bars.index) == utc(*meant)


def test_spreadsheet_days_are_read_with_a_warning(tmp_path):
    reading = read(tmp_path, at_times("45292.39583333", "45293"))
    assert list(reading.bars.index) == utc("2024-01-01 09:30", "2024-01-02")
    assert "spreadsheet's days" in warnings_of(reading)


def test_day_or_month_first_is_decided_by_the_last_row_too(tmp_path):
    bars = market(12 * 48 + 1, "30min", "2024-03-01")
    for layout in ("%d/%m/%Y", "%m/%d/%Y"):
        assert_same(read(tmp_path, text_of(bars, f"{{t:{layout} %H:%M}}{REST}")).bars, bars)
        text = text_of(bars[:-1], f"{{t:{layout} %H:%M}}{REST}")
        with pytest.raises(InputError, match=r"line 2: .* ambiguous.*--date-format '%d/%m/%Y' .* '%m/%d/%Y'"):
            read(tmp_path, text)
        for given in (layout, f"{layout} %H:%M"):
            assert_same(read(tmp_path, text, date_format=given).bars, bars[:-1])


@pytest.mark.parametrize(
    ("written", "options", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "line 4: .* written day first"),
        (["2024-02-28", "2024-02-30"], {}, "line 3: cannot read the time '2024-02-30'"),
        (["2024-01-01 10:00", "2024-01-01 25:00"], {}, "line 3: cannot read"),
        (["2024-01-01", "", "2024-01-03"], {}, "line 3: the time is missing"),
        (["2024-01-01", ""], {}, "line 3: the time is missing"),
        (["2024-01-01", "soon", "2024-01-03"], {}, "line 3: cannot read the time 'soon'"),
        (["1735689600", "0"], {}, "line 3: cannot read the time '0'"),
        (["1", "2"], {}, "line 2: cannot read the time '1'.*--columns"),
        (["0024-01-01"], {}, "between 1700 and 2200"),
        (["1.61093E+12", "1.61084E+12"], {}, "rounded to a few digits"),
        (["2024-01-01T00:00Z", "2024-01-01T01:00"], {}, "line 3: this time has no zone.*--tz"),
        (["2024-01-01 10:00 EST"], {}, "'EST' .* not one certain time zone.*--tz"),
        (["2024-01-01 10:00 EST"], {"tz": "Europe/Paris"}, "not a zone of --tz"),
        (["2024-03-10 01:30", "2024-03-10 02:30"], {"tz": "America/New_York"}, "line 3: there was no .* clocks"),
        (["2024-01-01"], {"tz": "America/New_Yrok"}, "Did you mean 'America/New_York'"),
        (["2024-01-01"], {"tz": "EST"}, "Unknown time zone"),
        (["2024-01-01"], {"date_format": "%d/%m/%Y"}, "line 2: .* as '%d/%m/%Y'"),
        (["01/02/2024"], {"date_format": "%d/%M/%Y"}, "Minutes are %M"),
        (["01/02/2024"], {"date_format": "DD/MM/YYYY"}, "a year, a month and a day"),
    ],
)
def test_times_that_are_refused(tmp_path, written, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, at_times(*written), **options)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Athens", "Australia/Lord_Howe"])
@pytest.mark.parametrize("direction", [1, -1])
def test_local_times_across_both_changes_of_the_clocks(tmp_path, zone, direction):
    days = ["03-09", "03-30", "04-05", "10-04", "10-26", "11-02"]
    bars = pd.concat([market(96, "30min", f"2024-{day}") for day in days])
    text = text_of(bars.tz_convert(zone)[::direction], "{t:%d.%m.%Y %H:%M}" + REST)
    assert_same(read(tmp_path, text, tz=zone).bars, bars)
    with pytest.raises(InputError, match="--tz"):
        read(tmp_path, text)


def test_an_hour_that_came_twice_but_is_listed_once(tmp_path):
    reading = read(tmp_path, at_times("2024-11-03 00:00", "2024-11-03 01:00"), tz="America/New_York")
    assert list(reading.bars.index) == utc("2024-11-03 04:00", "2024-11-03 05:00")
    assert "came twice" in warnings_of(reading)


def test_where_the_zone_comes_from(tmp_path):
    def first(label, time="2024-07-01 12:00", **options):
        reading = read(tmp_path, at_times(time, header=f"{label},open,high,low,close,volume"), **options)
        return reading.bars.index[0].hour, reading.description["zone"], warnings_of(reading)

    assert first("Date/Time") == (12, "UTC (assumed)", "")
    assert first("Time", tz="UTC-5") == (17, "UTC-5 (--tz)", "")
    assert first("Time (UTC+2)") == (10, "UTC+2 (from the column's name)", "")
    assert first("Time (America/New_York)")[0] == 16
    assert first("Time", "2024-07-01 12:00 EDT", tz="America/New_York")[0] == 16
    hour, _, warning = first("Time", "2024-07-01 12:00Z", tz="Asia/Tokyo")
    assert hour == 12
    assert "--tz did not move them" in warning
    for label in ("Time (EET)", "Local time"):
        with pytest.raises(InputError, match="--tz"):
            first(label)


@pytest.mark.parametrize(
    "layout",
    [
        "%Y%m%d-%H:%M:%S",
        "%d.%m.%Y - %H:%M Uhr",
        "%d.%m.%Y %H.%M.%S",
        "%Y-%m-%d %I-%p",
        "%Y%m%d%H%M%S000",
        "%Y-%m-%dT%H:%MZ[UTC]",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
    ],
)
def test_rarer_ways_to_write_a_time(tmp_path, layout):
    bars = market(freq="13h")
    assert_same(read(tmp_path, text_of(bars, f"{{t:{layout}}}{REST}")).bars, bars)


def test_a_zone_in_a_lower_case_name_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="'time_est' is not in one certain time zone"):
        read(tmp_path, at_times("2024-01-02 09:30", header="time_est,open,high,low,close,volume"))


def test_a_zone_in_brackets_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="'EST' after the time"):
        read(tmp_path, at_times("2024-01-02 09:30 (EST)"))
    assert read(tmp_path, at_times("2024-01-02 09:30[Asia/Tokyo]")).bars.index[0].hour == 0


@pytest.mark.parametrize("layout", ["%d/%m/%y", "%y/%m/%d", "%d-%b-%y"])
def test_two_digit_years_over_a_decade(tmp_path, layout):
    bars = market(520, freq="7D", start="2014-01-06")
    assert_same(read(tmp_path, text_of(bars, f"{{t:{layout}}}{REST}")).bars, bars)
