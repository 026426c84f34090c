"""How a source writes its values, and the steps that the parsers of all kinds share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints, whole
from recsys.config import Source

_NO_VALUE = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "\\n"]


@dataclass(frozen=True)
class Spelling:
    """How a source writes its values, as far as that is known."""

    missing: tuple[str, ...] = ()
    date_order: str | None = None
    decimal: str | None = None
    semicolons: bool = False  # such files often write 1.200 for twelve hundred
    settled: list[str] = field(default_factory=list)  # the reading that the column has called for, or both if in doubt
    is_binding: bool = False  # or else the values in hand may call for another

    @classmethod
    def of(cls, source: Source, semicolons: bool = False) -> "Spelling":
        return cls(tuple(source.missing), source.date_order, source.decimal, semicolons)


class BadValues(Exception):
    """Values that cannot be read. `option` is the source option that would settle an ambiguity."""

    def __init__(self, where: pa.Array, problem: str, option: str | None = None) -> None:
        self.rows: Ints = np.flatnonzero(where.fill_null(False))
        self.problem = problem
        self.option = option


def any_true(mask: pa.Array) -> bool:
    return bool(whole(mask).true_count)


def refuse(where: pa.Array, problem: str, option: str | None = None) -> None:
    if any_true(where):
        raise BadValues(where, problem, option)


def is_list(column: pa.Array) -> bool:
    return pa.types.is_nested(column.type) and hasattr(column.type, "value_type")


def is_number(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)


def without(column: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, None, column) if any_true(where) else column


def by_distinct(parser: Callable[[pa.Array, Spelling], pa.Array]) -> Callable[[pa.Array, Spelling], pa.Array]:
    """Gives the parser each distinct value once."""

    def parse_distinct(column: pa.Array, spelling: Spelling) -> pa.Array:
        if pa.types.is_nested(column.type):
            raise BadValues(column.is_valid(), "is a list or a record, which only the kind set can hold")
        if (len(column) == 1 and not column.null_count) or column.type == pa.uuid():
            return parser(column, spelling)
        encoded = (
            column.cast(pa.string()).dictionary_encode() if column.type == pa.null() else column.dictionary_encode()
        )
        try:
            return parser(encoded.dictionary, spelling).take(encoded.indices)
        except BadValues as bad:
            where = pc.is_in(encoded.indices, pa.array(bad.rows, encoded.indices.type))
            raise BadValues(where, bad.problem, bad.option) from None

    return parse_distinct


def as_text(column: pa.Array, spelling: Spelling) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = without(column, pc.is_nan(column))
    if column.type == pa.uuid():
        column = pa.array([each and str(each) for each in column.to_pylist()], pa.string())
    try:
        if is_list(column):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        raise BadValues(column.is_valid(), f"is of type {column.type}, which cannot be read as text") from None
    return without(text, pc.is_in(text, options=_blanks(spelling.missing)))


@lru_cache(64)
def _blanks(missing: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(["", *missing]))


def as_token(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Text in which the usual words for "no value" can mean nothing else."""
    text = as_text(column, spelling)
    return without(text, pc.is_in(pc.utf8_lower(text), pa.array(_NO_VALUE)))


def only_reading(text: pa.Array, readings: dict[str, pa.Array], spelling: Spelling, noun: str, option: str) -> pa.Array:
    """The reading that fits every value. Where two do and disagree, only the column's past can choose."""
    if spelling.is_binding:
        readings = {name: each for name, each in readings.items() if name in spelling.settled} or readings
    name, *others = sorted(readings, key=lambda each: (readings[each].null_count, each not in spelling.settled))
    best = readings[name]
    refuse(pc.and_(text.is_valid(), best.is_null()), f"is not {noun}")
    for other in others if spelling.settled != [name] else []:
        if readings[other].null_count == best.null_count:
            refuse(pc.not_equal(best, readings[other]), f"can be read as {noun} in two ways", option)
        else:
            spelling.settled[:] = [name]
    return best
