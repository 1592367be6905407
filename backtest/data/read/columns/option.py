"""What `--columns` says: which column has which role, and which others to keep under a name of the user's."""

from difflib import SequenceMatcher

from backtest.data.bars import ADJUSTED, STANDARD
from backtest.data.read.names import RESERVED, meaning, words
from backtest.data.read.table import PADDING, Table, filled_width
from backtest.errors import InputError, unknown

BY_POSITION = "--columns time,open,high,low,close,volume in the order that they have, and _ for one to skip"
_ROLES = ("time", "date", *STANDARD, ADJUSTED)
_SKIPS = ("", "_", "-", "skip")


def chosen_columns(table: Table, columns: str) -> tuple[dict[str, int], dict[str, int]]:
    """The positions of the roles, and of the extra columns."""
    given = _by_name(table, columns) if "=" in columns else _in_order(table, columns)
    extras = {name: at for name, at in given.items() if name not in _ROLES}
    return {name: at for name, at in given.items() if name not in extras}, extras


def _role(word: str) -> str:
    role = "_".join(words(word))
    role = {"timestamp": "time", "datetime": "time", "date_time": "time", "vol": "volume"}.get(role, role)
    name = word.strip().lower()
    if name.startswith("@") and name in RESERVED:
        raise InputError(f"--columns: the name {name!r} is reserved. Choose another.")
    if role in _ROLES:
        return role
    # A misspelt role would become an extra column, and leave the role to another column than was meant.
    is_synonym = meaning(name).role in (*STANDARD, "last") and not meaning(name).others
    if not role or is_synonym or any(_is_slip(role, each) for each in _ROLES):
        raise InputError(
            f"--columns: {unknown('column', word.strip(), _ROLES)} An extra column needs a name less like those."
        )
    return name


def _is_slip(word: str, role: str) -> bool:
    if word[0] != role[0] or len(word) > len(role) + 1 or word[-1].isdigit():
        return False
    return sorted(word) == sorted(role) or SequenceMatcher(None, word, role).ratio() >= 0.8


def _unique(pairs: list[tuple[str, int]]) -> dict[str, int]:
    if len(dict(pairs)) < len(pairs):
        raise InputError("--columns names one thing twice. A date and a time of day are `date` and `time`.")
    return dict(pairs)


def _in_order(table: Table, columns: str) -> dict[str, int]:
    names = columns.split(",")
    if len(names) > table.width:
        raise InputError(f"--columns lists {len(names)} columns, but {table.source} has {table.width}.")
    return _unique([(_role(name), at) for at, name in enumerate(names) if name.strip().lower() not in _SKIPS])


def _by_name(table: Table, columns: str) -> dict[str, int]:
    labels = [label.strip(PADDING) for label in labels_of(table)] if table.labels else []
    pairs = []
    for part in columns.split(","):
        role, equals, name = (text.strip() for text in part.partition("="))
        if not equals:
            raise InputError(f"--columns takes either names in order or ROLE=NAME pairs, but {part!r} has no '='.")
        found = [at for at, label in enumerate(labels) if label == name]
        found = found or [at for at, label in enumerate(labels) if words(label) == words(name)]
        if not found and name.isdecimal() and 1 <= int(name) <= table.width:
            found = [int(name) - 1]
        if not found:
            raise InputError(f"{table.source}: {unknown('column', name, labels)} Or give a number, 1 to {table.width}.")
        if len(found) > 1:
            raise InputError(f"{table.source} has {len(found)} columns called {name!r}. Give its number instead.")
        pairs.append((_role(role), found[0]))
    return _unique(pairs)


def labels_of(table: Table) -> list[str]:
    """One for each column. With more or fewer names than values, any name could stand over the wrong column."""
    labels = table.labels or []
    named, filled = filled_width(labels), max(map(filled_width, table.sample))
    if named > table.width or filled > len(labels):
        raise InputError(
            f"{table.source} has {named} names in its header, but {max(filled, table.width)} values in a row. "
            f"Put quotes around values that hold the separator, name every column, or give {BY_POSITION}."
        )
    return (labels + [""] * table.width)[: table.width]
