"""Reads CSV and its relatives, a block at a time, so that every row knows its line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from backtest.data.findings import counted
from backtest.data.read import limits
from backtest.data.read.files import Source, reading
from backtest.data.read.formats.grid import find_layout, looks_like_bar
from backtest.data.read.names import prices_named
from backtest.data.read.table import SAMPLE_ROWS, Cells, Column, Table, filled_width, tidy
from backtest.errors import InputError
from features.arrays import Ints

_BLOCK_CHARACTERS = 2**22
_SHORT_ROW = 20  # bytes
_LONGEST_LINE = 2**20
# A whole row in one pair of quotes, as a spreadsheet saves a file whose separator it did not know.
_WRAPPED = re.compile(r'^"((?:[^"\n]|"")*+)"$', re.MULTILINE)
_WORD = re.compile(r'"[^"]*"|[^ \t]+')
_SPACES = " "  # as a separator, any run of them


def read_delimited(source: Source, head: str, encoding: str) -> Table:
    lines = re.split(r"\r\n?|\n", head, maxsplit=SAMPLE_ROWS)[:SAMPLE_ROWS]
    wrapped = all(_WRAPPED.fullmatch(line) for line in lines[:-1] or lines if line)  # the last may be cut short
    lines = _unwrap("\n".join(lines)).split("\n") if wrapped else lines
    separator = _find_separator(lines)
    layout = find_layout(source.name, _split(lines, separator))
    body = _Body(source, encoding, separator, layout.start, len(layout.sample[0]), wrapped)
    form = {"format": "csv", "encoding": encoding, "separator": separator}
    titles = "\n".join([line for line in lines if line.strip()][: layout.title_rows])
    return Table(
        source.name,
        layout.labels,
        layout.sample,
        body.read,
        form,
        layout.title_rows,
        preamble=titles,
        levels=layout.levels,
    )


def _unwrap(text: str) -> str:
    return _WRAPPED.sub(lambda line: line[1].replace('""', '"'), text)


def _find_separator(lines: list[str]) -> str:
    """The first, in order of trust, that splits the lines into rows of numbers."""
    signs = Counter(re.findall(r"[^\0\w\s.\"'+\-/()$%]", "".join(lines[-50:])))
    candidates = list(dict.fromkeys(["\t", ";", "|", ",", _SPACES, *(sign for sign, _ in signs.most_common(3))]))
    text = "".join(lines)
    splits = {each: _split(lines, each) for each in candidates if each in text} or {",": []}
    bars = {each: sum(map(looks_like_bar, rows)) for each, rows in splits.items()}
    if most := max(bars.values()):
        return next(each for each in splits if 2 * bars[each] > most)

    def fit(rows: list[list[str]]) -> tuple[int, int, int]:
        """The colons of a time split its row, but not the header."""
        widths = [len(row) for row in rows if row] or [0]
        return max(map(prices_named, rows), default=0), min(widths), max(widths)

    return max(splits, key=lambda each: fit(splits[each]))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """Line by line, so that a stray quote in a title swallows nothing."""
    cut = (_simplify(line[:100_000], separator) for line in lines)
    return [next(csv.reader([line], delimiter=_delimiter(separator), skipinitialspace=True), []) for line in cut]


def _delimiter(separator: str) -> str:
    return separator if separator.isascii() and separator != _SPACES else "\x1f"


def _simplify(text: str, separator: str) -> str:
    """Puts one ASCII character between the cells, as the parsers need."""
    if separator == _SPACES:
        return "\n".join("\x1f".join(_WORD.findall(line)) for line in text.split("\n"))
    return text if separator.isascii() else text.replace(separator, "\x1f")


@dataclass(frozen=True)
class _Body:
    source: Source
    encoding: str
    separator: str
    start: int
    width: int
    wrapped: bool

    def read(self, positions: Collection[int]) -> Cells:
        chunks: dict[int, list[Column]] = {position: [] for position in positions}
        numbers: list[Ints] = [np.empty(0, np.int64)]
        misshapen: dict[int, str] = {}
        line = self.start + 1
        if self.source.size > _SHORT_ROW * limits.MAX_ROWS:  # counted first, to be refused before memory is taken
            rows = sum(block.count("\n") for block in self._blocks())
            limits.check_limit(self.source.name, rows, limits.MAX_ROWS, "rows")
        for block in self._blocks():
            count = block.count("\n")
            limits.check_limit(self.source.name, line + count - 1, limits.MAX_ROWS, "rows")
            columns = self._parse_regular(block, count, positions)
            if columns is None:
                columns, lines = self._parse_irregular(block, line, positions, misshapen)
            else:
                lines = np.arange(line, line + count)
            for position, column in zip(positions, columns, strict=True):
                chunks[position] += tidy(column).chunks
            numbers.append(lines)
            line += count
        joined = {position: pa.chunked_array(parts, pa.string()) for position, parts in chunks.items()}
        return Cells(self.source.name, joined, np.concatenate(numbers), misshapen=misshapen)

    def _blocks(self) -> Iterator[str]:
        # A byte that cannot be decoded is harmless in a column that is not used, and refused in one that is.
        with reading(self.source.name), io.TextIOWrapper(self.source.open(), self.encoding, "replace") as stream:
            list(islice(stream, self.start))
            while block := stream.read(_BLOCK_CHARACTERS):
                rest = stream.readline(_LONGEST_LINE)
                limits.check_limit(self.source.name, len(rest), _LONGEST_LINE - 1, "characters in a line")
                block = _unwrap(block + rest) if self.wrapped else block + rest
                yield _simplify(block if block.endswith("\n") else f"{block}\n", self.separator)

    def _parse_regular(self, block: str, count: int, positions: Collection[int]) -> list[Column] | None:
        """Arrow's quick parser, if every line is one row of the usual width."""
        names = [str(position) for position in positions]
        content = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(self.width))), use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=_delimiter(self.separator), ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        return list(table.columns) if table.num_rows == count else None

    def _parse_irregular(
        self, block: str, first_line: int, positions: Collection[int], misshapen: dict[int, str]
    ) -> tuple[list[Column], Ints]:
        delimiter = _delimiter(self.separator)
        reader = csv.reader(io.StringIO(block, newline="\n"), delimiter=delimiter, skipinitialspace=True)
        rows, lines, line = [], [], first_line
        try:
            for row in reader:
                after = first_line + reader.line_num
                if after - line > 1 and self._swallows_bars(row):
                    raise csv.Error("it runs on over the bars below")
                if (filled := filled_width(row)) and not filled <= self.width <= len(row):
                    misshapen[line] = f"it has {counted(len(row), 'value')}, and other rows have {self.width}"
                rows.append([row[position] if position < len(row) else "" for position in positions])
                lines.append(line)
                line = after
        except csv.Error as error:
            raise InputError(
                f"{self.source.name}, line {line}: a value does not end ({error}). Close its quote."
            ) from error
        columns = [pa.chunked_array([pa.array(cells, pa.string())]) for cells in zip(*rows, strict=True)]
        return columns, np.array(lines, dtype=np.int64)

    def _swallows_bars(self, row: list[str]) -> bool:
        """A quoted note may hold line ends, but an unclosed quote would hide the rows after it."""
        inside = [line for cell in row for line in cell.split("\n")[1:]]
        return any(line.count(_delimiter(self.separator)) >= 4 for line in inside)
