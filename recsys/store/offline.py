"""Totals as of any time, through Feast's offline store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureStore

from recsys.arrays import Floats, Ints, codes, timestamps
from recsys.database import query, render
from recsys.features.keys import Keys
from recsys.features.measures import Measures
from recsys.features.totals import Facts, Leaders, read_key_names
from recsys.schema import Context
from recsys.store.sources import bounds_of


@dataclass(frozen=True)
class OfflineTotals:
    store: FeatureStore
    view: str
    folder: Path
    measures: Measures

    @cached_property
    def key_names(self) -> pa.Array:
        return read_key_names(self.folder)

    def read(self, keys: Keys, key: Ints, item: Ints) -> Floats:
        as_of = keys.as_of[key]
        entities = pd.DataFrame(
            {
                "key_code": codes(keys.names, self.key_names)[key],
                "item_code": item.astype(np.int32),
                "event_timestamp": pd.DatetimeIndex(as_of.astype("datetime64[us]"), tz="UTC"),
            }
        )
        features = [f"{self.view}:{name}" for name in self.measures.names]
        return self.measures.as_of(self.store.get_historical_features(entities, features).to_arrow(), as_of)

    def common_values(self, context: Context, most: int) -> list[str]:
        path = self.folder / "totals" / context.slug
        return query(render("common_values", path=path, measures=self.measures, most=most))["context_value"].to_pylist()

    def leaders(self, keys: Keys, most: int | None) -> Leaders:
        """Read from the view's source, since Feast can look a key up but cannot list a key's items."""
        code = codes(keys.names, self.key_names)
        tables = {"asked": pa.table({"key": np.arange(len(keys)), "key_code": code, "as_of": timestamps(keys.as_of)})}
        if facts := Facts.needed_for(self.folder, keys.as_of):
            tables["worked_out"] = facts.totals(self.measures, keys.as_of, code)
        source = {"path": self.folder / "totals", "is_worked_out": bool(facts), **bounds_of(keys.as_of)}
        sql = render("rank/leaders", measures=self.measures, most=most, **source)
        return Leaders(*(column.to_numpy() for column in query(sql, **tables).columns))
