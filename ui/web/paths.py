"""The files that the workbench may touch. A name that comes from a browser never leads outside their folders."""

import ast
import hashlib
import os
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from backtest.errors import InputError, unknown
from backtest.strategy import DISCOVERY_TEMPLATE, StrategyCode, builtin_names

DATA_SUFFIXES = (
    "csv",
    "tsv",
    "txt",
    "json",
    "jsonl",
    "parquet",
    "pq",
    "feather",
    "arrow",
    "xlsx",
    "gz",
    "bz2",
    "xz",
    "zip",
)
UPLOADS = Path(".evoback", "uploads")

_DEEPEST, _MOST_FOLDERS, _MOST_FILES = 3, 2_000, 1_000
_NOT_DATA = ("node_modules", "__pycache__", "site-packages", "venv")
_LONGEST_NAME = 200  # bytes
_PARAMETER_KINDS = ("Int", "Float", "Window", "Choice")


@dataclass(frozen=True)
class Paths:
    """Data files are those below the working folder."""

    store: Path
    strategies: Path | None

    def strategy_names(self) -> list[str]:
        """The built-ins, then the strategies folder's files, as --strategy names them. Listing runs none of them."""
        builtins = [*builtin_names(), DISCOVERY_TEMPLATE]
        if self.strategies is None:
            return builtins
        files = [each for each in sorted(self.strategies.glob("*.py")) if _is_file_in(self.strategies, each)]
        return [*builtins, *(name for file in files for name in _strategies_in(file))]

    def strategy(self, name: str) -> str:
        """What `load_strategy` takes, for one of `strategy_names`."""
        if name in (*builtin_names(), DISCOVERY_TEMPLATE):
            return name
        if self.strategies is None or name not in self.strategy_names():
            raise unknown("strategy", name, self.strategy_names())
        return str(self.strategies / name)

    def name_of(self, source: StrategyCode) -> str | None:
        """The name of a stored run's strategy, if it is on offer."""
        names = [source.name] if source.origin == "builtin" else []
        if source.path and self.strategies and (file := Path(source.path)).parent == self.strategies.resolve():
            names = [file.name, f"{file.name}:{source.class_name}"]
        return next((name for name in self.strategy_names() if name in names), None)


def data_files() -> list[str]:
    """Those in the working folder, by their relative paths, and then the uploads."""
    found: list[Path] = []
    for folder, folders, files in islice(os.walk("."), _MOST_FOLDERS):
        is_deepest = len(Path(folder).parts) >= _DEEPEST
        folders[:] = [] if is_deepest else sorted(each for each in folders if each[0] != "." and each not in _NOT_DATA)
        found += [Path(folder, name) for name in sorted(files) if name[0] != "." and _is_data(name)]
    found = found[:_MOST_FILES] + sorted(UPLOADS.glob("*/*"))
    return [each.as_posix() for each in found if _is_file_in(Path(), each) and each.as_posix().isprintable()]


def data_file(name: str) -> Path:
    path = Path(name)
    if not (_is_data(name) and _is_file_in(Path(), path)) or name.startswith("~"):
        raise InputError(f"There is no data file {name!r} inside the working folder. Choose another, or upload it.")
    return path


def data_name(path: str) -> str | None:
    """The name of the file at this absolute path, if it is on offer."""
    return next((name for name in data_files() if Path(name).resolve() == Path(path).resolve()), None)


def file_label(name: str) -> str:
    path = Path(name)
    return f"{path.name} (upload {path.parent.name[:4]})" if path.parent.parent == UPLOADS else name


def save_upload(name: str, content: bytes) -> str:
    """Keeps it in a folder named by its content, so that no upload replaces another. Returns its relative path."""
    safe = re.sub(r'[\x00-\x1f<>:"|?*\[\]]', "_", re.split(r"[/\\]", name)[-1]).lstrip(".")
    safe = safe.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
    if not _is_data(safe):
        raise InputError(f"{name} is not a data file. Upload one that ends in .{', .'.join(DATA_SUFFIXES)}.")
    path = UPLOADS / hashlib.sha256(content).hexdigest()[:16] / safe
    draft = UPLOADS / f".{os.urandom(8).hex()}"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot keep the upload in {UPLOADS}: {error.strerror}.") from error
    return path.as_posix()


def _is_data(name: str) -> bool:
    return Path(name).suffix.lower()[1:] in DATA_SUFFIXES


def _is_file_in(folder: Path, path: Path) -> bool:
    return os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve())


def _strategies_in(file: Path) -> list[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return [file.name]  # choosing it shows what is wrong
    names: list[str] = []
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and _looks_like_a_strategy(node, names):
            names.append(node.name)
    return [f"{file.name}:{name}" for name in names] if len(names) > 1 else [file.name] * len(names)


def _looks_like_a_strategy(node: ast.ClassDef, known: list[str]) -> bool:
    def last_name(expression: ast.expr) -> str:
        return ast.unparse(expression).rpartition(".")[2]

    inherits = any(last_name(base) in ("Strategy", *known) for base in node.bases)
    has_rules = any(isinstance(each, ast.FunctionDef) and each.name == "rules" for each in node.body)
    has_parameter = any(
        isinstance(each, ast.Call) and last_name(each.func) in _PARAMETER_KINDS for each in ast.walk(node)
    )
    return inherits or (bool(node.bases) and (has_rules or has_parameter))
