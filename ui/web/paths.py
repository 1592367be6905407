"""The files that the workbench may touch. A name that comes from a browser never leads outside their folders."""

import ast
import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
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
    found = found[:_MOST_FILES] + sorted([*UPLOADS.glob("*/*"), *UPLOADS.glob("*/*/*")])
    return [each.as_posix() for each in found if _is_file_in(Path(), each) and each.as_posix().isprintable()]


def data_folders(files: Sequence[str]) -> list[str]:
    """Those that hold several of these files. Their names end in a slash."""
    counts = Counter(Path(name).parent for name in files)
    return [f"{folder.as_posix()}/" for folder, count in counts.items() if count > 1 and folder.parts]


def data_file(name: str) -> Path:
    path = Path(name)
    if not (_is_data(name) and _is_file_in(Path(), path)) or name.startswith("~"):
        raise InputError(f"There is no data file {name!r} inside the working folder. Choose another, or upload it.")
    return path


def files_behind(name: str) -> list[Path]:
    """A data file, or all the files in a folder."""
    folder = Path(name)
    if not os.path.isdir(folder) or name.startswith("~") or not folder.resolve().is_relative_to(Path().resolve()):
        return [data_file(name)]
    files = [each for each in sorted(folder.iterdir()) if not each.is_dir()]
    if stray := next((each for each in files if not _is_file_in(Path(), each)), None):
        raise InputError(f"{stray} is not a file inside the working folder. Take it out of {folder}.")
    return files


def instrument_file(name: str) -> str:
    if not _is_file_in(Path(), Path(name)) or name.startswith("~"):
        raise InputError(f"--instrument: there is no file {name!r} inside the working folder.")
    return name


def data_name(path: str) -> str | None:
    """The name of the file or folder at this absolute path, if it is on offer."""
    files = data_files()
    return next((name for name in [*files, *data_folders(files)] if Path(name).resolve() == Path(path).resolve()), None)


def file_label(name: str) -> str:
    path = Path(name)
    if not (path.is_relative_to(UPLOADS) and (inside := path.relative_to(UPLOADS).parts)):
        return name
    return f"{path.name}{'/' * name.endswith('/')} (upload {inside[0][:4]})"


def without_upload_folders(text: str) -> str:
    """An upload goes by the name that its user knows."""
    home, folder = (re.escape(f"{each}{os.sep}") for each in (Path.cwd(), UPLOADS))
    return re.sub(rf"(?:{home})?{folder}[0-9a-f]{{16}}[/\\]", "", text)


def save_upload(name: str, content: bytes) -> str:
    """Keeps it in a folder named by its content, so that no upload replaces another. Returns its relative path."""
    return _keep(UPLOADS / hashlib.sha256(content).hexdigest()[:16] / _safe_name(name), content)


def save_uploads(files: Sequence[tuple[str, bytes]]) -> str:
    """Several, each a name and its content, become a folder. Returns its name, or that of a lone file."""
    if len(files) == 1:
        return save_upload(*files[0])
    named = dict(sorted((_safe_name(name), content) for name, content in files))
    if len(named) < len(files):
        raise InputError("Two of these files have the same name. Rename one, and upload them again.")
    digest = hashlib.sha256(repr([(name, hashlib.sha256(each).digest()) for name, each in named.items()]).encode())
    folder = UPLOADS / digest.hexdigest()[:16] / f"{next(iter(named)).partition('.')[0]} and {len(named) - 1} more"
    for name, content in named.items():
        _keep(folder / name, content)
    return f"{folder.as_posix()}/"


def _safe_name(name: str) -> str:
    safe = re.sub(r'[\x00-\x1f<>:"|?*\[\]]', "_", re.split(r"[/\\]", name)[-1]).lstrip(".")
    safe = safe.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
    if not _is_data(safe):
        raise InputError(f"{name} is not a data file. Upload one that ends in .{', .'.join(DATA_SUFFIXES)}.")
    return safe


def _keep(path: Path, content: bytes) -> str:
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
