"""Operations on ragged lists, held flat: `owners` gives each element's list, and never falls."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

NEVER = np.iinfo(np.int64).max
BEFORE_ALL = -9 * 10**15  # any time that a table may hold
_FEW, _LARGEST_TABLE = 2_000, 40_000_000
_TIME, _FLOAT = pa.timestamp("us"), pa.float64()


def offsets(owners: Ints, lists: int) -> Ints:
    """Where each list starts, and where the last one ends. Shape (lists + 1,)."""
    return owners.searchsorted(np.arange(lists + 1))


def sizes_of(starts: Ints) -> Ints:
    return starts[1:] - starts[:-1]


def owners_of(starts: Ints) -> Ints:
    """The inverse of `offsets`."""
    return np.arange(len(starts) - 1).repeat(sizes_of(starts))


def places(owners: Ints) -> Ints:
    """Each element's position in its list, from 0."""
    sizes = np.bincount(owners)
    return np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """`arange(start, start + size)` for each start and size, joined."""
    ends = sizes.cumsum()
    joined = (starts - (ends - sizes)).repeat(sizes)
    joined += np.arange(len(joined))
    return joined


def paired(high: Ints, low: Ints) -> Ints:
    """Two 32-bit codes as one that sorts like the pair."""
    codes = high.astype(np.int64)
    codes <<= 32
    codes += low
    return codes


def unpaired(codes: Ints) -> tuple[Ints, Ints]:
    return codes >> 32, codes & 0xFFFFFFFF


def find(ordered: Ints, wanted: Ints) -> Ints:
    """The position of each wanted value in an ascending array, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    positions = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
    return np.where(ordered[positions] == wanted, positions, -1)


def ranked(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order, and each value's place among them."""
    if len(values) < _FEW:
        ordered, is_first = np.sort(values), np.ones(len(values), bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        return (distinct := ordered[is_first]), distinct.searchsorted(values)
    if (span := int(values.max()) - int(least := values.min()) + 1) > min(32 * len(values), _LARGEST_TABLE):
        encoded = pa.array(values).dictionary_encode()
        distinct, place = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
        return distinct, place[encoded.indices.to_numpy()]
    is_met, place = np.zeros(span, bool), np.empty(span, np.int32)  # a table of them all is faster than hashing
    is_met[values := values - least] = True
    distinct = np.flatnonzero(is_met)
    place[distinct] = np.arange(len(distinct))
    return distinct + least, place[values]


def slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def copied(table: pa.Table, rows: slice) -> pa.Table:
    """To send to a worker: a slice would take the whole table with it."""
    return table if rows.stop - rows.start == len(table) else table.take(np.arange(rows.start, rows.stop))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def members(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """The owners and the values of a column of lists. A plain column is read as lists of one, or none where null."""
    column = whole(column)
    if pa.types.is_list(column.type):
        return column.value_parent_indices().to_numpy(), column.flatten()
    if not column.null_count:
        return np.arange(len(column)), column
    return np.flatnonzero(column.is_valid()), column.drop_null()


def as_lists(owners: Ints, values: pa.Array, lists: int) -> pa.ListArray:
    """The inverse of `members`."""
    return pa.ListArray.from_arrays(offsets(owners, lists).astype(np.int32), values)


def codes(values: pa.Array | pa.ChunkedArray, known: pa.Array) -> Ints:
    """The position of each value among the known ones, or -1."""
    return _filled(whole(pc.index_in(values, known, skip_nulls=True)), -1)


def _filled(column: pa.Array, with_value: int) -> Ints:
    return (column.fill_null(with_value) if column.null_count else column).to_numpy()


class Index:
    """Distinct texts, for `codes` to be called on again and again. Arrow would hash all of them on each call."""

    def __init__(self, known: pa.Array, before: "Index | None" = None) -> None:
        self.known, self._before = known, before

    def __len__(self) -> int:
        return len(self.known) + len(self._before or ())

    @cached_property
    def _places(self) -> dict[str, int]:
        return {text: place for place, text in enumerate(self.known.to_pylist())}

    def followed_by(self, more: pa.Array) -> "Index":
        return Index(more, self)

    def codes(self, values: pa.Array | pa.ChunkedArray) -> Ints:
        if len(values) > 100 and 10 * len(values) > len(self.known):
            own = codes(values, self.known)
        else:
            own = np.array([self._places.get(text, -1) for text in values.to_pylist()], np.int32)
        return own if self._before is None else np.where(own < 0, self._before.codes(values), own + len(self._before))


def commonest(values: pa.Array, most: int) -> pa.Array:
    tally = pa.Table.from_struct_array(pc.value_counts(values))
    return whole(tally.sort_by([("counts", "descending"), ("values", "ascending")])["values"][:most])


def floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    """NaN where null."""
    column = whole(column)
    return (column if column.type == _FLOAT else column.cast(_FLOAT, safe=False)).to_numpy(zero_copy_only=False)


def times(column: pa.Array | pa.ChunkedArray) -> Ints:
    """Microseconds since 1970, and NEVER where null."""
    return _filled(whole(column).view(pa.int64()) if column.type == _TIME else whole(column).cast(pa.int64()), NEVER)


def timestamps(microseconds: Ints) -> pa.Array:
    return pa.array(microseconds, _TIME)


def best_in_lists(owners: Ints, items: Ints, scores: Floats, lists: int, most: int) -> tuple[Ints, Ints, Floats]:
    """Each list's highest scores, best first. Ties go to the lower item, whatever the order given."""
    bits = (scores.astype(np.float32) + np.float32(0)).view(np.int32)  # adding zero turns -0.0 into 0.0
    keys = paired(~_sortable(bits), items)
    if lists == 1:
        order = keys.argpartition(most)[:most] if len(keys) > most else np.arange(len(keys))
        order = order[keys[order].argsort()]
        return owners[order], items[order], scores[order].astype(np.float32)
    place = places(owners)
    width = int(place.max(initial=0)) + 1
    if lists * width > 8 * len(keys) + 1_000:  # a few long lists: padding the others to match would cost more
        order = np.lexsort((keys, owners))[place < most]
        return owners[order], items[order], scores[order].astype(np.float32)
    grid = np.full((lists, width), NEVER)
    grid[owners, place] = keys
    grid = np.sort(np.partition(grid, most, axis=1)[:, :most] if width > most else grid, axis=1)
    filled = grid != NEVER
    inverted, best = unpaired(grid[filled])
    return np.nonzero(filled)[0], best, _sortable(~inverted.astype(np.int32)).view(np.float32)


def _sortable(bits: Ints) -> Ints:
    """Maps a 32-bit float's bits to an integer that sorts like the float, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def lottery(values: Ints, seed: int) -> Floats:
    """A number in [0, 1) that depends on the value and the seed alone (SplitMix64's mixing)."""
    mixed = values.astype(np.uint64) + np.uint64((int(seed) + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53
