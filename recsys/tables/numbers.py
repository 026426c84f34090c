"""Parses numbers as people write them, and true and false."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import floats
from recsys.tables.spelling import (
    BadValues,
    Spelling,
    any_true,
    as_text,
    as_token,
    by_distinct,
    is_number,
    only_reading,
    refuse,
    without,
)

MAX_NUMBER = 1e24  # so that sums of them still fit the model's 32-bit floats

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


def as_number(column: pa.Array, spelling: Spelling) -> pa.Array:
    if is_number(column) or pa.types.is_boolean(column.type):
        numbers = column.cast(pa.float64(), safe=False)
        numbers = without(numbers, pc.is_nan(numbers))
        if spelling.missing:
            numbers = without(numbers, pc.is_in(numbers, _numerals(pa.array(spelling.missing), ".").drop_null()))
    else:
        numbers = by_distinct(_written_number)(column, spelling)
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
    text = written = as_token(column, spelling)
    is_bare = not any_true(pc.match_substring_regex(written, r"[^-0-9.]"))
    for pattern, replacement in () if is_bare else _UNDECORATED:
        text = pc.replace_substring_regex(text, pattern, replacement)
    marks = [spelling.decimal] if spelling.decimal else [".", ","]
    is_in_doubt = (
        spelling.semicolons or spelling.settled or any_true(pc.match_substring_regex(written, rf",|{_CURRENCY}"))
    )
    if not (spelling.decimal or is_in_doubt):
        marks = ["."]
    elif not spelling.decimal and any_true(pc.match_substring_regex(written, r"^[-(]?[$£] ?[1-9]\d{0,2},\d{3}\b")):
        marks = spelling.settled[:] = ["."]
    elif not (spelling.decimal or spelling.settled):
        spelling.settled[:] = marks
    readings = {mark: _numerals(text, mark) for mark in marks}
    return only_reading(text, readings, spelling, "a number", 'decimal: "." or decimal: ","')


def as_integer(column: pa.Array, spelling: Spelling) -> pa.Array:
    text = column if pa.types.is_integer(column.type) else as_token(column, spelling)
    if text is not column:
        refuse(pc.invert(pc.match_substring_regex(text, r"^-?\d{1,18}$")), "is not a whole number")
    return text.cast(pa.int64(), safe=False)


def as_flag(column: pa.Array, spelling: Spelling) -> pa.Array:
    words = pc.utf8_lower(as_token(column, spelling))
    refuse(pc.and_(words.is_valid(), pc.invert(pc.is_in(words, pa.array(_TRUE + _FALSE)))), "is not true or false")
    return pc.if_else(words.is_valid(), pc.is_in(words, pa.array(_TRUE)), None)


def as_outcome(column: pa.Array, spelling: Spelling) -> pa.Array:
    """A number, or true and false as 1 and 0."""
    if is_number(column) or pa.types.is_boolean(column.type):
        return as_number(column, spelling)
    words = pa.array([word for word in _TRUE + _FALSE if word.isalpha()])
    if any_true(pc.is_in(pc.utf8_lower(as_text(column, spelling)), words)):
        spelling.settled[:] = ["flag"]
    return as_number(as_flag(column, spelling) if spelling.settled == ["flag"] else column, spelling)
