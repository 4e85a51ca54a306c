"""Writes a table batch by batch, so that memory does not grow with it."""

import csv
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from daemon.exceptions import Problem
from daemon.export.cells import as_text
from daemon.export.columns import DataType, ExportColumn

Batch = Sequence[Sequence[Any]]
"""The values of some rows, column by column. SQLite gives dates as text, and booleans as 0 and 1."""
Writer = Callable[[Path, Sequence[ExportColumn], Iterable[Batch]], None]

_BOOLEANS = {None: "", False: "false", True: "true"}
_ROWS_A_GROUP = 50_000


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() == ".csv":
        return _write_csv
    if path.suffix.lower() != ".parquet":
        raise Problem("Name the file NAME.csv or NAME.parquet")
    try:
        import pyarrow  # noqa: F401
    except ModuleNotFoundError:
        raise Problem("Parquet needs pyarrow: pip install 'fundusd[parquet]'") from None
    return _write_parquet


def write_dictionary(path: Path, columns: Sequence[ExportColumn]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ((each.name, each.type, each.unit, each.description) for each in columns)
        csv.writer(file).writerows([("column", "type", "unit", "description"), *rows])


def _write_csv(path: Path, columns: Sequence[ExportColumn], batches: Iterable[Batch]) -> None:
    """Column by column and joined by hand: the csv module looks at every character of every number."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(each.name for each in columns) + "\r\n")
        for batch in batches:
            cells = (_cells(column.type, values) for column, values in zip(columns, batch, strict=True))
            file.write("\r\n".join(map(",".join, zip(*cells, strict=True))) + "\r\n")


def _cells(kind: DataType, values: Sequence[Any]) -> Iterable[str]:
    if kind is DataType.NUMBER:
        return ["" if each is None else "%.6g" % each for each in values]  # noqa: UP031 (the quickest way)
    if kind is DataType.BOOLEAN:
        return map(_BOOLEANS.__getitem__, values)
    return map(_quoted, values) if kind is DataType.TEXT else ["" if each is None else str(each) for each in values]


@lru_cache(4096)
def _quoted(text: str | None) -> str:
    if not text or text.replace(".", "").isalnum():
        return text or ""
    return '"{}"'.format(as_text(text).replace('"', '""'))


def _write_parquet(path: Path, columns: Sequence[ExportColumn], batches: Iterable[Batch]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    plain = {DataType.TEXT: pa.string(), DataType.INTEGER: pa.int64(), DataType.NUMBER: pa.float64()}
    types = plain | {DataType.DATE: pa.date32(), DataType.BOOLEAN: pa.bool_()}
    schema = pa.schema((each.name, types[each.type]) for each in columns)
    with ParquetWriter(path, schema) as file:
        group = []
        for batch in batches:
            arrays = [
                pa.array(values, plain.get(column.type)).cast(types[column.type])
                for column, values in zip(columns, batch, strict=True)
            ]
            group.append(pa.record_batch(arrays, schema))
            if sum(map(len, group)) >= _ROWS_A_GROUP:
                file.write_table(pa.Table.from_batches(group))
                group.clear()
        file.write_table(pa.Table.from_batches(group, schema))
