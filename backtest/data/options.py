"""What the user can say about how a file is to be read."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from re import IGNORECASE, fullmatch
from zoneinfo import ZoneInfo, available_timezones

from backtest.errors import InputError, unknown
from features.durations import parse_duration


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keyword arguments of `load_bars`."""

    timeframe: str | timedelta | None = None
    tz: str | None = None
    columns: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    adjust: bool = False

    def __post_init__(self) -> None:
        for name in ("tz", "columns", "date_format", "decimal", "encoding"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"{name} must be text, not {value!r:.60}.")
        if not isinstance(self.adjust, bool):
            raise InputError(f"adjust must be True or False, not {self.adjust!r:.60}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.timeframe is not None:
            _check_timeframe(self.timeframe)
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.tz is not None and find_zone(self.tz) is None:
            near = str(unknown("time zone", self.tz, _zone_names().values())).partition(" Choose from")[0]
            raise InputError(f"{near} --tz takes a place such as America/New_York, or an offset such as UTC-5.")

    @property
    def zone(self) -> tzinfo | None:
        return None if self.tz is None else find_zone(self.tz)


def find_zone(name: str) -> tzinfo | None:
    """The zone of a place or an offset. UTC+3 and GMT+3 are three hours ahead, as traders mean it."""
    name = name.strip()
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := fullmatch(r"(?:UTC|GMT)? ?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name, IGNORECASE):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    # Abbreviations are left out: EST means New York's summer time as often as not, and CST or IST several places.
    known = _zone_names().get(name.lower())
    return ZoneInfo(known) if known else None


@lru_cache(maxsize=1)
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones()) if "/" in name}


def _check_timeframe(timeframe: object) -> None:
    problem = f"--timeframe takes a duration such as 15m, 4h, 1d or 1w, up to 52w, not {timeframe!r:.60}."
    if not isinstance(timeframe, str | timedelta):
        raise InputError(problem)
    try:
        length = parse_duration(timeframe)
    except (InputError, OverflowError) as error:
        raise InputError(problem) from error
    if length > parse_duration("366d"):
        raise InputError(problem)


def _check_encoding(name: str) -> None:
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError) as error:
        raise InputError(f"--encoding takes a name such as utf-8, utf-16, cp1252 or gbk, not {name!r:.60}.") from error


def _check_date_format(layout: str) -> None:
    """A format that loses part of the date would put every bar in 1900, in January or on the 1st."""
    probe = datetime(2021, 11, 23, 17, 45, tzinfo=UTC)
    problem = f"--date-format {layout!r} is not a format with a year, a month and a day, such as '%d/%m/%Y'."
    try:
        back = datetime.strptime(probe.strftime(layout), layout)
    except Exception as error:  # strptime lets its regular expression's errors through
        raise InputError(problem) from error
    if back.date() != probe.date() or (back.hour, back.minute) not in ((0, 0), (17, 0), (17, 45)):
        raise InputError(f"{problem} Minutes are %M, and hours %H, or %I with %p.")
