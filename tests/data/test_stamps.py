"""Times that mark the end of their bars."""

import pandas as pd
import pytest

from backtest import InputError
from tests.data.samples import HEADER, assert_same, at_times, market, read, text_of, warnings_of

NEW_YORK = "America/New_York"
TRADESTATION = '"Date","Time","Open","High","Low","Close","Up","Down"\n' + "".join(
    f"04/15/2024,{end:%H:%M},{40 + at},{42 + at},{39 + at},{41 + at},7,3\n"
    for at, end in enumerate(pd.date_range("2024-04-15 09:35", periods=12, freq="5min"))
)


def test_ends_are_moved_before_resampling(tmp_path):
    bars = read(tmp_path, TRADESTATION, stamps="end", timeframe="30m").bars
    assert bars.index.strftime("%H:%M").tolist() == ["09:30", "10:00"]
    assert bars.iloc[0, :5].tolist() == [40, 47, 39, 46, 60]


@pytest.mark.parametrize(
    "content",
    [
        TRADESTATION,
        text_of(market(freq="1min"), "{t:%Y%m%d %H%M%S};{o};{h};{l};{c};{v}", header=""),
        text_of(market(freq="1min"), header=HEADER.replace("time", "close_time")),
    ],
    ids=["TradeStation", "NinjaTrader", "close_time"],
)
def test_a_sign_of_ends_is_a_warning_until_either_value_is_given(tmp_path, content):
    plain, start, end = (read(tmp_path, content, stamps=stamps) for stamps in (None, "start", "end"))
    assert "--stamps end" in warnings_of(plain)
    assert warnings_of(start) == warnings_of(end) == ""
    assert_same(start.bars, plain.bars)
    assert_same(end.bars, plain.bars.shift(-1, freq=plain.bars.index[1] - plain.bars.index[0]))


# The zone, the times as written, and the starts in that zone. All are in 2024.
CASES = {
    "after a gap": (
        None,
        "01-02 15:55,01-02 16:00,01-03 09:35,01-03 09:40",
        "01-02 15:50,01-02 15:55,01-03 09:30,01-03 09:35",
    ),
    "a short last bar": (
        None,
        "01-02 13:30,01-02 14:30,01-02 15:30,01-02 16:00",
        "01-02 12:30,01-02 13:30,01-02 14:30,01-02 15:30",
    ),
    "the last millisecond": (None, "01-02 09:59:59.999,01-02 10:59:59.999", "01-02 09:00,01-02 10:00"),
    "the last second": (None, "01-02 09:00:59,01-02 09:01:59", "01-02 09:00,01-02 09:01"),
    "clocks go forward": (NEW_YORK, "03-10 01:00,03-10 03:00,03-10 04:00", "03-10 00:00,03-10 01:00,03-10 03:00"),
    "clocks go back": (NEW_YORK, "11-03 01:00,11-03 01:00,11-03 02:00", "11-03 00:00,11-03 01:00,11-03 01:00"),
    "days that end at the close": (
        NEW_YORK,
        "03-08 20:00,03-11 20:00,03-12 20:00",
        "03-08 00:00,03-11 00:00,03-12 00:00",
    ),
    "days that end at midnight": (None, "01-02 00:00Z,01-03 00:00Z", "01-01 00:00,01-02 00:00"),
    "dates": (NEW_YORK, "03-09,03-10,03-11", "03-09 00:00,03-10 00:00,03-11 00:00"),
    "weeks dated on Sunday": (None, "01-07,01-14,01-21", "01-01 00:00,01-08 00:00,01-15 00:00"),
    "months": (
        None,
        "01-31,02-29,03-31,04-30,05-31,06-30,07-31,08-31",
        ",".join(f"0{month}-01 00:00" for month in range(1, 9)),
    ),
}


@pytest.mark.parametrize(("zone", "ends", "starts"), CASES.values(), ids=CASES)
def test_the_start_of_each_bar(tmp_path, zone, ends, starts):
    bars = read(tmp_path, at_times(*(f"2024-{end}" for end in ends.split(","))), stamps="end", tz=zone).bars
    assert bars.index.is_unique
    assert bars.index.tz_convert(zone or "UTC").strftime("%m-%d %H:%M:%S.%f").tolist() == [
        f"{start}:00.000000" for start in starts.split(",")
    ]


def test_midnights_could_be_dates_or_ends(tmp_path):
    for clock, message in (("", "last day"), ("T00:00Z", "leave it out"), ("T00:00+08:00", "leave it out")):
        assert message in warnings_of(
            read(tmp_path, at_times(f"2024-01-02{clock}", f"2024-01-03{clock}"), stamps="end")
        )


def test_what_cannot_be_moved(tmp_path):
    evenings = at_times("2024-03-08 19:30-05:00", "2024-03-09 18:30-05:00", "2024-03-10 19:30-04:00")
    for content, stamps, message in (
        (at_times("2024-01-02 10:00"), "end", "one bar"),
        (evenings, "end", "two daily bars.*--tz"),
        (TRADESTATION, "close", "'start' or 'end'"),
    ):
        with pytest.raises(InputError, match=message):
            read(tmp_path, content, stamps=stamps)
