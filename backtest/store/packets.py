"""What a row holds: a JSON object and named arrays of little-endian numbers, each part with a checksum."""

import hashlib
import json
import math
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.store.database import verify

Meta = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_TYPES = {"f": "<f8", "i": "<i8", "b": "|b1", "M": "<M8[ns]"}


class Packet(NamedTuple):
    meta_crc: int
    data_crc: int
    meta: str
    data: bytes

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(self.meta.encode())
        digest.update(self.data)
        return digest.hexdigest()


def pack(meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]] | None = None) -> Packet:
    typed = {name: np.asarray(each, _TYPES[each.dtype.kind]) for name, each in (arrays or {}).items()}
    layout = [[name, each.dtype.str, each.shape] for name, each in typed.items()]
    text = json.dumps({**meta, "arrays": layout}, separators=(",", ":"))
    data = b"".join(each.tobytes() for each in typed.values())
    return Packet(zlib.crc32(text.encode()), zlib.crc32(data), text, data)


def put(db: sqlite3.Connection, table: str, packet: Packet, *, on_conflict: str = "ABORT", **keys: object) -> None:
    row = keys | packet._asdict()
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT OR {on_conflict} INTO {table} ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))


def metas(db: sqlite3.Connection, table: str, order: str = "rowid", **keys: object) -> list[Meta]:
    """The JSON of the rows with these keys. Their arrays are not read."""
    rows = [_meta(table, *row) for row in _select(db, "", table, order, keys)]
    return [meta for meta, _ in rows]


def packets(db: sqlite3.Connection, table: str, order: str = "rowid", **keys: object) -> Iterator[tuple[Meta, Arrays]]:
    """The rows with these keys, in full. The arrays are read-only."""
    for meta_crc, text, data_crc, data in _select(db, ", data_crc, CAST(data AS BLOB)", table, order, keys):
        (meta, layout), arrays, offset = _meta(table, meta_crc, text), {}, 0
        verify(table, data, data_crc)
        for name, kind, shape in layout:
            arrays[name] = np.frombuffer(data, kind, math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
        yield meta, arrays


def split_frame(name: str, frame: pd.DataFrame) -> tuple[Meta, Arrays]:
    """A table as named columns: numbers and UTC times become arrays, and text stays in the JSON."""
    numeric = {str(label): each for label, each in frame.items() if each.dtype.kind in _TYPES}
    text = {str(label): each.tolist() for label, each in frame.items() if str(label) not in numeric}
    arrays = {f"{name}.{label}": each.to_numpy(_TYPES[each.dtype.kind]) for label, each in numeric.items()}
    return {name: {"columns": list(map(str, frame.columns)), "text": text}}, arrays


def join_frame(name: str, meta: Meta, arrays: Arrays) -> pd.DataFrame:
    def column(label: str) -> Any:
        if label in meta[name]["text"]:
            return pd.array(meta[name]["text"][label], dtype="str")
        values = arrays[f"{name}.{label}"]
        return pd.DatetimeIndex(values, tz="UTC") if values.dtype.kind == "M" else values

    return pd.DataFrame({label: column(label) for label in meta[name]["columns"]})


def _select(db: sqlite3.Connection, more: str, table: str, order: str, keys: Mapping[str, object]) -> sqlite3.Cursor:
    where = " AND ".join(f"{name} = ?" for name in keys) or "1"
    query = f"SELECT meta_crc, CAST(meta AS BLOB){more} FROM {table} WHERE {where} ORDER BY {order}"
    return db.execute(query, tuple(keys.values()))


def _meta(table: str, crc: int, text: bytes) -> tuple[Meta, list[Any]]:
    verify(table, text, crc)
    meta = json.loads(text)
    return meta, meta.pop("arrays")
