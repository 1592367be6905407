"""What the user can say about how a file is to be read."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from backtest.data.zones import find_zone, zone_names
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
    stamps: str | None = None
    symbol: str | None = None

    def __post_init__(self) -> None:
        for name in ("tz", "columns", "date_format", "decimal", "encoding", "stamps", "symbol"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"{name} must be text, not {value!r:.60}.")
        if not isinstance(self.adjust, bool):
            raise InputError(f"adjust must be True or False, not {self.adjust!r:.60}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.stamps not in (None, "start", "end"):
            raise InputError(f"--stamps takes 'start' or 'end', not {self.stamps!r:.60}.")
        if self.symbol is not None and not self.symbol.strip():
            raise InputError("--symbol takes the name of a market, such as AAPL.")
        if self.timeframe is not None:
            _check_timeframe(self.timeframe)
        if self.date_format is not None:
            _check_date_format(self.date_format)
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.tz is not None and find_zone(self.tz) is None:
            near = str(unknown("time zone", self.tz, zone_names().values())).partition(" Choose from")[0]
            raise InputError(f"{near} --tz takes a place such as America/New_York, or an offset such as UTC-5.")

    @property
    def zone(self) -> tzinfo | None:
        return None if self.tz is None else find_zone(self.tz)


def _check_timeframe(timeframe: object) -> None:
    problem = f"--timeframe takes a duration such as 15m, 4h, 1d, 1w or 1mo, up to 1y, not {timeframe!r:.60}."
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
