"""Reads the wanted columns of a file or a DataFrame. A text file's columns stay text."""

import csv
import json
import re
import tempfile
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.config import Source
from recsys.database import query, render
from recsys.errors import InputError

TEXT_ENDINGS = (".csv", ".tsv", ".txt")
PARQUET_ENDINGS = (".parquet", ".pq")
MAX_ROW_BYTES = 16_000_000
_HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class RawTable:
    header: list[str]  # every column, as the source spells it
    table: pa.Table  # the wanted ones
    delimiter: str | None = None


@dataclass(frozen=True)
class Rows:
    """Values straight from a caller: one mapping, or a list of them. `label` is the argument's name."""

    label: str
    given: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    columns: Sequence[str] = ()  # that it has even with no rows

    def place(self, name: str, row: int) -> str:
        return f"{self.label}.{name}" if isinstance(self.given, Mapping) else f"{self.label}[{row - 1}].{name}"


@lru_cache(4_096)
def fold(name: str) -> str:
    """The form in which column names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def read(source: Source, folder: Path, wanted: Collection[str], encoding_option: str, keeps_all: bool) -> RawTable:
    """With `keeps_all`, a file's other columns are read too."""
    folded = {fold(name) for name in wanted}
    if isinstance(source.frame, Rows):
        return _read_rows(source.frame, folded)
    if source.frame is not None:
        return _read_frame(source.frame, folded)
    path = folder / Path(source.path).expanduser()
    if not path.exists():
        raise InputError(f"{source.path}: there is no such file in {path.parent}.")
    try:
        if path.suffix.lower() in PARQUET_ENDINGS:
            header = pq.ParquetDataset(path).schema.names
            return RawTable(
                header, pq.read_table(path, columns=[name for name in header if keeps_all or fold(name) in folded])
            )
        if path.suffix.lower() in TEXT_ENDINGS:
            return _read_text(path, source.encoding, folded, keeps_all)
    except UnicodeError:
        raise InputError(
            f"{source.path} is not {source.encoding} text.\n"
            f"Save it as UTF-8, or give its encoding, such as cp1252 or utf-16, in {encoding_option}."
        ) from None
    except LookupError:
        raise InputError(f'{encoding_option}: "{source.encoding}" is not an encoding.') from None
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot read {source.path}: {error}") from None
    raise InputError(f"{source.path}: cannot read this kind of file. Use .csv, .tsv or .parquet.")


def _read_frame(frame: Any, wanted: Collection[str]) -> RawTable:
    header = [str(name) for name in frame.columns]
    return _of_columns(header, len(frame), wanted, lambda place: frame.iloc[:, place])


def _read_rows(rows: Rows, wanted: Collection[str]) -> RawTable:
    each = [rows.given] if isinstance(rows.given, Mapping) else rows.given
    keys = list(dict.fromkeys(chain(rows.columns, *each)))
    return _of_columns(list(map(str, keys)), len(each), wanted, lambda place: [row.get(keys[place]) for row in each])


def _of_columns(header: list[str], rows: int, wanted: Collection[str], values: Callable[[int], Any]) -> RawTable:
    chosen = [place for place, name in enumerate(header) if fold(name) in wanted]
    columns, names = (
        [pa.nulls(rows), *(from_values(values(place)) for place in chosen)],
        ["", *(header[place] for place in chosen)],
    )
    return RawTable(header, pa.table(columns, names=names).remove_column(0))  # keeps its length with no column left


def from_values(values: Any) -> pa.Array:
    """From a Series or a list."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, which are then read as a text file's would be
        return pa.array(
            pd.Series(values, dtype=object).map(_as_text, na_action="ignore"), pa.string(), from_pandas=True
        )


def _as_text(value: Any) -> str:
    return json.dumps(list(map(str, value)), ensure_ascii=False) if isinstance(value, list) else str(value)


def _read_text(path: Path, encoding: str, wanted: Collection[str], keeps_all: bool) -> RawTable:
    with path.open(encoding=encoding) as text, tempfile.NamedTemporaryFile("w", encoding="utf-8") as body:
        lines = [line.removeprefix("\ufeff") for line in islice(text, _HEADER_WITHIN_LINES)]
        if not any(line.strip() for line in lines):
            raise InputError(f"{path.name} is empty.")
        delimiter, header, lines_above = _find_header(lines, wanted)
        chosen = [place for place, name in enumerate(header) if keeps_all or fold(name) in wanted]
        if not chosen:
            return RawTable(header, pa.table({}))
        # DuckDB gets the rows alone, in UTF-8 and with one kind of line ending.
        body.writelines("\n" if line.isspace() else line for line in chain(lines[lines_above:], text))
        body.flush()
        sql = render(
            "read_csv", path=body.name, delimiter=delimiter, width=len(header), chosen=chosen, row_bytes=MAX_ROW_BYTES
        )
        try:
            table = query(sql)
        except duckdb.Error as error:
            raise InputError(_describe_bad_row(path.name, str(error), lines_above, len(header))) from None
    return RawTable(header, table.rename_columns([header[place] for place in chosen]), delimiter)


def _find_header(lines: Sequence[str], wanted: Collection[str]) -> tuple[str, list[str], int]:
    """The delimiter, the header and the line that it ends on: the row that names the most wanted columns."""
    rows = []
    for delimiter in ",;\t|":
        reader = csv.reader((line[:100_000] for line in lines), delimiter=delimiter, skipinitialspace=True)
        try:
            rows += [(delimiter, row, reader.line_num) for row in reader]
        except csv.Error:  # a field too long to be a column's name; the header may still be the first line
            rows.append((delimiter, lines[0].rstrip("\n").replace('"', "").split(delimiter), 1))
    return max(rows, key=lambda row: (len({fold(cell) for cell in row[1]}.intersection(wanted)), -row[2], len(row[1])))


def _describe_bad_row(name: str, message: str, lines_above: int, width: int) -> str:
    line = re.search(r"Error on Line: (\d+)", message)
    where = f"{name}, line {int(line[1]) + lines_above:,}" if line else name
    if "Expected Number of Columns" in message:
        return f"{where}: the row does not have the header's {width} columns.\nQuote values that hold the separator."
    if "Maximum line size" in message:
        return f"{where}: the row is over {MAX_ROW_BYTES // 10**6} MB.\nLook for a quote that is never closed."
    return f'{where}: a quote is out of place.\nClose it, and write a quote inside a quoted value as "".'
