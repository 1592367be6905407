"""The data options of the commands that take several markets."""

from collections import Counter
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ui.terminal.data_options import DataOptions, ReadFlags

if TYPE_CHECKING:
    import pandas as pd

_HELP = "Bars: CSV, JSON, Parquet, Feather or xlsx; a folder; or a glob. Repeat it for several markets."
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".zst")


@dataclass(frozen=True)
class MarketOptions(ReadFlags):
    data: Annotated[
        list[Path] | None, Option(help=_HELP, metavar="FILE", show_default="the demo market", rich_help_panel="Data")
    ] = None

    @property
    def files(self) -> list[Path]:
        return self.data or []

    @property
    def names(self) -> list[str]:
        """What several markets are called: their files' bare names, or their paths where those do not tell them
        apart. Empty for one market."""
        if len(self.files) < 2:
            return []
        stems = [(file.with_suffix("") if file.suffix in _COMPRESSED else file).stem for file in self.files]
        names, seen = [], Counter[str]()
        for file, stem in zip(self.files, stems, strict=True):
            name = stem if stem and stems.count(stem) == 1 else str(file)
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        return names

    @property
    def label(self) -> str:
        return ", ".join(self.names) or self.common.label

    @property
    def common(self) -> DataOptions:
        """All the flags for one market. For several, those that apply to each."""
        return self.of(self.files[0] if len(self.files) == 1 else None)

    def of(self, file: Path | None) -> DataOptions:
        return DataOptions(data=file, **{each.name: getattr(self, each.name) for each in fields(ReadFlags)})

    def load(self) -> "list[pd.DataFrame]":
        """The bars of each file, or else of the demo market."""
        return [self.of(file).load() for file in self.files] or [self.common.load()]
