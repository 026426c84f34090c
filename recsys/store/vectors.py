"""Vectors, through Feast: online for the release's cutoff, and offline for earlier times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from feast import FeatureStore, FeatureView

from recsys.arrays import Floats, Ints, codes, floats, timestamps, whole
from recsys.store.online import lost, read_online

ANYONE = ""
"""The id under which the vector of a user or an owner with no history is kept. Every read asks for it."""

PEER_FEATURES = ("peer_residual", "peer_similarity")
"""Kept beside an owner's vector: how the owners nearest to it stand against the market, and how near they are."""


def as_matrix(vectors: pa.Array | pa.ChunkedArray, dimensions: int) -> Floats:
    return np.array(whole(vectors).flatten(), np.float32).reshape(-1, dimensions)


def write_vectors(folder: Path, ids: pa.Array, vectors: Floats, as_of: int, until: int | None, **more: Floats) -> None:
    """A file of a vector view's source: what holds from `as_of` until a later moment, if there is one."""
    folder.mkdir(parents=True, exist_ok=True)
    columns = {
        "id_text": ids,
        "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]).cast(pa.list_(pa.float32())),
        "event_timestamp": timestamps(np.full(len(ids), as_of)),
        "superseded_at": pa.repeat(pa.scalar(until, pa.timestamp("us")), len(ids)),
    }
    pq.write_table(pa.table(columns | more), folder / f"{as_of}.parquet", use_dictionary=False)


@dataclass(frozen=True)
class StoredVectors:
    store: FeatureStore
    view: str
    join_key: str
    online_from: int | None

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredVectors, (self.store, self.view, self.join_key, self.online_from)

    def read(self, users: pa.Array, as_of: int) -> Floats:
        """Shape (users, dimensions)."""
        asked = users.to_pylist()
        names = list(dict.fromkeys([ANYONE, *filter(None, asked)]))
        if as_of == self.online_from:
            vectors = self._online_vectors(names)
        else:
            vectors = self._offline(pa.array(names), as_of)["embedding"].to_numpy()
        if (anyone := vectors[0]) is None:
            raise lost(self.view)
        known = {name: each for name, each in zip(names, vectors, strict=True) if each is not None}
        return np.array([known.get(name, anyone) for name in asked], np.float32).reshape(-1, len(anyone))

    def peers(self, owners: pa.Array, as_of: Ints) -> Floats:
        """NaN for an owner with no vector yet. Shape (owners, PEER_FEATURES)."""
        owners = owners.fill_null(ANYONE)
        if (as_of != self.online_from).any():
            stored = self._offline(owners, as_of, PEER_FEATURES)
            return np.array([floats(stored[name]) for name in PEER_FEATURES]).T
        distinct, nothing = pa.concat_arrays([pa.array([ANYONE]), owners]).unique(), [np.nan] * len(PEER_FEATURES)
        if (found := self._online(distinct.to_pylist()))[0] is None:
            raise lost(self.view)
        values = [[each[name].double_val for name in PEER_FEATURES] if each else nothing for each in found]
        return np.array(values)[codes(owners, distinct)]

    def online(self, ids: pa.Array) -> pa.Array:
        return pa.array(self._online_vectors(ids.to_pylist()), pa.list_(pa.float32()))

    def _online_vectors(self, ids: list[str]) -> list[Floats | None]:
        return [
            np.array(each["embedding"].float_list_val.val[:], np.float32) if each else None
            for each in self._online(ids)
        ]

    @cached_property
    def _feast_view(self) -> FeatureView:
        return self.store.get_feature_view(self.view)

    def _online(self, ids: list[str]) -> list[dict[str, Any] | None]:
        return read_online(self.store, self._feast_view, {self.join_key: ids})

    def _offline(self, ids: pa.Array, as_of: Ints | int, features: Sequence[str] = ("embedding",)) -> pa.Table:
        entities = pd.DataFrame(
            {self.join_key: ids.to_pandas(), "event_timestamp": pd.to_datetime(as_of, unit="us", utc=True)}
        )
        return self.store.get_historical_features(entities, [f"{self.view}:{name}" for name in features]).to_arrow()
