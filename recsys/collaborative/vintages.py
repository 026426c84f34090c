"""Vectors over time.

A vintage is every item's and user's vector as of one moment, from the latest towers fitted by then. Different fits
share no axes, so a query only ever meets the items of its own vintage.
"""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache

from recsys.arrays import Floats, Ints, codes
from recsys.collaborative.archive import Archive
from recsys.collaborative.lexicon import Lexicon
from recsys.embeddings import neighbours
from recsys.embeddings.data import Descriptions
from recsys.embeddings.neighbours import Neighbours
from recsys.embeddings.towers import Towers, open_towers
from recsys.embeddings.vectors import item_vectors, query_vectors, user_vectors
from recsys.store.releases import Release
from recsys.store.vectors import ANYONE, StoredVectors, as_matrix, write_vectors

_SAMPLE_QUERIES = 500


def _moments(folder: Path, ending: str) -> Ints:
    return np.array(sorted(int(path.stem) for path in folder.glob(f"*{ending}")), np.int64)


def fit_times(folder: Path) -> Ints:
    return _moments(folder / "models" / "towers", ".safetensors")


def _towers_at(folder: Path, as_of: int) -> Path:
    fits = fit_times(folder)
    return folder / "models" / "towers" / f"{fits[fits <= as_of][-1]}.safetensors"


def open_lexicon(release: Release) -> Lexicon:
    manifest = release.manifest
    return Lexicon.open(release.folder / "models" / "towers" / "lexicon.parquet", manifest.config, manifest.vocabulary)


def write_vintages(archive: Archive, folder: Path, *later: int) -> None:
    """Writes a vintage for each fit in `folder`, and for these later moments."""
    moments = sorted({*fit_times(folder).tolist(), *later})
    for as_of, until in zip(moments, [*moments[1:], None], strict=True):
        towers, world = open_towers(_towers_at(folder, as_of)), archive.world(as_of)
        items = item_vectors(towers, world)  # zero for an item with neither a trained id nor a known attribute
        on_offer = np.flatnonzero((archive.profile_rows(as_of) >= 0) & items.any(axis=1))
        write_vectors(
            folder / "vectors" / "items", archive.history.item_ids.take(on_offer), items[on_offer], as_of, until
        )
        names, states = [], []
        for span in archive.spans(as_of):
            events = archive.events(span)[0]
            users = np.unique(events.user[events.user < len(archive.user_names)])
            found = user_vectors(towers, world, events, items, np.r_[users, -1])
            names.append(archive.user_names.take(users))
            states.append(found[:-1])
        everyone = pa.concat_arrays([*names, pa.array([ANYONE])]), np.concatenate([*states, found[-1:]])
        write_vectors(folder / "vectors" / "users", *everyone, as_of, until)
        if until is None and len(on_offer) > neighbours.EXACT_UP_TO:
            sample = _recent_queries(archive, towers, items, as_of)
            Neighbours(items[on_offer]).indexed(sample).save_index(folder / "vectors" / f"{as_of}.faiss")


def _recent_queries(archive: Archive, towers: Towers, items: Floats, as_of: int) -> Floats:
    events = archive.events(span := archive.spans(as_of)[0])[0]
    recent, world = archive.described(
        span, events[np.argsort(events.request, kind="stable")[-20 * _SAMPLE_QUERIES :: 20]]
    )
    return query_vectors(
        towers, user_vectors(towers, world, events, items, recent.user), world.requests[recent.request]
    )


@dataclass(frozen=True)
class Vintage:
    towers: Towers
    neighbours: Neighbours
    item: Ints  # the item of each of the neighbours' rows
    row: Ints  # the row of each item, or -1; with a last entry for items that the catalogue does not have

    def similarity(self, queries: Floats, item: Ints) -> Floats:
        """NaN for an item with no vector. Not a matrix product, whose rounding would depend on the batch."""
        row = self.row[np.minimum(item, len(self.row) - 1)]
        if not len(self.item):
            return np.full(len(row), np.nan, np.float32)
        scores = np.einsum("pd,pd->p", queries, self.neighbours.vectors[row])
        scores[row < 0] = np.nan
        return scores


@dataclass(frozen=True)
class Vintages:
    """A folder's vintages, for the items of one catalogue."""

    folder: Path
    lexicon: Lexicon
    item_ids: pa.Array
    users: StoredVectors
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens the vintages that it needs for itself."""
        return Vintages, (self.folder, self.lexicon, self.item_ids, self.users)

    @cached_property
    def moments(self) -> Ints:
        return _moments(self.folder / "vectors" / "items", ".parquet")

    @cached_property
    def _open(self) -> LRUCache[int, Vintage]:
        return LRUCache(3)

    def __getitem__(self, moment: int) -> Vintage:
        with self._lock:
            return self._open.get(moment) or self._load(moment)

    def _load(self, moment: int) -> Vintage:
        stored = pq.read_table(self.folder / "vectors" / "items" / f"{moment}.parquet")
        towers, item = (
            open_towers(_towers_at(self.folder, moment), for_queries=True),
            codes(stored["id_text"], self.item_ids),
        )
        row = np.full(len(self.item_ids) + 1, -1)
        row[item] = np.arange(len(item))
        found = Neighbours(as_matrix(stored["embedding"], towers.shape.dimensions))
        self._open[moment] = Vintage(towers, found.with_index(self.folder / "vectors" / f"{moment}.faiss"), item, row)
        return self._open[moment]

    def queries(self, moment: int, requests: Descriptions, users: pa.Array) -> Floats:
        """Shape (requests, dimensions)."""
        return query_vectors(self[moment].towers, self.users.read(users, moment), requests).astype(np.float32)
