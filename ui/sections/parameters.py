"""Parameters as people read them: to four digits, and windows with their durations. JSON and exports stay exact."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from backtest.runs import Backtester, StoredRun
from backtest.strategy import window_names
from features.durations import DAY, HOUR, MONTH, SECOND, WEEK
from ui.labels import params_text, value_text

_UNITS = {"d": DAY, "h": HOUR, "m": 60 * SECOND}


@dataclass(frozen=True)
class ParamWords:
    windows: Collection[str]
    timeframe: int
    has_calendar: bool

    @classmethod
    def of(cls, source: Backtester | StoredRun) -> Self:
        if isinstance(source, Backtester):
            windows, terms = window_names(source.strategy), [market.terms for market in source.markets]
        else:
            windows, terms = source.windows, [market.terms for market in source.markets.values()]
        return cls(windows, int(source.timeframe), any(each.calendar for each in terms))

    def value(self, name: str, value: Any) -> str:
        return f"{value} ({self._duration(value)})" if name in self.windows else value_text(value)

    def line(self, params: Mapping[str, object]) -> str:
        pairs = [
            f"{name}={self.value(name, each)}" if name in self.windows else params_text({name: each})
            for name, each in params.items()
        ]
        return ", ".join(pairs) or "none"

    def _duration(self, bars: int) -> str:
        """Of the bars laid end to end."""
        if (months := round(self.timeframe / MONTH)) and abs(self.timeframe - months * MONTH) <= DAY:
            return f"{bars * months}mo"
        if self.timeframe % WEEK == 0:
            return f"{bars * self.timeframe // WEEK}w"
        in_hours = self.has_calendar and self.timeframe < DAY  # there a day is not 24 hours
        text, rest = "", bars * self.timeframe
        for unit, length in list(_UNITS.items())[in_hours:]:
            count, rest = divmod(rest, length)
            text += f"{count}{unit}" if count else ""
        return text + (f"{rest / SECOND:g}s" if rest else "") + " of trading" * in_hours
