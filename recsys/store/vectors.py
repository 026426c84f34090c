"""Vectors, through Feast: online for the release's cutoff, and offline for earlier times."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureStore

from recsys.arrays import Floats, codes, whole
from recsys.errors import RecsysError
from recsys.store.online import read_online
from recsys.store.sources import to_datetime

ANYONE = ""
"""The id under which the vector of a user with no history is kept."""


def as_matrix(vectors: pa.Array | pa.ChunkedArray, dimensions: int) -> Floats:
    return np.array(whole(vectors).flatten(), np.float32).reshape(-1, dimensions)


@dataclass(frozen=True)
class StoredVectors:
    store: FeatureStore
    view: str
    join_key: str
    online_from: int | None

    def read(self, users: pa.Array, as_of: int) -> Floats:
        """Shape (users, dimensions)."""
        names = pa.concat_arrays([pa.array([ANYONE]), users.drop_null().unique()])
        vectors = self.online(names) if as_of == self.online_from else self._offline(names, as_of)
        if not vectors[0].is_valid:
            raise RecsysError(f"The store has lost the view {self.view}. Run recsys materialize to fill it again.")
        known = names.filter(vectors.is_valid())
        return as_matrix(vectors, len(vectors[0]))[np.maximum(codes(users, known), 0)]

    def online(self, ids: pa.Array) -> pa.Array:
        values = read_online(self.store, self.store.get_feature_view(self.view), {self.join_key: ids.to_pylist()})
        return pa.array(
            [each and list(each["embedding"].float_list_val.val) for each in values], pa.list_(pa.float32())
        )

    def _offline(self, ids: pa.Array, as_of: int) -> pa.Array:
        entities = pd.DataFrame({self.join_key: ids.to_pandas(), "event_timestamp": to_datetime(as_of)})
        return whole(self.store.get_historical_features(entities, [f"{self.view}:embedding"]).to_arrow()["embedding"])
