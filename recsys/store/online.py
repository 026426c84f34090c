"""Totals at a release's cutoff, through Feast's online store.

Feast's cost is per key and value, so serving reads one packed posting list for each context key. The same few
reads then serve both retrieval and features.
"""

import threading
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache
from feast import FeatureStore, FeatureView
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value

from recsys.arrays import Floats, Ints, find, offsets, slices, timestamps
from recsys.database import query, render
from recsys.errors import RecsysError
from recsys.features.keys import Keys, key_names
from recsys.features.measures import Measures
from recsys.features.totals import Leaders
from recsys.schema import OVERALL

CACHE_BYTES = 512 * 2**20
_KEYS_AT_ONCE = 5_000
_OVERALL_KEY = key_names(OVERALL, pa.array([""]))[0].as_py()


def read_online(store: FeatureStore, view: FeatureView, keys: dict[str, list[str]]) -> list[dict[str, Value] | None]:
    """A view's values for each key, as Feast stores them. `keys` has a column for each join key."""
    entities = [
        EntityKey(join_keys=keys, entity_values=[Value(string_val=each) for each in key])
        for key in zip(*keys.values(), strict=True)
    ]
    return [
        values
        for run in slices(len(entities), _KEYS_AT_ONCE)
        for _, values in store.provider.online_read(
            store.config, view, entities[run], [each.name for each in view.features]
        )
    ]


def _record(measures: Measures) -> np.dtype:
    return np.dtype([("item", "<i4"), ("activity", "<f4"), ("totals", "<f4", (len(measures.names),))])


def write_postings(folder: Path, measures: Measures, cutoff: int) -> None:
    """Packs the totals in `folder` as they stand at the cutoff: the source of the release's `postings` view."""
    names = pq.read_table(folder / "keys.parquet")["context_key"]
    (folder / "postings").mkdir()
    for path in sorted((folder / "totals").iterdir()):
        rows = query(render("postings", path=path, measures=measures, cutoff=cutoff))
        records = np.empty(len(rows), _record(measures))
        records["item"], records["activity"] = rows["item_code"].to_numpy(), rows["activity"].to_numpy()
        records["totals"] = measures.as_of(rows, cutoff)
        key, starts = np.unique(rows["key_code"].to_numpy(), return_index=True)
        bounds = np.r_[starts, len(rows)].astype(np.int64) * records.itemsize
        packed = pa.Array.from_buffers(pa.large_binary(), len(key), [None, pa.py_buffer(bounds), pa.py_buffer(records)])
        columns = {
            "context_key": names.take(key),
            "postings": packed,
            "event_timestamp": timestamps(np.full(len(key), cutoff)),
            "superseded_at": pa.nulls(len(key), pa.timestamp("us")),
        }
        pq.write_table(pa.table(columns), folder / "postings" / path.name, write_statistics=False, use_dictionary=False)


class _Postings:
    """One key's records, in the order of their items."""

    def __init__(self, records: np.ndarray) -> None:
        self.records = records
        self.items = np.ascontiguousarray(records["item"])

    @cached_property
    def by_activity(self) -> Ints:
        return np.lexsort((-self.records["activity"], self.items >= 0))


@dataclass
class OnlineTotals:
    store: FeatureStore
    view: str
    measures: Measures

    def __post_init__(self) -> None:
        # A release never changes, so nothing in the cache can go stale.
        self._cache: LRUCache[str, _Postings] = LRUCache(CACHE_BYTES, lambda each: each.records.nbytes + 500)
        self._lock = threading.Lock()
        self._feast_view = self.store.get_feature_view(self.view)
        self._record = _record(self.measures)

    def read(self, keys: Keys, key: Ints, item: Ints) -> Floats:
        totals = self.measures.empty(len(key))
        order = np.argsort(key, kind="stable")
        for postings, (start, end) in zip(self._postings(keys), pairwise(offsets(key[order], len(keys))), strict=True):
            asked = order[start:end]
            position = find(postings.items, item[asked].astype(np.int32))
            totals[asked[position >= 0]] = postings.records["totals"][position[position >= 0]]
        return totals

    def leaders(self, keys: Keys, most: int | None) -> Leaders:
        chosen = [(each, each.by_activity[: None if most is None else most + 1]) for each in self._postings(keys)]
        return Leaders(
            np.repeat(np.arange(len(keys)), [len(rows) for _, rows in chosen]),
            np.concatenate([np.empty(0, np.int32), *(each.items[rows] for each, rows in chosen)]),
            np.concatenate([np.empty(0, np.float32), *(each.records["activity"][rows] for each, rows in chosen)]),
        )

    def _postings(self, keys: Keys) -> list[_Postings]:
        names = keys.names.to_pylist()
        with self._lock:
            found = {name: self._cache[name] for name in names if name in self._cache}
            if unread := [name for name in names if name not in found]:
                for name, postings in zip(unread, self._fetch(unread), strict=True):
                    found[name] = postings
                    if self._cache.getsizeof(postings) <= CACHE_BYTES:
                        self._cache[name] = postings
        return [found[name] for name in names]

    def _fetch(self, names: list[str]) -> list[_Postings]:
        rows = read_online(self.store, self._feast_view, {"context_key": names})
        packed = [values["postings"].bytes_val if values else b"" for values in rows]
        if _OVERALL_KEY in names and not packed[names.index(_OVERALL_KEY)]:
            raise RecsysError(
                f"The online store has lost the view {self.view}. Run recsys materialize to fill it again."
            )
        return [_Postings(np.frombuffer(each, self._record)) for each in packed]
