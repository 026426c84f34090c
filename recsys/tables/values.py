"""Turns a column, of text or already typed, into the kind that the config says it is."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints, as_lists, floats, members, paired, unpaired, whole
from recsys.config import STEP, Kind, Source
from recsys.database import query, render
from recsys.tables.raw import decoded

ValueKind = Kind | Literal["id", "integer", "flag", "outcome", "date", "step", "position"]

INFERRED: tuple[ValueKind, ...] = ("integer", "number", "flag", "date", "text", "set")
"""A column is of the first of these kinds that fits all of its values."""

READINGS = ("flag", ".", ",", "dmy", "mdy")
"""Where parts of a column call for different readings, the first of these binds the rest."""

MAX_MEMBERS = 1_000
MAX_NUMBER = 1e24  # so that sums of them still fit the model's 32-bit floats
TIME = pa.timestamp("us")
_EARLIEST, _LATEST = np.array(["1700-01-01", "2260-01-01"], "datetime64[us]").astype(np.int64)

_PLAIN_TYPES = (pa.string(), pa.int64(), pa.list_(pa.string()))
_NO_VALUE = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "\\n"]
_TRUE, _FALSE = ["true", "t", "yes", "y", "1", "1.0"], ["false", "f", "no", "n", "0", "0.0"]
_CURRENCY = r"(?i:[a-z]{1,2}\$|\p{Sc}|usd|eur|gbp|cad|aud|chf)"
_UNDECORATED = (  # in turn
    (r"[\p{Zs}'\x{2019}](\d{3})\b", r"\1"),
    (rf"^([-+(\x{{2212}}]?)\p{{Zs}}*{_CURRENCY}?\p{{Zs}}*", r"\1"),
    (rf"\p{{Zs}}*(?:{_CURRENCY}|(%))?(\)?)$", r"\1\2"),
    (r"^\((.*)\)$|^\x{2212}(.*)", r"-\1\2"),
)
_NUMERAL = {
    ".": r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?%?$",
    ",": r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?%?$",
}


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
    if _is_list(column):
        return "set"
    if pa.types.is_boolean(column.type):
        return "flag"
    if pa.types.is_temporal(column.type):
        return "date"
    if _is_number(column):
        return "integer" if pa.types.is_integer(column.type) else "number"
    distinct = _text(column.unique(), spelling)
    if _any(pc.match_substring_regex(distinct, r"^0\d+$|^\d{19,}$")):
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
    return not len(_token(column.unique(), spelling).drop_null())


def _any(mask: pa.Array) -> bool:
    return bool(whole(mask).true_count)


def _refuse(where: pa.Array, problem: str, option: str | None = None) -> None:
    if _any(where):
        raise BadValues(where, problem, option)


def _is_list(column: pa.Array) -> bool:
    return pa.types.is_nested(column.type) and hasattr(column.type, "value_type")


def _is_number(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)


def _without(column: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, None, column) if _any(where) else column


def _by_distinct(parser: Callable[[pa.Array, Spelling], pa.Array]) -> Callable[[pa.Array, Spelling], pa.Array]:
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


def _text(column: pa.Array, spelling: Spelling) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = _without(column, pc.is_nan(column))
    if column.type == pa.uuid():
        column = pa.array([each and str(each) for each in column.to_pylist()], pa.string())
    try:
        if _is_list(column):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        raise BadValues(column.is_valid(), f"is of type {column.type}, which cannot be read as text") from None
    return _without(text, pc.is_in(text, options=_blanks(spelling.missing)))


@lru_cache(64)
def _blanks(missing: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(["", *missing]))


def _token(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Text in which the usual words for "no value" can mean nothing else."""
    text = _text(column, spelling)
    return _without(text, pc.is_in(pc.utf8_lower(text), pa.array(_NO_VALUE)))


def _label(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Text in which 17, 17.0 and "17" are the same."""
    text = _text(column, spelling)
    if pa.types.is_floating(column.type):  # Arrow would write 1e+10
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**62))
        digits = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        text = _text(pc.coalesce(digits, text), spelling)
    return pc.replace_substring_regex(pc.utf8_normalize(text, "NFC"), r"^(-?\d+)\.0+$", r"\1")


def _id(column: pa.Array, spelling: Spelling) -> pa.Array:
    if pa.types.is_integer(column.type):
        return _text(column, spelling)
    if pa.types.is_floating(column.type):
        exact_below = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        _refuse(
            pc.greater_equal(pc.abs(column), exact_below), "is an id that lost digits when it was stored as a float"
        )
    ids = _label(column, spelling)
    _refuse(pc.match_substring_regex(ids, r"^\d([.,]\d+)?E\+\d+$"), "is an id that a spreadsheet has rounded")
    return ids


def _category(column: pa.Array, spelling: Spelling) -> pa.Array:
    return pc.utf8_lower(_label(column, spelling))


def _set(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Each row's distinct members, in order."""
    if _is_list(column):
        owners, parts = members(column.cast(pa.list_(column.type.value_type)))
    else:
        text = _text(column, spelling)
        # In ["a, b", "c"] the quotes delimit; elsewhere any of , ; | does.
        is_quoted = pc.match_substring_regex(text, r"""^[\[{(]\s*["'].*["']\s*,?\s*[\]})]$""")
        quoted = pc.replace_substring_regex(text, r"""^[\[{(]\s*["']|["']\s*,?\s*[\]})]$|["']\s*,?\s*["']""", "\n")
        bare = pc.replace_substring_regex(
            pc.replace_substring_regex(text, r'^[\[{]"?(.*?)"?[\]}]$', r"\1"), '"?[,;|]"?', "\n"
        )
        owners, parts = members(pc.split_pattern(pc.if_else(is_quoted, quoted, bare), "\n"))
    values = _by_distinct(_category)(parts, spelling)
    distinct = values.unique().drop_null().sort()
    pairs = paired(owners[np.asarray(values.is_valid())], pc.index_in(values.drop_null(), distinct).to_numpy())
    owners, member = unpaired(np.unique(pairs))
    _refuse(pa.array(np.bincount(owners) > MAX_MEMBERS), f"has more than {MAX_MEMBERS:,} members")
    return as_lists(owners, distinct.take(member), len(column))


def _number(column: pa.Array, spelling: Spelling) -> pa.Array:
    if _is_number(column) or pa.types.is_boolean(column.type):
        numbers = column.cast(pa.float64(), safe=False)
        numbers = _without(numbers, pc.is_nan(numbers))
        if spelling.missing:
            numbers = _without(numbers, pc.is_in(numbers, _numerals(pa.array(spelling.missing), ".").drop_null()))
    else:
        numbers = _by_distinct(_written_number)(column, spelling)
    if (is_beyond := np.abs(floats(numbers)) > MAX_NUMBER).any():
        raise BadValues(pa.array(is_beyond), f"is beyond the limit of {MAX_NUMBER:g}")
    return numbers


def _numerals(text: pa.Array, decimal: str) -> pa.Array:
    """Null where the text is not a number with this decimal mark."""
    valid = pc.if_else(pc.match_substring_regex(text, _NUMERAL[decimal]), text, None)
    digits = pc.replace_substring_regex(valid, r"[,%]" if decimal == "." else r"[.%]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return pc.if_else(pc.ends_with(valid, "%"), pc.divide(numbers, 100.0), numbers)


def _written_number(column: pa.Array, spelling: Spelling) -> pa.Array:
    text = written = _token(column, spelling)
    is_bare = not _any(pc.match_substring_regex(written, r"[^-0-9.]"))
    for pattern, replacement in () if is_bare else _UNDECORATED:
        text = pc.replace_substring_regex(text, pattern, replacement)
    marks = [spelling.decimal] if spelling.decimal else [".", ","]
    is_in_doubt = spelling.semicolons or spelling.settled or _any(pc.match_substring_regex(written, rf",|{_CURRENCY}"))
    if not (spelling.decimal or is_in_doubt):
        marks = ["."]
    elif not spelling.decimal and _any(pc.match_substring_regex(written, r"^[-(]?[$£] ?[1-9]\d{0,2},\d{3}\b")):
        marks = spelling.settled[:] = ["."]
    elif not (spelling.decimal or spelling.settled):
        spelling.settled[:] = marks
    readings = {mark: _numerals(text, mark) for mark in marks}
    return _only_reading(text, readings, spelling, "a number", 'decimal: "." or decimal: ","')


def _only_reading(
    text: pa.Array, readings: dict[str, pa.Array], spelling: Spelling, noun: str, option: str
) -> pa.Array:
    """The reading that fits every value. Where two do and disagree, only the column's past can choose."""
    if spelling.is_binding:
        readings = {name: each for name, each in readings.items() if name in spelling.settled} or readings
    name, *others = sorted(readings, key=lambda each: (readings[each].null_count, each not in spelling.settled))
    best = readings[name]
    _refuse(pc.and_(text.is_valid(), best.is_null()), f"is not {noun}")
    for other in others if spelling.settled != [name] else []:
        if readings[other].null_count == best.null_count:
            _refuse(pc.not_equal(best, readings[other]), f"can be read as {noun} in two ways", option)
        else:
            spelling.settled[:] = [name]
    return best


def _integer(column: pa.Array, spelling: Spelling) -> pa.Array:
    text = column if pa.types.is_integer(column.type) else _token(column, spelling)
    if text is not column:
        _refuse(pc.invert(pc.match_substring_regex(text, r"^-?\d{1,18}$")), "is not a whole number")
    return text.cast(pa.int64(), safe=False)


def _flag(column: pa.Array, spelling: Spelling) -> pa.Array:
    words = pc.utf8_lower(_token(column, spelling))
    _refuse(pc.and_(words.is_valid(), pc.invert(pc.is_in(words, pa.array(_TRUE + _FALSE)))), "is not true or false")
    return pc.if_else(words.is_valid(), pc.is_in(words, pa.array(_TRUE)), None)


def _outcome(column: pa.Array, spelling: Spelling) -> pa.Array:
    """A number, or true and false as 1 and 0."""
    if _is_number(column) or pa.types.is_boolean(column.type):
        return _number(column, spelling)
    words = pa.array([word for word in _TRUE + _FALSE if word.isalpha()])
    if _any(pc.is_in(pc.utf8_lower(_text(column, spelling)), words)):
        spelling.settled[:] = ["flag"]
    return _number(_flag(column, spelling) if spelling.settled == ["flag"] else column, spelling)


def _date(column: pa.Array, spelling: Spelling) -> pa.Array:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        dates = column.cast(TIME, safe=False)
        if spelling.missing:
            stand_ins = _dates(pa.array(spelling.missing), spelling.date_order or "dmy").drop_null()
            dates = _without(dates, pc.is_in(dates, stand_ins))
    else:
        dates = _by_distinct(_written_date)(column, spelling)
    since_1970 = floats(dates.cast(pa.int64()))
    _refuse(pa.array((since_1970 < _EARLIEST) | (since_1970 > _LATEST)), "is not a date between 1700 and 2260")
    return dates


def _dates(text: pa.Array, order: str) -> pa.Array:
    sql = render("read_dates", order="%d %m" if order == "dmy" else "%m %d")
    return whole(query(sql, texts=pa.table({"text": text}))["time"])


def _written_date(column: pa.Array, spelling: Spelling) -> pa.Array:
    text = _token(column, spelling)
    orders = [spelling.date_order or "dmy"]
    if not spelling.date_order and _any(pc.match_substring_regex(text, r"^\d{1,2}[-/.]\d")):
        orders.append("mdy")
    readings = {order: _dates(text, order) for order in orders}
    return _only_reading(text, readings, spelling, "a date", "date_order: dmy or date_order: mdy")


def _step(column: pa.Array, spelling: Spelling) -> pa.Array:
    microseconds = pc.round(pc.multiply(_number(column, spelling), float(STEP)))
    _refuse(pc.greater(pc.abs(microseconds), 8e15), "is beyond the limit of 8e12 steps")
    return microseconds.cast(pa.int64()).cast(TIME)


_PARSERS: dict[ValueKind, Callable[[pa.Array, Spelling], pa.Array]] = {
    "id": _by_distinct(_id),
    "category": _by_distinct(_category),
    "set": _set,
    "text": _text,
    "number": _number,
    "integer": _by_distinct(_integer),
    "flag": _by_distinct(_flag),
    "outcome": _by_distinct(_outcome),
    "date": _date,
    "step": _step,
    "position": _step,
}
