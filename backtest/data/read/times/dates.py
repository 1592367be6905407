"""Reads the text of dates and of times of day. A column has few different ones, so each is read once."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple

from backtest.data.read.names import words
from backtest.errors import InputError

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
_ORDERS = {YEAR_FIRST: (0, 1, 2), DAY_FIRST: (2, 1, 0), MONTH_FIRST: (2, 0, 1)}  # where year, month and day stand
_MONTH_NAMES = (
    "jan ene gen sty",
    "feb fev",
    "mar mrz mrt maa",
    "apr abr avr",
    "may mai mag mei maj",
    "jun juin giu",
    "jul juil lug",
    "aug ago aou",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:(\d{1,2}):(\d\d)(?::(\d\d))?|(\d\d)(\d\d)(\d\d)?)(?:[.,](\d{1,9}))?\s*(?:([ap])\.?m\.?|Uhr)?\s*(.*)",
    re.IGNORECASE | re.ASCII,
)
_ZONE_AND_ITS_NAME = re.compile(r"(.+?)(?:\s*\(.*\)|\[.*\]|(?<=\d{4}) [A-Z]{3,5})")  # GMT+0100 (CET), Z[UTC]
_EASTERN_WEEKDAY = re.compile(r"(?:,|\s*[(\uff08])(?:周|星期)?[一二三四五六日月火水木金土월화수목금토일][)\uff09]?$")
BEFORE_CLOCK = r"(?:[\sT,_]+|\s+-\s+)"  # for both Python's engine and Arrow's
_ODD_CLOCK = r"\d\d?\.\d\d(?:\.\d\d)?|\d\d?[- ]?[AaPp][Mm]"  # 09.30.00 and 08-PM
_DATE_END = re.compile(rf"{BEFORE_CLOCK}\d{{1,2}}:\d\d|(?<=\d{{8}})[\sT_-]|(?<=\d\d) (?:{_ODD_CLOCK})$")
_EPOCH = date(1970, 1, 1)


class Clock(NamedTuple):
    nanoseconds: int
    zone: str  # as written, or empty


class _Fields(NamedTuple):
    digits: tuple[str, str, str]
    orders: tuple[str, ...]  # those that its shape allows


def looks_like_date(text: str) -> bool:
    """Whether the text begins with a date, with or without a time after it."""
    return len(text) < 80 and _fields(_DATE_END.split(text.strip())[0]) is not None


def parse_clock(text: str) -> Clock | None:
    """None if it is no time of day. No text at all is midnight."""
    if not text:
        return Clock(0, "")
    if ":" not in text and re.fullmatch(_ODD_CLOCK, text, re.ASCII):
        text = text.replace(".", ":") if "." in text else f"{text[:-2].rstrip('- ')}:00{text[-2:]}"
    match = _CLOCK.fullmatch(text) if len(text) < 80 else None
    if not match:
        return None
    hour, minute, second = (int(match[at] or match[at + 3] or 0) for at in (1, 2, 3))
    if match[8]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (match[8].lower() == "p")
    seconds = 3600 * hour + 60 * minute + second
    if minute > 59 or second > 59 or seconds > 86_400 or (match[7] and not (match[3] or match[6])):
        return None
    zone = named[1] if (named := _ZONE_AND_ITS_NAME.fullmatch(match[9])) else match[9].strip("()[]")
    return Clock(seconds * 10**9 + int((match[7] or "").ljust(9, "0")), zone)


def parse_dates(texts: Sequence[str], fail: Callable[[int, str], InputError]) -> dict[str, list[int]]:
    """Days since 1970, under each order of day and month that fits every text. Orders that agree count as one."""
    fields = [_fields(text) for text in texts]
    readings = {order: [each and _days(each, order) for each in fields] for order in _ORDERS}
    fitting = {order: [day for day in days if day is not None] for order, days in readings.items() if None not in days}
    if not fitting:
        best = min(readings, key=lambda order: readings[order].count(None))
        at = readings[best].index(None)
        is_a_date = any(days[at] is not None for days in readings.values())
        raise fail(at, f", because the other dates are written {best}" if is_a_date else "")
    if YEAR_FIRST in fitting and len(fitting) > 1:
        # With two-digit years, the wrong end taken for the year makes years of what are days.
        spans = {order: max(days) - min(days) for order, days in fitting.items()}
        rival = min(span for order, span in spans.items() if order != YEAR_FIRST)
        # Over many years the spans are alike, but the wrong end still puts rows out of order, month after month.
        turns = {order: _turns(days) for order, days in fitting.items()}
        rival_turns = min(count for order, count in turns.items() if order != YEAR_FIRST)
        if spans[YEAR_FIRST] > 20 * rival or (turns[YEAR_FIRST] > 10 and not rival_turns):
            del fitting[YEAR_FIRST]
        elif rival > 20 * spans[YEAR_FIRST] or (rival_turns > 10 and not turns[YEAR_FIRST]):
            return {YEAR_FIRST: fitting[YEAR_FIRST]}
    first = next(iter(fitting))
    if all(days == fitting[first] for days in fitting.values()):
        return {" or ".join(fitting): fitting[first]}
    return fitting


def _turns(days: Sequence[int]) -> int:
    """How many steps run against the others."""
    back = sum(later < earlier for earlier, later in pairwise(days))
    return min(back, sum(later > earlier for earlier, later in pairwise(days)))


def parse_dates_as(texts: Sequence[str], layout: str, fail: Callable[[int, str], InputError]) -> list[int]:
    days = []
    for at, text in enumerate(texts):
        try:
            days.append((datetime.strptime(text, layout).date() - _EPOCH).days)
        except ValueError as error:
            raise fail(at, f" as {layout!r}") from error
    return days


def format_for(text: str, order: str) -> str:
    """The --date-format that reads this date in that order."""
    runs = re.findall(r"\d+", text)
    year, month, day = _ORDERS[order]
    codes = {year: "%Y" if len(runs) == 3 and len(runs[year]) == 4 else "%y", month: "%m", day: "%d"}
    if len(runs) == 3:
        return re.sub(r"\d+", "{}", text.replace("{", "").replace("}", "")).format(*(codes[at] for at in range(3)))
    return ("%y-%b-%d" if order == YEAR_FIRST else "%d-%b-%y").replace("-", re.findall(r"\W|$", text)[0])


def _fields(text: str) -> _Fields | None:
    text = _EASTERN_WEEKDAY.sub("", _WEEKDAY.sub("", text.strip(" ,")))
    if compact := re.fullmatch(r"([12]\d{3})(\d\d)(\d\d)", text, re.ASCII):
        return _Fields((compact[1], compact[2], compact[3]), (YEAR_FIRST,))
    numeric = r"(\d{1,4})(?:[-/.年년] ?| )(\d\d?)(?:[-/.月월] ?| )(\d{1,4})[.日일]?"
    if parts := re.fullmatch(numeric, text, re.ASCII):
        return _Fields((parts[1], parts[2], parts[3]), tuple(_ORDERS))
    if len(text) > 40:
        return None
    tokens = [token for word in words(text) for token in re.findall(r"[0-9]+|[a-z]+", word)]
    tokens = [token for token in tokens if token not in ("st", "nd", "rd", "th", "de", "of")]
    named = [at for at, token in enumerate(tokens) if not token.isdigit()]
    if len(tokens) != 3 or named not in ([0], [1]):
        return None
    month = _MONTHS.get(tokens[named[0]][:4]) or _MONTHS.get(tokens[named[0]][:3])
    day, year = (token for token in tokens if token.isdigit())
    # A month's name leaves no doubt about the day, so both of its places count as one order.
    orders = (DAY_FIRST, YEAR_FIRST) if named == [1] else (DAY_FIRST,)
    return _Fields((day, str(month), year), orders) if month else None


def _days(fields: _Fields, order: str) -> int | None:
    year, month, day = (fields.digits[at] for at in _ORDERS[order])
    if order not in fields.orders or len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    full = int(year)
    if len(year) == 2:  # bars lie in the past
        full += 2000 if 2000 + full <= date.today().year + 1 else 1900
    try:
        return (date(full, int(month), int(day)) - _EPOCH).days
    except ValueError:
        return None
