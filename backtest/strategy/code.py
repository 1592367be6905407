"""A strategy's source code as a run keeps it, and the way from there back to its class."""

import difflib
import inspect
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from backtest.errors import InputError
from backtest.strategy import builtin
from backtest.strategy.base import Strategy
from backtest.strategy.loading import files_of, is_builtin, load_strategy

_MOST_DIFF_LINES = 20


@dataclass(frozen=True, kw_only=True)
class StrategyCode:
    name: str
    """A built-in's name, or else the class's."""
    class_name: str
    origin: str
    """One of "builtin", "file", and "python" for a class from a notebook or script, which cannot be loaded again."""
    path: str | None
    files: dict[str, str]
    """The text of its file, and then of the neighbours that it imports, by their paths from its folder."""

    @property
    def text(self) -> str:
        """Empty if Python kept no source for the class."""
        return next(iter(self.files.values()), "")

    @property
    def reference(self) -> str:
        """As --strategy would name it."""
        return f"{self.path}:{self.class_name}" if self.origin == "file" else self.name

    def is_in_place(self) -> bool:
        return is_builtin(self.name) if self.origin == "builtin" else Path(self.path or "").is_file()

    def changes_on_disk(self) -> str:
        """How its own files differ now, found without running them. Empty if they do not."""
        main = Path(builtin.__path__[0], f"{self.name}.py") if self.origin == "builtin" else Path(self.path or "")
        paths = [main, *(path for path, _ in self.placed_in(main.parent)[1:])]
        try:
            return self.changes([_text(path.read_bytes()) if path.exists() else "" for path in paths])
        except OSError as error:
            raise InputError(f"Cannot read the strategy file {error.filename}: {error.strerror}.") from error

    def changes(self, texts: list[str]) -> str:
        """The lines in which other texts of its files differ."""
        lines: list[str] = []
        for (name, old), new in zip(self.files.items(), texts, strict=True):
            pair = old.splitlines(), new.splitlines()
            lines += difflib.unified_diff(*pair, f"{name}, stored", f"{name}, now", n=0, lineterm="")
        more = [f"and {len(lines) - _MOST_DIFF_LINES:,} more lines"] * (len(lines) > _MOST_DIFF_LINES)
        return "\n".join(lines[:_MOST_DIFF_LINES] + more)

    def changes_in(self, strategy: type[Strategy]) -> str:
        """How a loaded strategy differs. Its file may have been moved or renamed."""
        other = code_of(strategy)
        if other.class_name != self.class_name:
            return f"The class was {self.class_name}, and is now {other.class_name}."
        return self.changes([other.text, *(other.files.get(name, "") for name in list(self.files)[1:])])

    def placed_in(self, folder: Path) -> list[tuple[Path, str]]:
        """Where each of its files would lie in that folder, and its text."""
        for name in self.files:
            if Path(name).anchor or ".." in Path(name).parts:
                raise InputError(f"The stored strategy names the file {name!r} outside its folder. Do not trust it.")
        return [(folder / name, text) for name, text in self.files.items()]

    def load_copy(self) -> type[Strategy]:
        """Runs the stored text."""
        with tempfile.TemporaryDirectory(prefix="evoback-stored-") as temporary:
            folder = Path(temporary).resolve()
            for path, text in self.placed_in(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(as_bytes(text))
            strategy = load_strategy(f"{folder / next(iter(self.files))}:{self.class_name}")
            sys.path.remove(str(folder))
            return strategy


def code_of(strategy: type[Strategy]) -> StrategyCode:
    name, module = strategy.__name__, sys.modules.get(strategy.__module__)
    package, _, stem = strategy.__module__.rpartition(".")
    files, file = files_of(strategy), getattr(module, "__file__", None) or ""
    is_plain_module = package in ("", builtin.__name__) and stem != "__main__" and file.endswith(".py")
    if not files and is_plain_module and Path(file).is_file() and getattr(module, name, None) is strategy:
        files = {Path(file): Path(file).read_bytes()}
    if not files:
        return StrategyCode(name=name, class_name=name, origin="python", path=None, files=_class_text(strategy))
    main = next(iter(files))
    texts = {path.relative_to(main.parent).as_posix(): _text(content) for path, content in files.items()}
    if package == builtin.__name__:
        return StrategyCode(name=stem, class_name=name, origin="builtin", path=None, files=texts)
    return StrategyCode(name=name, class_name=name, origin="file", path=str(main), files=texts)


def as_bytes(text: str) -> bytes:
    """A stored file as it was, whatever its encoding."""
    return text.encode(errors="surrogateescape")


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _class_text(strategy: type[Strategy]) -> dict[str, str]:
    for part in (strategy, strategy.rules):  # a notebook keeps the source of functions, but not of classes
        try:
            return {f"{strategy.__name__}.py": inspect.getsource(part)}
        except (OSError, TypeError):
            continue
    return {}
