"""Finds the files behind a path, a folder, a glob or an archive, within the limits on size."""

import bz2
import glob
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from backtest.data.findings import Findings, counted
from backtest.data.read import limits
from backtest.errors import InputError

ZIP_MAGIC = b"PK\x03\x04"
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_DATA_SUFFIXES = ".csv .tsv .json .jsonl .ndjson .parquet .pq .feather .arrow .xlsx .xlsm .gz .bz2 .xz .zip"
_SIDE_SUFFIXES = (".checksum", ".md5", ".sha256")
_BLOCK = 2**24


@dataclass(frozen=True)
class Source:
    """One file that is not packed. `size` is in bytes; for a workbook it is that of its unpacked parts."""

    name: str
    open: Callable[[], IO[bytes]]
    size: int

    def content(self, most: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(most)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns the failures of the disk and of damaged archives into errors that name the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}. Check the path of the data file.") from error
        raise InputError(f"Cannot read {name}: {error}. It may be damaged or locked; save it again.") from error


def find_sources(path: Path, findings: Findings, name: str | None = None) -> list[Source]:
    """`name` stands for the path of a single file, such as an upload, in messages."""
    with reading(name or path):
        files = _files(path.expanduser(), findings)
    found, whole, size = [], name or str(path), 0
    for file in files:
        shown = name if name and len(files) == 1 else str(file)
        with reading(shown):
            for source in _unpacked(_on_disk(file, shown), whole, findings):
                found.append(source)
                limits.check_limit(whole, size := size + source.size, limits.MAX_BYTES, "bytes")
                limits.check_limit(whole, len(found), limits.MAX_FILES, "files")
    return found


def _files(path: Path, findings: Findings) -> list[Path]:
    if path.is_dir():
        files = list(path.iterdir())
    elif not path.exists() and glob.has_magic(str(path)):
        # A folder that exists is meant as it is written, brackets and all.
        root = next(parent for parent in path.parents if parent.is_dir())
        files = [root / name for name in glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)]
        files = [file for file in files if not file.is_dir()]
    else:
        return [path]
    names = sorted(f"{file}{'/' if file.is_dir() else ''}" for file in files)
    return [Path(name) for name in _data_files(str(path), names, findings)]


def _data_files(container: str, names: Sequence[str], findings: Findings) -> list[str]:
    """Leaves out what comes with data, such as checksums and notes. A .txt file is data if nothing else is."""
    limits.check_limit(container, len(names), limits.MAX_FILES, "files")
    visible = [
        name
        for name in names
        if not PurePath(name).name.startswith((".", "~$")) and not name.lower().endswith(_SIDE_SUFFIXES)
    ]
    files = [name for name in visible if not name.endswith("/")]
    plain = [name for name in files if not PurePath(name).name.lower().startswith(("readme", "licen"))]
    chosen = [name for name in files if PurePath(name).suffix.lower() in _DATA_SUFFIXES.split()] or plain
    if not chosen:
        raise InputError(f"There are no data files in {container}. Name a file, a folder of them, or a glob.")
    if others := sorted(set(visible) - set(chosen)):
        shown = ", ".join(PurePath(name).name for name in others[:5])
        findings.warnings.append(f"{container}: left out {counted(len(others), 'name')} not known as data: {shown}.")
    return chosen


def _on_disk(file: Path, name: str) -> Source:
    if file.is_file():
        return Source(name, lambda: file.open("rb"), file.stat().st_size)
    with file.open("rb") as stream:  # a pipe can be read only once
        content = bytearray()
        while block := stream.read(_BLOCK):
            content += block
            limits.check_limit(name, len(content), limits.MAX_BYTES, "bytes")
    return Source(name, partial(io.BytesIO, bytes(content)), len(content))


def _unpacked(source: Source, whole: str, findings: Findings, depth: int = 0, magic: bytes = b"") -> Iterator[Source]:
    """Archives are only measured here. A file is unpacked when it is read, so one at a time is in memory."""
    limits.check_limit(whole, source.size, limits.MAX_BYTES, "bytes")
    limits.check_limit(whole, depth, limits.MAX_NESTING, "archives inside one another")
    magic = magic or source.content(8)
    if opener := next((opener for start, opener in _COMPRESSIONS.items() if magic.startswith(start)), None):
        with source.open() as packed, opener(packed) as stream:  # these formats state no size that can be trusted
            magic = stream.read(8)
            size = len(magic)
            while block := stream.read(_BLOCK):
                limits.check_limit(whole, size := size + len(block), limits.MAX_BYTES, "bytes")
        inner = Source(source.name, partial(_decompress, source, opener), size)
        yield from _unpacked(inner, whole, findings, depth + 1, magic)
    elif magic.startswith(ZIP_MAGIC):
        yield from _members(source, whole, findings, depth)
    else:
        yield source


def _members(source: Source, whole: str, findings: Findings, depth: int) -> Iterator[Source]:
    with source.open() as packed, zipfile.ZipFile(packed) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        size = sum(member.file_size for member in members)  # zipfile unpacks no more than is declared
        limits.check_limit(whole, size, limits.MAX_BYTES, "bytes")
        names = [member.filename for member in members]
        if "[Content_Types].xml" in names:  # a workbook
            yield Source(source.name, source.open, size)
            return
        chosen = set(_data_files(source.name, names, findings))
        for member in sorted(members, key=lambda member: member.filename):
            if member.filename in chosen:
                inner = Source(f"{source.name}/{member.filename}", partial(_extract, source, member), member.file_size)
                with archive.open(member) as stream:
                    yield from _unpacked(inner, whole, findings, depth + 1, stream.read(8))


def _decompress(source: Source, opener: Callable[[IO[bytes]], Any]) -> IO[bytes]:
    with source.open() as packed, opener(packed) as stream:
        return io.BytesIO(stream.read())


def _extract(source: Source, member: zipfile.ZipInfo) -> IO[bytes]:
    with source.open() as packed, zipfile.ZipFile(packed) as archive, archive.open(member) as stream:
        return io.BytesIO(stream.read(member.file_size + 1))
