"""Finds a strategy by its built-in name or its file."""

import hashlib
import importlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import cloudpickle

from backtest.errors import InputError, unknown
from backtest.strategy import builtin
from backtest.strategy.base import Strategy, describe_fault

DEFAULT_STRATEGY = "seller_exhaustion"
DISCOVERY_TEMPLATE = "discover"
StrategyLike = type[Strategy] | Strategy | str | os.PathLike[str]

_files: dict[str, dict[Path, bytes]] = {}  # by the name of the module that they were run as
_folders: set[str] = set()  # those that loading has added to the import path


def builtin_names() -> list[str]:
    """Those that trade as they stand, and so not the template of discovery."""
    return sorted({module.name for module in pkgutil.iter_modules(builtin.__path__)} - {DISCOVERY_TEMPLATE})


def is_builtin(name: str) -> bool:
    return name == DISCOVERY_TEMPLATE or name in builtin_names()


def load_strategy(name: str | os.PathLike[str]) -> type[Strategy]:
    """The strategy class for a built-in's name, `file.py` or `file.py:Class`. Loading a file runs it."""
    text = os.fspath(name)
    if is_builtin(text):
        return _pick(importlib.import_module(f"{builtin.__name__}.{text}"), text, None)
    file, _, class_name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"{unknown('strategy', text, builtin_names())} Or give a file: file.py or file.py:Class.")
    return _pick(_run_file(Path(file).expanduser()), file, class_name or None)


def as_strategy(strategy: StrategyLike) -> type[Strategy]:
    """The class, from any of the ways in which a caller may name it."""
    if isinstance(strategy, str | os.PathLike):
        return load_strategy(strategy)
    if isinstance(strategy, Strategy):
        if vars(strategy):
            raise InputError("Pass the strategy's class, not an instance: values set on one would be ignored.")
        return type(strategy)
    if not (isinstance(strategy, type) and issubclass(strategy, Strategy)):
        raise InputError(f"Expected a subclass of Strategy, or a built-in's name, not {strategy!r:.60}.")
    if inspect.isabstract(strategy):
        raise InputError(f"The strategy {strategy.__name__} needs a method rules(self, bars).")
    return strategy


def files_of(strategy: type[Strategy]) -> dict[Path, bytes]:
    """Its file and then the neighbours that it imported, as they were when loaded. Empty unless loaded from a file."""
    return _files.get(strategy.__module__, {})


def _run_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the strategy file {path}: {error.strerror}.") from error
    path = path.resolve()
    module = ModuleType("evoback_strategy_" + hashlib.sha256(os.fsencode(path) + source).hexdigest()[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        with _own_neighbours(path.parent) as neighbours:
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise InputError(f"Loading {path.name} failed{describe_fault(error, str(path))}") from error
    _files[module.__name__] = {path: source} | neighbours
    cloudpickle.register_pickle_by_value(module)  # workers get this code, whatever happens to the file
    return module


@contextmanager
def _own_neighbours(folder: Path) -> Iterator[dict[Path, bytes]]:
    """Lets a file import from its folder, and from no other strategy's. Afterwards the dict holds what it imported.

    Those modules are then forgotten, so that each load reads them afresh and workers are sent their code.
    """
    if str(folder) not in sys.path:
        _folders.add(str(folder))
    hidden = [each for each in sys.path if each in _folders and each != str(folder)]
    sys.path[:] = [each for each in sys.path if each not in _folders]
    place = len(sys.path)
    if str(folder) in _folders:
        sys.path.append(str(folder))  # last, so that a neighbour named features.py cannot hide ours
    importlib.invalidate_caches()
    known, found = set(sys.modules), dict[Path, bytes]()
    # Cached bytecode would hide an edit of the same length made within the same second.
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield found
    finally:
        sys.dont_write_bytecode = setting
        sys.path[place:place] = hidden
        new = {name: sys.modules[name] for name in sorted(set(sys.modules) - known)}
        own = {name for name, module in new.items() if "." not in name and _lies_in(folder, name, module)}
        for name, module in new.items():
            if name.partition(".")[0] in own and (file := getattr(module, "__file__", None) or ".py").endswith(".py"):
                del sys.modules[name]
                if Path(file).is_relative_to(folder):
                    found[Path(file)] = Path(file).read_bytes()


def _lies_in(folder: Path, name: str, module: ModuleType) -> bool:
    attributes = getattr(module, "__dict__", {})
    return attributes.get("__file__") == str(folder / f"{name}.py") or str(folder / name) in attributes.get(
        "__path__", ()
    )


def _pick(module: ModuleType, where: str, class_name: str | None) -> type[Strategy]:
    found = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value is not Strategy
    }
    if class_name is not None:
        if class_name not in found:
            raise unknown(f"strategy class in {where}:", class_name, found)
        return as_strategy(found[class_name])
    own = list(dict.fromkeys(value for value in found.values() if value.__module__ == module.__name__))
    usable = [value for value in own if not inspect.isabstract(value)] or own
    if not usable:
        raise InputError(f"{where} defines no strategy. Write a class that subclasses backtest.Strategy.")
    if len(usable) > 1:
        names = [value.__name__ for value in usable]
        raise InputError(f"{where} defines several strategies: {', '.join(names)}. Name one: {where}:{names[0]}")
    return as_strategy(usable[0])
