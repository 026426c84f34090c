"""Totals at a release's cutoff, through Feast's online store.

Feast's cost is per key and value, so serving reads one packed posting list for each context key. The same few
reads then serve both retrieval and features.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache
from feast import FeatureStore, FeatureView
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from propcache import cached_property

from recsys.arrays import Floats, Ints, offsets, slices, timestamps
from recsys.database import connect, render
from recsys.errors import StoreError
from recsys.features.keys import Keys
from recsys.features.measures import Measures
from recsys.features.totals import Leaders, read_key_names
from recsys.spreading import spread
from recsys.store.address import reaching_the_store

CACHE_BYTES = 512 * 2**20
_KEYS_AT_ONCE = 5_000
_ROWS_AT_ONCE = 500_000
_NO_ITEM = -2
WITNESS_FILE = "the-witness.parquet"  # written last
_WITNESS = "written"
"""A key that every read asks for too, so that an emptied store is not taken for one that has no history."""


def read_online(store: FeatureStore, view: FeatureView, keys: dict[str, list[str]]) -> list[dict[str, Value] | None]:
    """A view's values for each key, as Feast stores them, or None. `keys` has a column for each join key."""
    entities = [
        EntityKey(join_keys=keys, entity_values=[Value(string_val=each) for each in key])
        for key in zip(*keys.values(), strict=True)
    ]
    found = []
    with reaching_the_store():
        for run in slices(len(entities), _KEYS_AT_ONCE):  # Redis's reader appends to the list of features
            found += store.provider.online_read(
                store.config, view, entities[run], [each.name for each in view.features]
            )
    # Redis's reader answers an unknown key with a time and empty values.
    return [
        values if values and any(each.WhichOneof("val") for each in values.values()) else None for _, values in found
    ]


def lost(view: str) -> StoreError:
    return StoreError(
        f"The online store has lost the view {view}. Fill it again with: recsys promote CONFIG {view.split('_')[0]}"
    )


def _record(measures: Measures) -> np.dtype:
    return np.dtype([("item", "<i4"), ("activity", "<f4"), ("totals", "<f4", (len(measures.names),))])


def write_postings(folder: Path, measures: Measures, cutoff: int) -> None:
    """Packs the totals in `folder` as they stand at the cutoff: the source of the release's `postings` view."""
    (folder / "postings").mkdir()
    parts = sorted(folder.glob("totals/*/*.parquet"))
    list(spread(partial(_pack_part, folder, path, measures, cutoff) for path in parts))
    _write_packed(folder / "postings" / WITNESS_FILE, [_WITNESS], pa.array([b"."], pa.large_binary()), cutoff)


def _pack_part(folder: Path, path: Path, measures: Measures, cutoff: int) -> None:
    names = read_key_names(folder)
    with connect() as connection:
        sql = render("postings", path=path, measures=measures, cutoff=cutoff)
        for piece, rows in enumerate(_whole_keys(connection.execute(sql).to_arrow_reader(_ROWS_AT_ONCE))):
            key, packed = _packed(rows, measures, cutoff)
            name = f"{path.parent.name}.{path.stem}.{piece}.parquet"
            _write_packed(folder / "postings" / name, names.take(key), packed, cutoff)


def _whole_keys(batches: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """The same rows, which are in the order of their keys, cut only between two keys."""
    rows = batches.schema.empty_table()
    for batch in batches:
        key = (rows := pa.concat_tables([rows, pa.table(batch)]))["key_code"].to_numpy()
        if len(batch) == _ROWS_AT_ONCE and (last := key.searchsorted(key[-1])):
            yield rows[:last]
            rows = rows[last:]
    yield rows


def _packed(rows: pa.Table, measures: Measures, cutoff: int) -> tuple[Ints, pa.Array]:
    records = np.empty(len(rows), _record(measures))
    records["item"], records["activity"] = rows["item_code"].to_numpy(), rows["activity"].to_numpy()
    records["totals"] = measures.as_of(rows, cutoff)
    key, starts = np.unique(rows["key_code"].to_numpy(), return_index=True)
    bounds = np.r_[starts, len(rows)].astype(np.int64) * records.itemsize
    return key, pa.Array.from_buffers(pa.large_binary(), len(key), [None, pa.py_buffer(bounds), pa.py_buffer(records)])


def _write_packed(path: Path, keys: pa.Array | list[str], packed: pa.Array, cutoff: int) -> None:
    stamps = {
        "event_timestamp": timestamps(np.full(len(keys), cutoff)),
        "superseded_at": pa.nulls(len(keys), pa.timestamp("us")),
    }
    pq.write_table(
        pa.table({"context_key": keys, "postings": packed} | stamps), path, write_statistics=False, use_dictionary=False
    )


class _Postings:
    """One key's records, in the order of their items."""

    def __init__(self, records: np.ndarray) -> None:
        self.records = records
        self.items = np.ascontiguousarray(records["item"])

    @cached_property
    def by_activity(self) -> tuple[Ints, Floats]:
        """The items and their activity, after ALL_ITEMS."""
        order = np.lexsort((-self.records["activity"], self.items >= 0))
        return self.items[order], self.records["activity"][order]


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
        order = key.argsort(kind="stable")
        wanted, bounds = item[order].astype(np.int32), offsets(key[order], len(keys)).tolist()
        nearest = np.zeros(len(key), self._record)
        nearest["item"] = _NO_ITEM
        for postings, (start, end) in zip(self._postings(keys), pairwise(bounds), strict=True):
            if len(postings.items):
                position = postings.items.searchsorted(wanted[start:end])
                postings.records.take(position, out=nearest[start:end], mode="clip")
        totals, is_found = self.measures.empty(len(key)), nearest["item"] == wanted
        totals[order[is_found]] = nearest["totals"][is_found]
        return totals

    def leaders(self, keys: Keys, most: int | None) -> Leaders:
        ordered, end = [each.by_activity for each in self._postings(keys)], None if most is None else most + 1
        items = [each[:end] for each, _ in ordered]
        return Leaders(
            np.arange(len(keys)).repeat([len(each) for each in items]),
            np.concatenate([np.empty(0, np.int32), *items]),
            np.concatenate([np.empty(0, np.float32), *(each[:end] for _, each in ordered)]),
        )

    def check(self) -> None:
        """Raises StoreError unless the store answers, and has the view."""
        self._fetch([])

    def _postings(self, keys: Keys) -> list[_Postings]:
        """The lock is not held while the store is read, so a slow read delays no other request."""
        names = keys.names.to_pylist()
        with self._lock:
            found = {name: each for name in names if (each := self._cache.get(name))}
        if unread := [name for name in names if name not in found]:
            fetched = dict(zip(unread, self._fetch(unread), strict=True))
            with self._lock:
                self._cache.update(
                    (name, each) for name, each in fetched.items() if each.records.nbytes < CACHE_BYTES // 2
                )
            found |= fetched
        return [found[name] for name in names]

    def _fetch(self, names: list[str]) -> list[_Postings]:
        *rows, witness = read_online(self.store, self._feast_view, {"context_key": [*names, _WITNESS]})
        if witness is None:
            raise lost(self.view)
        return [_Postings(np.frombuffer(each["postings"].bytes_val if each else b"", self._record)) for each in rows]
