"""Where a market's bars come from."""

import glob
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from backtest.data import (
    DEMO_BASKET,
    Reading,
    ReadOptions,
    SeveralSymbolsError,
    Universe,
    demo_bars,
    demo_basket,
    read_bars,
    read_universe,
)
from backtest.errors import InputError
from features.durations import parse_duration

DEMO_LABEL, BASKET_LABEL, FRAME_LABEL = "the synthetic demo market", "the synthetic demo basket", "a DataFrame"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".zst")


@dataclass(frozen=True)
class DataSource:
    """All the markets of a universe have the same one."""

    label: str = FRAME_LABEL
    file: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of `load_bars` that are set."""
    reference: str | None = None
    """The name of the reference that it is read as."""

    @classmethod
    def of(cls, file: Path | str | None, options: Mapping[str, Any]) -> Self:
        """Without a file, the demo market."""
        if file is None:
            return cls(DEMO_LABEL, None, options)
        return cls(Path(file).name or str(file), str(file), options)

    @classmethod
    def of_universe(cls, path: Path, options: Mapping[str, Any]) -> Self:
        is_demo = str(path) == DEMO_BASKET and not path.exists()
        return cls.demo_basket(options) if is_demo else cls.of(path, options)

    @classmethod
    def demo_basket(cls, options: Mapping[str, Any]) -> Self:
        return cls(BASKET_LABEL, None, options)

    @property
    def is_demo(self) -> bool:
        return self.file is None and self.label == DEMO_LABEL

    @property
    def is_demo_basket(self) -> bool:
        return self.file is None and self.label == BASKET_LABEL

    @property
    def is_frame(self) -> bool:
        return self.file is None and self.label == FRAME_LABEL

    def absolute(self) -> Self:
        return self if self.file is None else replace(self, file=str(Path(self.file).expanduser().absolute()))

    def as_reference(self, name: str) -> Self:
        """--symbol is meant for the markets."""
        return replace(self, options=_without("symbol", self.options), reference=name)

    def own_references(self) -> dict[str, Self]:
        """Only the demo basket comes with any."""
        return {name: self.as_reference(name) for name in demo_basket()[1]} if self.is_demo_basket else {}

    def on_calendar(self, name: str | None) -> Self:
        """For reading only: a calendar says whether the last of the resampled bars is complete."""
        is_resampled = "timeframe" in self.options
        return replace(self, options={**self.options, "calendar": name}) if name and is_resampled else self

    def universe_files(self) -> list[Path]:
        """Those that no output may replace. A report among them is no data."""
        if self.file is None:
            return []
        path = Path(self.file).expanduser()
        inside = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
        return [path, *(each for each in inside if each.suffix != ".html")]

    def read(self) -> Reading:
        """A reference is picked by its name from a source of several, and keeps bars that are longer than asked for."""
        if self.reference is None:
            return self._read(self.options)
        options = dict(self.options)
        try:
            plain = self._read(_without("timeframe", options))
        except SeveralSymbolsError:
            options["symbol"] = self.reference
            plain = self._read(_without("timeframe", options))
        wanted, own = options.get("timeframe"), plain.description["timeframe"]
        return self._read(options) if wanted and own and parse_duration(own) <= parse_duration(wanted) else plain

    def read_universe(self) -> Universe:
        if self.is_demo_basket:
            options, calendar = self._checked(self.options)
            markets = demo_basket()[0].items()
            return Universe(
                {name: read_bars(bars, options, name=name, calendar=calendar) for name, bars in markets}, []
            )
        assert self.file is not None
        options, calendar = self._checked(self.options)
        return read_universe(self.file, options, calendar=calendar)

    def _read(self, given: Mapping[str, Any]) -> Reading:
        options, calendar = self._checked(given)
        if self.file is not None:
            return read_bars(self.file, options, calendar=calendar)
        if self.reference is not None:
            return read_bars(demo_basket()[1][self.reference], options, name=self.reference, calendar=calendar)
        return read_bars(demo_bars(), options, name="The demo market", calendar=calendar)

    def _checked(self, given: Mapping[str, Any]) -> tuple[ReadOptions, str | None]:
        """With the calendar."""
        options = _without("calendar", given)
        if self.file is None and (of_files := list(_without("timeframe", options))):
            raise InputError(f"--{of_files[0].replace('_', '-')} says how to read a file, and none was given.")
        return ReadOptions(**options), given.get("calendar")


def _without(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != name}


def market_names(sources: Sequence[DataSource]) -> list[str]:
    """Several files go by their bare names, or by their paths where those do not tell them apart."""
    if len(sources) == 1:
        return [sources[0].label]
    files = [Path(source.file or source.label) for source in sources]
    stems = [(file.with_suffix("") if file.suffix in _COMPRESSED else file).stem for file in files]
    names, seen = [], Counter[str]()
    for file, stem in zip(files, stems, strict=True):
        name = stem if stem and stems.count(stem) == 1 else str(file)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names
