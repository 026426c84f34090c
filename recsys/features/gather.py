"""Reads the totals that a batch's pairs need, and adds them up for each context."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recsys.arrays import Floats, Ints, ranges, ranked, sizes_of, slices
from recsys.features.keys import Batch, Pairs
from recsys.features.totals import ALL_ITEMS, TotalsReader

_CELLS_AT_ONCE = 3_000_000


@dataclass(frozen=True)
class Cells:
    """A cell is one key with one item. Many pairs share a cell, so each is read once.

    totals      (cells, measures)
    key         (cells,)
    overall     (cells,): the cell that holds the whole history of the same item, as of the same time
    key_totals  (keys, measures): over all items
    members     (pairs * contexts, cells): the cells that make up each pair's totals in each context
    """

    totals: Floats
    key: Ints
    overall: Ints
    key_totals: Floats
    members: sparse.csr_array
    contexts: int

    @classmethod
    def read(cls, reader: TotalsReader, batch: Batch, pairs: Pairs, contexts: int) -> "Cells":
        width = sizes_of(batch.slot_starts)[pairs.request]
        slot = ranges(batch.slot_starts[pairs.request], width)
        cell: Ints
        key, item, cell = batch.slot_key[slot], pairs.item.repeat(width), np.arange(len(slot), dtype=np.int32)
        if len(batch) > 1:
            items, place = ranked(pairs.item)
            distinct, cell = ranked(key.astype(np.int64) * len(items) + place.repeat(width))
            key, item = distinct // len(items), items[distinct % len(items)]

        every_key = np.arange(len(batch.keys))
        totals = reader.read(batch.keys, np.append(key, every_key), np.append(item, np.full(len(every_key), ALL_ITEMS)))
        starts: Ints = np.zeros(len(pairs) * contexts + 1, np.int32 if len(cell) < 2**31 else np.int64)
        keys_per_context(batch, contexts)[pairs.request].cumsum(out=starts[1:])
        overall = np.empty(len(key), np.int32)
        overall[cell] = cell[starts[:-1:contexts]].repeat(width)
        members = sparse.csr_array(
            (np.ones(len(cell), np.float32), cell.astype(starts.dtype, copy=False), starts), (len(starts) - 1, len(key))
        )
        return cls(totals[: len(key)], key, overall, totals[len(key) :], members, contexts)

    def summed(self, values: Floats, pairs: slice) -> Floats:
        """Adds up `values` (cells, columns) for each of these pairs. Shape (columns, contexts, pairs)."""
        sums = self._members_of(pairs) @ values
        return np.ascontiguousarray(sums.reshape(-1, self.contexts, values.shape[1]).T)

    def least(self, values: Floats, pairs: slice) -> Floats:
        """The least of `values` (cells,) for each of these pairs, or infinity. Shape (contexts, pairs)."""
        members = self._members_of(pairs)
        least = np.minimum.reduceat(np.append(values[members.indices], np.float32(np.inf)), members.indptr[:-1])
        least[members.indptr[1:] == members.indptr[:-1]] = np.inf
        return np.ascontiguousarray(least.reshape(-1, self.contexts).T)

    def by_context(self) -> Floats:
        """What the CASE query gives. Shape (pairs, contexts, measures)."""
        pairs = slice(0, self.members.shape[0] // self.contexts)
        return np.concatenate([self.summed(self.totals[:, :-1], pairs), [self.least(self.totals[:, -1], pairs)]]).T

    def _members_of(self, pairs: slice) -> sparse.csr_array:
        if (pairs.stop - pairs.start) * self.contexts == self.members.shape[0]:
            return self.members
        starts = self.members.indptr[pairs.start * self.contexts : pairs.stop * self.contexts + 1]
        used = slice(starts[0], starts[-1])
        parts = (self.members.data[used], self.members.indices[used], starts - starts[0])
        return sparse.csr_array(parts, (len(starts) - 1, len(self.totals)))


def in_runs(batch: Batch, pairs: Pairs) -> Iterator[slice]:
    """As many pairs at once as memory allows. It is the keys that few requests share that make many cells."""
    cells = np.bincount(batch.slot_request, 1 / np.bincount(batch.slot_key)[batch.slot_key])[pairs.request].sum()
    return slices(len(pairs), int(len(pairs) * min(_CELLS_AT_ONCE / cells, 1)) or 1)


def keys_per_context(batch: Batch, contexts: int) -> Ints:
    """Shape (requests, contexts)."""
    flat = np.bincount(batch.slot_request * contexts + batch.slot_context, minlength=len(batch) * contexts)
    return flat.reshape(len(batch), contexts)
