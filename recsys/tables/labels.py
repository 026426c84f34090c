"""Parses ids, categories and sets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import as_lists, members, paired, unpaired
from recsys.tables.spelling import Spelling, as_text, by_distinct, is_list, refuse

MAX_MEMBERS = 1_000


def _label(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Text in which 17, 17.0 and "17" are the same."""
    text = as_text(column, spelling)
    if pa.types.is_floating(column.type):  # Arrow would write 1e+10
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**62))
        digits = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        text = as_text(pc.coalesce(digits, text), spelling)
    return pc.replace_substring_regex(pc.utf8_normalize(text, "NFC"), r"^(-?\d+)\.0+$", r"\1")


def as_id(column: pa.Array, spelling: Spelling) -> pa.Array:
    if pa.types.is_integer(column.type):
        return as_text(column, spelling)
    if pa.types.is_floating(column.type):
        exact_below = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        refuse(pc.greater_equal(pc.abs(column), exact_below), "is an id that lost digits when it was stored as a float")
    ids = _label(column, spelling)
    refuse(pc.match_substring_regex(ids, r"^\d([.,]\d+)?E\+\d+$"), "is an id that a spreadsheet has rounded")
    return ids


def as_category(column: pa.Array, spelling: Spelling) -> pa.Array:
    return pc.utf8_lower(_label(column, spelling))


def as_set(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Each row's distinct members, in order."""
    if is_list(column):
        owners, parts = members(column.cast(pa.list_(column.type.value_type)))
    else:
        text = as_text(column, spelling)
        # In ["a, b", "c"] the quotes delimit; elsewhere any of , ; | does.
        is_quoted = pc.match_substring_regex(text, r"""^[\[{(]\s*["'].*["']\s*,?\s*[\]})]$""")
        quoted = pc.replace_substring_regex(text, r"""^[\[{(]\s*["']|["']\s*,?\s*[\]})]$|["']\s*,?\s*["']""", "\n")
        bare = pc.replace_substring_regex(
            pc.replace_substring_regex(text, r'^[\[{]"?(.*?)"?[\]}]$', r"\1"), '"?[,;|]"?', "\n"
        )
        owners, parts = members(pc.split_pattern(pc.if_else(is_quoted, quoted, bare), "\n"))
    values = by_distinct(as_category)(parts, spelling)
    distinct = values.unique().drop_null().sort()
    pairs = paired(owners[np.asarray(values.is_valid())], pc.index_in(values.drop_null(), distinct).to_numpy())
    owners, member = unpaired(np.unique(pairs))
    refuse(pa.array(np.bincount(owners) > MAX_MEMBERS), f"has more than {MAX_MEMBERS:,} members")
    return as_lists(owners, distinct.take(member), len(column))
