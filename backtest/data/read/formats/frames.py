"""Tables whose columns have types already: a DataFrame, Parquet and Feather."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.names import prices_named
from backtest.data.read.table import (
    FRAME,
    SAMPLE_ROWS,
    Cells,
    Column,
    Table,
    as_text,
    blanks,
    cell_text,
    column_of,
    tidy,
)
from backtest.errors import InputError

_TWO_LEVELS = re.compile(r"\('(.*)', '(.*)'\)")  # as pandas writes a column's name: ('Close', 'AAA')


def read_frame(frame: pd.DataFrame) -> Table:
    """The levels of its index count as columns, and the names in a column's levels as one name."""
    index = frame.index
    levels = [] if isinstance(index, pd.RangeIndex) else [index.get_level_values(at) for at in range(index.nlevels)]
    parts = [label if isinstance(label, tuple) else (label,) for label in frame.columns]
    header = [[""] * len(levels) + list(map(cell_text, level)) for level in zip(*parts, strict=False)]
    # A level that is the same throughout is one ticker, and may be a word such as LOW.
    varied = [level for level in zip(*parts, strict=False) if len(set(map(cell_text, level)) - {""}) > 1]
    parts = list(zip(*varied, strict=True)) if frame.columns.nlevels > 1 and varied else parts
    labels = [cell_text(level.name) for level in levels] + [" ".join(map(cell_text, part)).strip() for part in parts]
    series = [pd.Series(level) for level in levels] + [values for _, values in frame.items()]
    unnamed = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    return _typed_table(
        FRAME,
        None if unnamed else labels,
        [_arrow(each.iloc[:SAMPLE_ROWS]) for each in series],
        lambda position: _arrow(series[position]),
        range(len(frame)),
        {"format": "DataFrame"},
        time_index=isinstance(index, pd.DatetimeIndex | pd.PeriodIndex),
        levels=header,
    )


def _arrow(values: pd.Series) -> Column:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype.kind not in "iufM" and not isinstance(values.dtype, pd.StringDtype):
        return column_of(values.tolist())
    array = pa.array(values.astype(np.float64) if values.dtype.kind == "f" else values)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def read_arrow(source: Source, kind: str) -> Table:
    import pyarrow.dataset  # slow to import, and most files are text

    try:
        form = pyarrow.dataset.ParquetFileFormat() if kind == "parquet" else pyarrow.dataset.IpcFileFormat()
        fragment = form.make_fragment(pa.py_buffer(source.content()))
        limits.check_limit(source.name, fragment.count_rows(), limits.MAX_ROWS, "rows")
        if kind == "parquet":
            size = sum(group.total_byte_size for group in fragment.row_groups)
            limits.check_limit(source.name, size, limits.MAX_BYTES, "bytes")
        batches, size = [], 0
        for batch in fragment.to_batches(use_threads=False):
            batch.validate(full=True)
            batches.append(batch)
            limits.check_limit(source.name, size := size + batch.nbytes, limits.MAX_BYTES, "bytes")
        table = pa.Table.from_batches(batches, fragment.physical_schema)
        labels = ["" if name.startswith("__index_level") else name for name in table.column_names]
        unnamed = not prices_named(labels) and all(label.isdigit() for label in labels)
        heads = [column[:SAMPLE_ROWS] for column in table.columns]
        numbers = range(1, table.num_rows + 1)
        pairs = [pair.groups() if (pair := _TWO_LEVELS.fullmatch(label)) else ("", "") for label in labels]
        levels = list(zip(*pairs, strict=True))
        return _typed_table(
            source.name, None if unnamed else labels, heads, table.column, numbers, {"format": kind}, levels=levels
        )
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {source.name} as {kind.title()}: {error!s:.200}. Save it again.") from error


def _typed_table(
    source: str,
    labels: list[str] | None,
    heads: list[Column],
    column: Callable[[int], Column],
    numbers: range,
    form: dict[str, str],
    *,
    time_index: bool = False,
    levels: Sequence[Sequence[str]],
) -> Table:
    if not numbers or not heads:
        raise InputError(f"{source} holds no bars.")

    def read(positions: Collection[int]) -> Cells:
        columns = {position: tidy(column(position)) for position in positions}
        return Cells(source, columns, np.arange(numbers.start, numbers.stop), "row")

    sample = [list(row) for row in zip(*map(_sample, heads), strict=True)]
    return Table(source, labels, sample, read, form, time_index=time_index, levels=levels)


def _sample(head: Column) -> list[str]:
    head = tidy(head)
    texts = map(cell_text, (head if pa.types.is_floating(head.type) else as_text(head)).to_pylist())
    return ["" if blank else text for text, blank in zip(texts, blanks(head), strict=True)]
