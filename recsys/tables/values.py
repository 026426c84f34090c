"""Turns a column, of text or already typed, into the kind that the config says it is."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import whole
from recsys.config import Kind
from recsys.tables.dates import as_date, as_step
from recsys.tables.labels import as_category, as_id, as_set
from recsys.tables.numbers import as_flag, as_integer, as_number, as_outcome
from recsys.tables.raw import decoded
from recsys.tables.spelling import (
    BadValues,
    Spelling,
    any_true,
    as_text,
    as_token,
    by_distinct,
    is_list,
    is_number,
)

ValueKind = Kind | Literal["id", "integer", "flag", "outcome", "date", "step", "position"]

INFERRED: tuple[ValueKind, ...] = ("integer", "number", "flag", "date", "text", "set")
"""A column is of the first of these kinds that fits all of its values."""

READINGS = ("flag", ".", ",", "dmy", "mdy")
"""Where parts of a column call for different readings, the first of these binds the rest."""

_PLAIN_TYPES = (pa.string(), pa.int64(), pa.list_(pa.string()))


def parse(column: pa.Array | pa.ChunkedArray, kind: ValueKind, spelling: Spelling) -> pa.Array:
    """Raises BadValues rather than drop or guess."""
    column = decoded(whole(column))
    if len(column) == 1 and kind in ("id", "category", "set") and (value := _small(column)) is not None:
        return _parse_one(value, column.type, kind, spelling.missing)
    return _PARSERS[kind](column, spelling)


def _small(column: pa.Array) -> Any:
    """Its one value as a key for a cache, unless that is long or unusual."""
    value = column[0].as_py() if column.type in _PLAIN_TYPES else None
    return None if len(str(value)) > 200 else tuple(value) if isinstance(value, list) else value


@lru_cache(20_000)
def _parse_one(value: Any, given_as: pa.DataType, kind: ValueKind, missing: tuple[str, ...]) -> pa.Array:
    """Online, the same few values come again and again, and Arrow's cost is all in the call."""
    return _PARSERS[kind](pa.array([value], given_as), Spelling(missing))


def infer(column: pa.Array, spelling: Spelling, at_least: ValueKind = "integer") -> ValueKind:
    """The kind of a column that the config does not declare, judged from all of its values."""
    if is_list(column):
        return "set"
    if pa.types.is_boolean(column.type):
        return "flag"
    if pa.types.is_temporal(column.type):
        return "date"
    if is_number(column):
        return "integer" if pa.types.is_integer(column.type) else "number"
    distinct = as_text(column.unique(), spelling)
    if any_true(pc.match_substring_regex(distinct, r"^0\d+$|^\d{19,}$")):
        return "text"
    for kind in INFERRED[INFERRED.index(at_least) : INFERRED.index("text")]:
        try:
            if parse(distinct, kind, replace(spelling, settled=[*spelling.settled])).null_count < len(distinct):
                return kind
        except BadValues as bad:
            if bad.option:  # it is of this kind, and reading it will ask for the option
                return kind
    return "text"


def is_blank(column: pa.Array, spelling: Spelling) -> bool:
    return not len(as_token(column.unique(), spelling).drop_null())


_PARSERS: dict[ValueKind, Callable[[pa.Array, Spelling], pa.Array]] = {
    "id": by_distinct(as_id),
    "category": by_distinct(as_category),
    "set": as_set,
    "text": as_text,
    "number": as_number,
    "integer": by_distinct(as_integer),
    "flag": by_distinct(as_flag),
    "outcome": by_distinct(as_outcome),
    "date": as_date,
    "step": as_step,
    "position": as_step,
}
