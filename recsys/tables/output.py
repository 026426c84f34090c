"""Writes results, chunk by chunk, in the format that the file's ending asks for."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from recsys.errors import InputError
from recsys.progress import log
from recsys.tables.sources import JSON_LINES_ENDINGS, PARQUET_ENDINGS

_TEXT = (pa.string(), pa.large_string())


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: cannot write this kind of file. Use .csv, .tsv, .xlsx, .jsonl or .parquet.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and any(each.exists() and each.samefile(path) for each in inputs):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Name another file.")


def write(chunks: Iterable[pa.Table], path: Path) -> int:
    """There is at least one chunk. Returns the number of rows. The file appears whole or not at all."""
    unfinished, sizes = path.with_name(f".{path.name}.{uuid4().hex}"), []

    def counted() -> Iterator[pa.Table]:
        for chunk in chunks:
            sizes.append(len(chunk))
            yield chunk

    try:
        _WRITERS[path.suffix.lower()](counted(), unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return sum(sizes)


def _write_parquet(chunks: Iterator[pa.Table], path: Path) -> None:
    with pq.ParquetWriter(path, (first := next(chunks)).schema) as writer:
        for chunk in chain([first], chunks):
            writer.write_table(chunk)


def _write_delimited(delimiter: str, chunks: Iterator[pa.Table], path: Path) -> None:
    is_altered = False
    with path.open("wb") as file:
        for place, given in enumerate(map(_flat, chunks)):
            safe = _without_formulas(given)
            columns = zip(safe.columns, given.columns, strict=True)
            is_altered |= any(old.type in _TEXT and new != old for new, old in columns)
            pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=not place, delimiter=delimiter))
    if is_altered:
        log.warning("Text that a spreadsheet would run as a formula got a leading apostrophe. Other formats keep it.")


def _write_json_lines(chunks: Iterator[pa.Table], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row in chain.from_iterable(chunk.to_pylist() for chunk in chunks):
            cells = {name: _finite(value) for name, value in row.items()}
            print(json.dumps(cells, default=str, ensure_ascii=False), file=file)


def _write_workbook(chunks: Iterator[pa.Table], path: Path) -> None:
    """Text is written as text, whatever it starts with, and so are numbers too long for Excel's 15 digits."""
    import xlsxwriter

    first = next(chunks)
    rows = (zip(*(each.to_pylist() for each in _flat(chunk).columns), strict=True) for chunk in chain([first], chunks))
    settings = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(path, settings) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(chain([first.column_names], chain.from_iterable(rows))):
            for column, value in enumerate(map(_finite, cells)):
                is_text = isinstance(value, str | bytes) or (
                    isinstance(value, int | Decimal) and len(f"{value:.0f}") > 15
                )
                is_text |= isinstance(value, datetime) and value.year < 1900
                if sheet.write_string(row, column, str(value)) if is_text else sheet.write(row, column, value):
                    raise InputError("Excel holds 1,048,576 rows, and 32,767 characters a cell. Write .csv instead.")


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _flat(table: pa.Table) -> pa.Table:
    """A text file's cell holds a list as JSON."""

    def flat(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if pa.types.is_nested(column.type):
            cells = (json.dumps(each, default=str, ensure_ascii=False) for each in column.to_pylist())
            return pc.if_else(column.is_valid(), pa.array(cells, pa.string()), None)
        if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_binary(column.type):
            return pa.array([None if each is None else str(each) for each in column.to_pylist()], pa.string())
        return column

    return pa.table([flat(column) for column in table.columns], names=table.column_names)


def _without_formulas(table: pa.Table) -> pa.Table:
    """An apostrophe keeps a spreadsheet from running text such as =1+1. Negative numbers need none."""

    def as_text(column: pa.Array) -> pa.Array:
        if column.type not in _TEXT:
            return column
        guarded = pc.replace_substring_regex(column, r"^(\s*[-=+@])", r"'\1")
        return pc.if_else(pc.match_substring_regex(column, r"^-\d+(\.\d+)?$"), column, guarded)

    return pa.table(
        [as_text(column) for column in table.columns], names=as_text(pa.array(table.column_names)).to_pylist()
    )


_WRITERS: dict[str, Callable[[Iterator[pa.Table], Path], None]] = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".xlsx": _write_workbook,
    **dict.fromkeys(JSON_LINES_ENDINGS, _write_json_lines),
    **dict.fromkeys(PARQUET_ENDINGS, _write_parquet),
}
