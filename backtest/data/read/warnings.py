"""Warns where a table's own names or layout say that its times or prices mean something else than they were read as."""

import re
from collections.abc import Mapping
from datetime import UTC

from backtest.data.bars import DAY, PRICES
from backtest.data.findings import Findings
from backtest.data.read.columns.volume import tradestation_volumes
from backtest.data.read.names import meaning, words
from backtest.data.read.table import Table, is_blank
from backtest.data.read.times import ASSUMED, Times
from backtest.data.zones import find_zone
from features.arrays import Floats

_ENDS = {"close", "closing", "end"}
_ZONE_COLUMNS = ("tz", "zone", "timezone", "time zone")
_ZONE_IN_TEXT = re.compile(r"time[ _]?zone[\"':=,; \t]+([\w/+:-]+)", re.IGNORECASE)


def warn_of_misleading_layout(
    table: Table, time: int, times: Times, values: Mapping[str, Floats], stamps: str | None, findings: Findings
) -> None:
    label = table.label(time)
    if stamps is None and (sign := _sign_of_ends(table, time, times, values)):
        # Not shifted: others use this layout for starts, and a bar stamped too early would show the future.
        findings.warnings.append(
            f"{table.source}{sign} the end of each bar, and each time is read as its start. If they are ends, every "
            "bar is stamped one bar late: rules on the hour or the day and --timeframe's longer bars are off by one "
            "bar, and other markets joined to it are seen one bar ahead. Give --stamps end, or else --stamps start."
        )
    stated = _stated_zone(table) if times.zone == ASSUMED else ""
    if not is_blank(stated) and find_zone(stated) is not UTC and (times.values % DAY).any():
        findings.warnings.append(
            f"{table.source} names the time zone {stated!r:.40}, but its times state none and are read as UTC. Say "
            "which they are in with --tz."
        )
    if label.endswith("ts_event") and all(
        ((values[name] % 1 == 0) & (abs(values[name]) > 1e5)).all() for name in PRICES
    ):
        findings.warnings.append(
            f"{table.source}: its prices look like Databento's whole billionths, and are read as they stand, a "
            "billion times too large. Export it with decimal prices (pretty_px)."
        )


def _sign_of_ends(table: Table, time: int, times: Times, values: Mapping[str, Floats]) -> str | None:
    label = table.label(time)
    if _ENDS & set(words(label)) and meaning(label).role in ("time", None):
        return f": the column {label!r} seems to hold"
    if not (times.values % DAY).any():
        return None
    if tradestation_volumes(table):
        return " is laid out as TradeStation exports are, whose times mark"
    if _is_laid_out_like_ninjatrader(table, time, values):
        return " is laid out as NinjaTrader exports are, whose times mark"
    return None


def _is_laid_out_like_ninjatrader(table: Table, time: int, values: Mapping[str, Floats]) -> bool:
    """HistData writes starts in the same layout, but with six decimals throughout and a volume of 0."""
    if table.labels is not None or not re.fullmatch(r"\d{8} \d{6}", table.head(time)[0]):
        return False
    is_padded = all(re.search(r"\.\d{6}$", cell) for row in table.sample for cell in row[time + 1 : time + 5])
    return not is_padded or ("volume" in values and bool(values["volume"].any()))


def _stated_zone(table: Table) -> str:
    for at in range(table.width):
        if " ".join(words(table.label(at))) in _ZONE_COLUMNS:
            return table.head(at)[0]
    found = _ZONE_IN_TEXT.search(table.preamble)
    return found[1] if found else ""
