"""The items on offer, and which version of each profile a request sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.arrays import NEVER, Index, Ints, Mask, codes, offsets, paired, times, whole


def write_item_ids(folder: Path, ids: pa.Array) -> None:
    pq.write_table(pa.table({"id": ids}), folder / "items.parquet")


def read_item_ids(folder: Path) -> pa.Array:
    """By their codes in the totals."""
    return whole(pq.read_table(folder / "items.parquet")["id"])


@dataclass(frozen=True)
class Catalogue:
    ids: pa.Array  # by item code
    profiles: pa.Table  # as in History
    blocked: Mask | None = None  # by item code
    blocked_ids: frozenset[str] = frozenset()

    def save(self, folder: Path) -> None:
        write_item_ids(folder, self.ids)
        pq.write_table(self.profiles, folder / "profiles.parquet")

    @classmethod
    def open(cls, folder: Path) -> "Catalogue":
        return cls(read_item_ids(folder), pq.read_table(folder / "profiles.parquet"))

    def codes(self, ids: pa.Array) -> Ints:
        return self._index.codes(ids)

    def including(self, ids: pa.Array) -> "Catalogue":
        """With codes for any of these ids that are new. They have no profile and no history."""
        strangers = ids.filter(self.codes(ids) < 0).unique().sort()
        if not len(strangers):
            return self
        blocked = (
            None
            if self.blocked is None
            else np.r_[self.blocked, [each in self.blocked_ids for each in strangers.to_pylist()]]
        )
        wider = replace(self, ids=pa.concat_arrays([self.ids, strangers]), blocked=blocked)
        # A request that names one stranger should not pay for indexing the whole catalogue again.
        shared = {name: getattr(self, name) for name in ("listed", "_item", "_valid_from", "_versions")}
        vars(wider).update(
            shared, _index=self._index.followed_by(strangers), _latest=np.r_[self._latest, np.full(len(strangers), -1)]
        )
        return wider

    def blocking(self, ids: list[str]) -> "Catalogue":
        blocked = codes(self.ids, pa.array(ids, pa.string())) >= 0
        return replace(self, blocked=blocked, blocked_ids=frozenset(ids)) if ids else self

    @cached_property
    def _index(self) -> Index:
        return Index(self.ids)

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
