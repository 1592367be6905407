"""From a condition's text to its series, with the functions that one `Condition` knows."""

import re
from functools import lru_cache, reduce
from operator import and_
from typing import Any

from backtest.errors import InputError
from backtest.strategy.conditions.functions import Functions
from backtest.strategy.conditions.parsing import parse_terms
from backtest.strategy.conditions.terms import Term, condition_of, mirrored, term_text
from features.series import Bars, timeline_of

CONSTANTS = {"true": True, "false": False}
AND = " and "
_MOST_BUILT = 8192  # terms whose series some bars keep
_AND_OUTSIDE_QUOTES = re.compile(r' and (?=(?:[^"]*"[^"]*")*[^"]*$)')


class Language:
    def __init__(self, functions: Functions) -> None:
        self.functions = functions

    def checked(self, text: object) -> str:
        """The text in its one spelling, which is what the other methods take."""
        if isinstance(text, bool):
            return str(text).lower()
        if not isinstance(text, str):
            raise InputError(f'A condition is text, such as "rsi(close, 14) < 30", not {text!r:.60}.')
        if (word := text.strip().lower()) in CONSTANTS:
            return word
        return AND.join(dict.fromkeys(map(term_text, parse_terms(text, self.functions))))

    def terms(self, text: str, *, in_mirror: bool = False) -> list[Term]:
        return [_term(self, each, in_mirror) for each in split(text)]


def split(text: str) -> list[str]:
    """The texts of a checked condition's terms."""
    if text in CONSTANTS:
        return []
    parts = text.split(AND)
    is_cut_in_quotes = '"' in text and any(part.count('"') % 2 for part in parts)
    return _AND_OUTSIDE_QUOTES.split(text) if is_cut_in_quotes else parts


@lru_cache(maxsize=2**15)  # a search has many conditions, but few terms
def _term(language: Language, text: str, in_mirror: bool) -> Term:
    if in_mirror:
        return mirrored(_term(language, text, False), language.functions)
    (term,) = parse_terms(text, language.functions)
    return term


class Rule:
    """What a `Condition` is inside `rules`."""

    def __init__(self, language: Language, text: str) -> None:
        self._language, self._text = language, text

    def __call__(self, bars: Bars) -> Any:
        return self._on(bars, in_mirror=False)

    def mirrored(self, bars: Bars) -> Any:
        """The same for the other side: what it would be if prices fell where they rise."""
        return self._on(bars, in_mirror=True)

    def __str__(self) -> str:
        return self._text

    def _on(self, bars: Bars, in_mirror: bool) -> Any:
        if self._text in CONSTANTS:
            return CONSTANTS[self._text]
        built, parts = timeline_of(bars).built, []
        for text in split(self._text):
            if (series := built.get(key := (self._language, text, in_mirror))) is None:
                if len(built) >= _MOST_BUILT:
                    del built[next(iter(built))]
                series = built[key] = condition_of(_term(*key), bars, self._language.functions)
            parts.append(series)
        return reduce(and_, parts)
