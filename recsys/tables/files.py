"""Reads the wanted columns of a file or a DataFrame. A text file's columns stay text."""

import csv
import re
import tempfile
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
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


def fold(name: str) -> str:
    """The form in which column names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def read(source: Source, folder: Path, wanted: Collection[str], encoding_option: str, keeps_all: bool) -> RawTable:
    """With `keeps_all`, a file's other columns are read too."""
    folded = {fold(name) for name in wanted}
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
    chosen = [place for place, name in enumerate(header) if fold(name) in wanted]
    columns = [pa.nulls(len(frame)), *(from_series(frame.iloc[:, place]) for place in chosen)]
    names = ["", *(header[place] for place in chosen)]
    return RawTable(header, pa.table(columns, names=names).remove_column(0))  # keeps its length with no column left


def from_series(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, which are then read as a text file's would be
        return pa.array(series.map(str, na_action="ignore"), pa.string(), from_pandas=True)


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
