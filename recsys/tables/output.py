"""Writes results, chunk by chunk, in the format that the file's ending asks for."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from recsys.errors import InputError
from recsys.progress import log
from recsys.tables.files import PARQUET_ENDINGS

_TEXT = (pa.string(), pa.large_string())
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in (*_DELIMITERS, *PARQUET_ENDINGS):
        raise InputError(f"{path}: cannot write this kind of file. Use .csv, .tsv or .parquet.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and any(each.exists() and each.samefile(path) for each in inputs):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Name another file.")


def write(chunks: Iterable[pa.Table], path: Path) -> int:
    """Returns the number of rows. The file appears whole or not at all."""
    delimiter = _DELIMITERS.get(path.suffix.lower())
    partial = path.with_name(f".{path.name}.{uuid4().hex}")
    rows, writer, is_altered = 0, None, False
    try:
        with ExitStack() as stack:
            for chunk in chunks:
                if delimiter:
                    chunk = _without_formulas(given := _flat(chunk))
                    is_altered |= any(
                        old.type in _TEXT and new != old for new, old in zip(chunk.columns, given.columns, strict=True)
                    )
                writer = writer or stack.enter_context(_open(partial, chunk.schema, delimiter))
                writer.write_table(chunk)
                rows += len(chunk)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if is_altered:
        log.warning("Text that a spreadsheet would run as a formula got a leading apostrophe. Parquet keeps it exact.")
    return rows


def _open(path: Path, schema: pa.Schema, delimiter: str | None) -> pq.ParquetWriter | pyarrow.csv.CSVWriter:
    if delimiter is None:
        return pq.ParquetWriter(path, schema)
    return pyarrow.csv.CSVWriter(path, schema, write_options=pyarrow.csv.WriteOptions(delimiter=delimiter))


def _flat(table: pa.Table) -> pa.Table:
    """A text file's cell holds a list as JSON."""

    def flat(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if pa.types.is_nested(column.type):
            cells = (json.dumps(each, default=str, ensure_ascii=False) for each in column.to_pylist())
            return pc.if_else(column.is_valid(), pa.array(cells, pa.string()), None)
        return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column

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
