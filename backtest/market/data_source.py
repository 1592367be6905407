"""Where a market's bars come from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from backtest.data import Reading, ReadOptions, demo_bars, read_bars
from backtest.errors import InputError

DEMO_LABEL, FRAME_LABEL = "the synthetic demo market", "a DataFrame"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".zst")


@dataclass(frozen=True)
class DataSource:
    label: str = FRAME_LABEL
    file: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of `load_bars` that are set."""

    @classmethod
    def of(cls, file: Path | str | None, options: Mapping[str, Any]) -> Self:
        """Without a file, the demo market."""
        if file is None:
            return cls(DEMO_LABEL, None, options)
        return cls(Path(file).name or str(file), str(file), options)

    @property
    def is_demo(self) -> bool:
        return self.file is None and self.label == DEMO_LABEL

    @property
    def is_frame(self) -> bool:
        return self.file is None and self.label == FRAME_LABEL

    def absolute(self) -> Self:
        return self if self.file is None else replace(self, file=str(Path(self.file).expanduser().absolute()))

    def on_calendar(self, name: str | None) -> Self:
        """For reading only: a calendar says whether the last of the resampled bars is complete."""
        is_resampled = "timeframe" in self.options
        return replace(self, options={**self.options, "calendar": name}) if name and is_resampled else self

    def read(self) -> Reading:
        options = dict(self.options)
        calendar = options.pop("calendar", None)
        if self.file is not None:
            return read_bars(self.file, ReadOptions(**options), calendar=calendar)
        if of_files := [name for name in options if name != "timeframe"]:
            raise InputError(f"--{of_files[0].replace('_', '-')} says how to read a file, and none was given.")
        return read_bars(demo_bars(), ReadOptions(**options), name="The demo market", calendar=calendar)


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
