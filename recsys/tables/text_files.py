"""CSV and its kin, whose columns stay text, and JSON Lines."""

import csv
import io
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from recsys.database import connect, render
from recsys.errors import InputError
from recsys.tables.raw import HEADER_WITHIN_ROWS, ROWS_AT_ONCE, RawTable, Rows, Wanted, fold

MAX_ROW_BYTES = 16_000_000


def _open(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), encoding)  # which unpacks .gz


def read_delimited(path: Path, encoding: str, wanted: Wanted) -> Iterator[RawTable]:
    with _open(path, encoding) as text, tempfile.NamedTemporaryFile("w", encoding="utf-8") as body:
        lines = [line.removeprefix("\ufeff") for line in islice(text, HEADER_WITHIN_ROWS)]
        if not any(line.strip() for line in lines):
            raise InputError(f"{path.name} is empty.")
        layout = max((_Layout.of(lines, delimiter, wanted) for delimiter in ",;\t|"), key=lambda each: each.fit)
        header, chosen = layout.header, wanted.places(layout.header)
        names, done = [header[place] for place in chosen], 0
        nothing = pa.schema([(name, pa.string()) for name in names]).empty_table()
        yield (empty := RawTable(header, nothing, False, layout.delimiter == ";"))
        if not chosen:
            return
        # DuckDB gets the rows alone, in UTF-8 and with one kind of line ending.
        body.writelines("\n" if line.isspace() else line for line in chain(lines[layout.lines_above :], text))
        body.flush()
        for rows in _split(body.name, path.name, layout, chosen):
            if (is_torn := rows["is_torn"].to_numpy()).any():
                raise InputError(
                    f"{path.name}, row {done + is_torn.argmax() + 1:,}: a value that starts with a quote runs over "
                    'tabs and lines.\nPut quotes around that value, and write each quote inside it as "".'
                )
            is_filled = rows["is_filled"].to_numpy()
            rows = rows.drop_columns(["is_filled", "is_torn"]).rename_columns(names)
            filled = rows if is_filled.all() else rows.filter(is_filled)
            yield replace(empty, table=filled, numbers=done + np.flatnonzero(is_filled) + 1)
            done += len(rows)


def _split(body: str, name: str, layout: "_Layout", chosen: list[int]) -> Iterator[pa.Table]:
    sql = render("read_csv", path=body, layout=layout, chosen=chosen, row_bytes=MAX_ROW_BYTES)
    try:
        with connect() as connection:
            yield from map(pa.table, connection.execute(sql).to_arrow_reader(ROWS_AT_ONCE))
    except (duckdb.Error, OSError) as error:  # Arrow's reader passes DuckDB's on as the latter
        raise InputError(_describe_bad_row(name, str(error), layout)) from None


@dataclass(frozen=True)
class _Layout:
    """`fit` is greatest for the delimiter that finds the most wanted columns, and then for the most regular."""

    delimiter: str
    header: list[str]
    lines_above: int  # the rows
    fit: tuple[int, ...]

    @classmethod
    def of(cls, lines: Sequence[str], delimiter: str, wanted: Wanted) -> "_Layout":
        reader = csv.reader((line[:100_000] for line in lines), delimiter=delimiter, skipinitialspace=True)
        try:
            rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        except csv.Error:  # a field too long to be a column's name; the header may still be the first line
            rows, ends = (lines[0].rstrip("\n").replace('"', "").split(delimiter),), (1,)
        header = rows[place := wanted.header_among(rows)]
        alike = Counter(map(len, rows[place:]))[len(header)] * (len(header) > 1)
        return cls(delimiter, header, ends[place], (wanted.found_in(header), alike, len(header)))


def _describe_bad_row(name: str, message: str, layout: _Layout) -> str:
    line = re.search(r"Error on Line: (\d+)", message)
    where = f"{name}, line {int(line[1]) + layout.lines_above:,}" if line else name
    if "Expected Number of Columns" in message:
        width = len(layout.header)
        return f"{where}: the row does not have the header's {width} columns.\nQuote values that hold the separator."
    if "Maximum line size" in message:
        return f"{where}: the row is over {MAX_ROW_BYTES // 10**6} MB.\nLook for a quote that is never closed."
    return f'{where}: a quote is out of place.\nClose it, and write a quote inside a quoted value as "".'


def read_json_lines(path: Path, encoding: str, wanted: Wanted) -> Iterator[RawTable]:
    spelled: dict[str, str] = {}
    with _open(path, encoding) as text:
        objects = _objects(text, path.name)
        while some := list(islice(objects, ROWS_AT_ONCE)):
            piece = Rows(path.name, some).read(wanted)
            for name in piece.header:
                if (first := spelled.setdefault(fold(name), name)) != name and fold(name) in wanted.folded:
                    raise InputError(f'{path.name} has both "{first}" and "{name}". Spell the key one way.')
            yield replace(piece, is_typed=False)
    if not spelled:
        raise InputError(f"{path.name} is empty.")


def _objects(text: io.TextIOWrapper, name: str) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_BYTES), ""), 1):
        if not (line := line.removeprefix("\ufeff").strip()):
            continue
        try:
            found = json.loads(line)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise InputError(
                f"{name}, line {number:,}: this is not a JSON object of up to {MAX_ROW_BYTES // 10**6} MB.\n"
                'Write each row on a line of its own, like {"id": 1}.'
            )
        yield found
