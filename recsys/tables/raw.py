"""A source's columns as it holds them, before the config gives them kinds."""

import json
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import Ints

HEADER_WITHIN_ROWS = 50
ROWS_AT_ONCE = 20_000


@lru_cache(4_096)
def fold(name: str) -> str:
    """The form in which column names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader looks for. With `keeps_all`, it brings the others too."""

    folded: frozenset[str]
    keeps_all: bool = False

    @classmethod
    def of(cls, names: Collection[str], keeps_all: bool = False) -> "Wanted":
        return cls(frozenset(map(fold, names)), keeps_all)

    def places(self, header: Sequence[str]) -> list[int]:
        return [place for place, name in enumerate(header) if self.keeps_all or fold(name) in self.folded]

    def found_in(self, row: Iterable[str]) -> int:
        return len(self.folded.intersection(map(fold, row)))

    def header_among(self, rows: Sequence[Sequence[str]]) -> int:
        """The first row that names the most wanted columns or, failing any, the first that is too full for a title."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        return max(range(len(rows)), key=lambda row: (self.found_in(rows[row]), filled[row] > 0.7 * max(filled), -row))


@dataclass(frozen=True)
class RawTable:
    header: list[str]  # every column, as the source spells it
    table: pa.Table  # the wanted ones
    is_typed: bool = True  # or else its text may well stand for numbers and dates
    semicolons: bool = False
    numbers: Ints | None = None  # of the rows in their files, from 1, unless they simply count up
    files: Sequence[tuple[str, int]] = ()  # of a glob, each with its count of rows

    @property
    def row_numbers(self) -> Ints:
        return np.arange(len(self.table)) + 1 if self.numbers is None else self.numbers

    def __len__(self) -> int:
        return len(self.table)

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def __getitem__(self, rows: slice) -> "RawTable":
        """It has rows of one file at most."""
        files = [(label, rows.stop - rows.start) for label, _ in self.files]
        return replace(self, table=self.table[rows], numbers=self.row_numbers[rows], files=files)


def numbered(pieces: Iterable[RawTable]) -> Iterator[RawTable]:
    """Of one file or table, with the rows counted on from piece to piece."""
    done = 0
    for piece in pieces:
        yield replace(piece, numbers=done + piece.row_numbers)
        done += len(piece)


@dataclass(frozen=True)
class Rows:
    """Values straight from a caller: one mapping, or a list of them. `label` is the argument's name."""

    label: str
    given: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    columns: Sequence[str] = ()  # that it has even with no rows

    def place(self, name: str, row: int) -> str:
        return f"{self.label}.{name}" if isinstance(self.given, Mapping) else f"{self.label}[{row - 1}].{name}"

    def read(self, wanted: Wanted) -> RawTable:
        rows = [self.given] if isinstance(self.given, Mapping) else self.given
        keys = list(dict.fromkeys(chain(self.columns, *rows)))
        return of_columns(list(map(str, keys)), len(rows), wanted, lambda place: [row.get(keys[place]) for row in rows])


def of_columns(header: list[str], rows: int, wanted: Wanted, values: Callable[[int], Any]) -> RawTable:
    chosen = wanted.places(header)
    return RawTable(
        header, table_of([header[each] for each in chosen], [from_values(values(each)) for each in chosen], rows)
    )


def table_of(names: list[str], columns: list[Any], rows: int) -> pa.Table:
    """It keeps its length even with no column."""
    return pa.table(columns, names=names) if names else pa.table({"": pa.nulls(rows)}).remove_column(0)


def from_values(values: Any) -> pa.Array:
    """From a Series or a list. Values of mixed types become text, and are then read as a text file's would be."""
    try:
        column = pa.array(values, from_pandas=True)
        if pa.types.is_temporal(column.type) and getattr(values, "dtype", "O") == "O" and _is_mixed(values):
            raise pa.ArrowTypeError  # it would cut off times of day, and take numbers for dates
        if not isinstance(column.type, pa.BaseExtensionType):  # such as a UUID
            return decoded(column)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return as_texts(values)


def decoded(column: pa.Array) -> pa.Array:
    """Each piece of a source may have a dictionary of its own."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def as_texts(values: Any) -> pa.Array:
    return pa.array(pd.Series(values, dtype=object).map(_as_text, na_action="ignore"), pa.string(), from_pandas=True)


def _is_mixed(values: Iterable[Any]) -> bool:
    return len({(isinstance(each, date), isinstance(each, datetime)) for each in values if not pd.isna(each)}) > 1


def _as_text(value: Any) -> str:
    match value:
        case list():
            return json.dumps([str(each) for each in value if each is not None], ensure_ascii=False)
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case float() if str(value)[-4:-3] == ".":  # so that 1.234 cannot be taken for 1,234
            return f"{value}0"
        case date():
            return value.isoformat()
    return str(value)
