"""The items on offer, and which version of each profile a request sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.arrays import NEVER, Ints, codes, offsets, paired, times, whole


def write_item_ids(folder: Path, ids: pa.Array) -> None:
    pq.write_table(pa.table({"id": ids}), folder / "items.parquet")


def read_item_ids(folder: Path) -> pa.Array:
    """By their codes in the totals."""
    return whole(pq.read_table(folder / "items.parquet")["id"])


@dataclass(frozen=True)
class Catalogue:
    ids: pa.Array  # by item code
    profiles: pa.Table  # as in History

    def save(self, folder: Path) -> None:
        write_item_ids(folder, self.ids)
        pq.write_table(self.profiles, folder / "profiles.parquet")

    @classmethod
    def open(cls, folder: Path) -> "Catalogue":
        return cls(read_item_ids(folder), pq.read_table(folder / "profiles.parquet"))

    def including(self, ids: pa.Array) -> "Catalogue":
        """With codes for any of these ids that are new. They have no profile and no history."""
        if not len(ids):
            return self
        strangers = ids.filter(codes(ids, self.ids) < 0).unique().sort()
        return replace(self, ids=pa.concat_arrays([self.ids, strangers])) if len(strangers) else self

    @cached_property
    def listed(self) -> Ints:
        return np.unique(self._item)

    def profile_rows(self, item: Ints, time: Ints) -> Ints:
        """Each item's latest profile from strictly before the time, or -1."""
        row = self._latest[item]
        earlier = np.flatnonzero(self._valid_from[row] >= time)
        if len(earlier):
            moments, versions = self._versions
            found = np.searchsorted(versions, paired(item[earlier], np.searchsorted(moments, time[earlier]))) - 1
            row[earlier] = np.where((found >= 0) & (self._item[found] == item[earlier]), found, -1)
        return row

    @cached_property
    def _item(self) -> Ints:
        return self.profiles["item"].to_numpy()

    @cached_property
    def _valid_from(self) -> Ints:
        """With an entry for row -1. An undated profile has always held."""
        dated = np.r_[times(self.profiles["valid_from"]), NEVER]
        return np.where(dated == NEVER, -NEVER, dated)

    @cached_property
    def _latest(self) -> Ints:
        starts = offsets(self._item, len(self.ids))
        return np.where(np.diff(starts) > 0, starts[1:] - 1, -1)

    @cached_property
    def _versions(self) -> tuple[Ints, Ints]:
        moments, moment = np.unique(self._valid_from[:-1], return_inverse=True)
        return moments, paired(self._item, moment)
