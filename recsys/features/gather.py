"""Reads the totals that a batch's pairs need, and adds them up for each context."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from recsys.arrays import Floats, Ints, paired, ranges, unpaired
from recsys.features.keys import Batch, Pairs
from recsys.features.totals import ALL_ITEMS, TotalsReader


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
        width = np.diff(batch.slot_starts)[pairs.request]
        slot = ranges(batch.slot_starts[pairs.request], width)
        encoded = pa.array(paired(batch.slot_key[slot], np.repeat(pairs.item - ALL_ITEMS, width))).dictionary_encode()
        cell, (key, item) = encoded.indices.to_numpy(), unpaired(encoded.dictionary.to_numpy())
        item += ALL_ITEMS  # a pair holds no negative code

        every_key = np.arange(len(batch.keys))
        totals = reader.read(batch.keys, np.r_[key, every_key], np.r_[item, np.full(len(every_key), ALL_ITEMS)])
        starts = np.r_[0, np.cumsum(keys_per_context(batch, contexts)[pairs.request])]
        overall = np.empty(len(key), np.int32)
        overall[cell] = np.repeat(cell[starts[:-1:contexts]], width)
        members = sparse.csr_array((np.ones(len(cell), np.float32), cell, starts), (len(starts) - 1, len(key)))
        return cls(totals[: len(key)], key, overall, totals[len(key) :], members, contexts)

    def summed(self, values: Floats, pairs: slice) -> Floats:
        """Adds up `values` (cells, columns) for each of these pairs. Shape (columns, contexts, pairs)."""
        sums = self._members_of(pairs) @ values
        return np.ascontiguousarray(sums.reshape(-1, self.contexts, values.shape[1]).T)

    def least(self, values: Floats, pairs: slice) -> Floats:
        """The least of `values` (cells,) for each of these pairs, or infinity. Shape (contexts, pairs)."""
        members = self._members_of(pairs)
        least = np.minimum.reduceat(np.r_[values[members.indices], np.float32(np.inf)], members.indptr[:-1])
        least[members.indptr[1:] == members.indptr[:-1]] = np.inf
        return np.ascontiguousarray(least.reshape(-1, self.contexts).T)

    def by_context(self) -> Floats:
        """What the CASE query gives. Shape (pairs, contexts, measures)."""
        pairs = slice(0, self.members.shape[0] // self.contexts)
        return np.concatenate([self.summed(self.totals[:, :-1], pairs), [self.least(self.totals[:, -1], pairs)]]).T

    def _members_of(self, pairs: slice) -> sparse.csr_array:
        starts = self.members.indptr[pairs.start * self.contexts : pairs.stop * self.contexts + 1]
        used = slice(starts[0], starts[-1])
        parts = (self.members.data[used], self.members.indices[used], starts - starts[0])
        return sparse.csr_array(parts, (len(starts) - 1, len(self.totals)))


def keys_per_context(batch: Batch, contexts: int) -> Ints:
    """Shape (requests, contexts)."""
    flat = np.bincount(batch.slot_request * contexts + batch.slot_context, minlength=len(batch) * contexts)
    return flat.reshape(len(batch), contexts)
