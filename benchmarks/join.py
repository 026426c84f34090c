"""The point-in-time join: our ASOF offline store against Feast's `duckdb` store, through the same Feast call.

The source is a plain Parquet file with a few busy keys, and has none of the hints that our own views carry.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.types import Float64, String

from benchmarks.common import print_ratio, timed

FEATURES = [f"total_{number}" for number in range(10)]
STORES = ("duckdb", "recsys.store.asof.AsofOfflineStore")


def skewed_rows(random: np.random.Generator, rows: int, keys: int, exponent: float) -> pd.DataFrame:
    weights = np.arange(1, keys + 1) ** -exponent
    moments = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(random.choice(10**8, rows, replace=False), "s")
    return pd.DataFrame(
        {"item": random.choice(keys, rows, p=weights / weights.sum()).astype(str), "event_timestamp": moments}
    )


def open_store(folder: Path, offline: str) -> FeatureStore:
    registry = str(folder / f"{offline}.db")
    settings = {"registry": registry, "offline_store": {"type": offline}, "online_store": None}
    store = FeatureStore(
        config=RepoConfig(project="join", provider="local", entity_key_serialization_version=3, **settings)
    )
    item = Entity(name="item", value_type=ValueType.STRING)
    schema = [Field(name="item", dtype=String), *(Field(name=name, dtype=Float64) for name in FEATURES)]
    source = FileSource(path=str(folder / "totals.parquet"), timestamp_field="event_timestamp")
    store.apply([item, FeatureView(name="totals", entities=[item], schema=schema, source=source, online=False)])
    return store


def join(store: FeatureStore, entities: pd.DataFrame) -> pd.DataFrame:
    return store.get_historical_features(entities, [f"totals:{name}" for name in FEATURES]).to_df()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="entity rows; the source has five times as many")
    parser.add_argument("--skew", type=float, default=0.8, help="the exponent of the keys' Zipf law")
    arguments = parser.parse_args()
    random, rows = np.random.default_rng(0), arguments.rows
    totals, entities = (skewed_rows(random, size, rows // 5, arguments.skew) for size in (5 * rows, rows))
    totals[FEATURES] = random.random((len(totals), len(FEATURES)))

    results, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        totals.to_parquet(Path(folder) / "totals.parquet", coerce_timestamps="us")
        for offline in STORES:
            store = open_store(Path(folder), offline)
            join(store, entities.head(10))  # imports and connections are not what is measured
            result, took = timed(partial(join, store, entities))
            results.append(result.sort_values("event_timestamp")[FEATURES])
            seconds.append(took)
    np.testing.assert_array_equal(*results)
    busiest = totals["item"].value_counts(normalize=True).iloc[0]
    print(f"Simulated: {rows:,} rows joined to {len(totals):,}, of which the busiest key has {busiest:.1%}")
    print_ratio("Feast's duckdb store", seconds[0], "ASOF store", seconds[1], 25)


if __name__ == "__main__":
    main()
