"""A Feast offline store whose point-in-time join is DuckDB's ASOF join.

Feast's own DuckDB store joins each entity row to all of its key's earlier rows and then keeps the latest.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from feast import FeatureView, FileSource, RepoConfig
from feast.data_format import ParquetFormat
from feast.errors import SavedDatasetLocationAlreadyExists
from feast.infra.offline_stores import offline_utils
from feast.infra.offline_stores.duckdb import DuckDBOfflineStore, DuckDBOfflineStoreConfig
from feast.infra.offline_stores.offline_store import RetrievalJob, RetrievalMetadata
from feast.types import String

from recsys.arrays import NEVER, codes, times
from recsys.database import query, render
from recsys.features.catalogue import read_item_ids
from recsys.features.keys import key_names
from recsys.features.totals import Facts, read_key_names
from recsys.store.releases import Release
from recsys.store.sources import FOLDER_TAG, bounds_of, describe


class AsofOfflineStoreConfig(DuckDBOfflineStoreConfig):
    type: str = "recsys.store.asof.AsofOfflineStore"


class AsofOfflineStore(DuckDBOfflineStore):
    """Keeps every entity row, in its order. Whatever an ASOF join cannot express goes to Feast's store."""

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: Any,
        registry: Any,
        project: str,
        full_feature_names: bool = False,
        **options: Any,
    ) -> RetrievalJob:
        wanted: dict[str, list[str]] = {view.projection.name_to_use(): [] for view in feature_views}
        references = [reference.split(":") for reference in feature_refs]
        is_plain = isinstance(entity_df, pd.DataFrame) and not options and all(view in wanted for view, _ in references)
        if not is_plain or not all(map(_is_plain_parquet, feature_views)):
            if entity_df is not None and (
                ours := [each.name for each in feature_views if FOLDER_TAG in each.batch_source.tags]
            ):
                raise ValueError(f"Ask for {', '.join(ours)} in a call of their own, with a DataFrame and no options.")
            located = deepcopy(feature_views)
            for view in located:
                view.batch_source = _located(config, view.batch_source)
            return DuckDBOfflineStore.get_historical_features(
                config, located, feature_refs, entity_df, registry, project, full_feature_names, **options
            )
        for name, feature in references:
            wanted[name].append(feature)
        join = partial(_join_all, config, feature_views, wanted, entity_df, full_feature_names)
        return _Job(
            join, full_feature_names, RetrievalMetadata(feature_refs, list(entity_df.columns)), config.repo_path
        )

    @staticmethod
    def pull_latest_from_table_or_query(config: RepoConfig, data_source: Any, *rest: Any, **named: Any) -> RetrievalJob:
        return DuckDBOfflineStore.pull_latest_from_table_or_query(config, _located(config, data_source), *rest, **named)

    @staticmethod
    def pull_all_from_table_or_query(config: RepoConfig, data_source: Any, *rest: Any, **named: Any) -> RetrievalJob:
        return DuckDBOfflineStore.pull_all_from_table_or_query(config, _located(config, data_source), *rest, **named)


def _located(config: RepoConfig, source: Any) -> Any:
    """Feast's DuckDB store takes a relative path from the current folder, where it should be from the repository."""
    if isinstance(source, FileSource):
        source = deepcopy(source)
        source.file_options.uri = FileSource.get_uri_for_file_path(config.repo_path, source.path)
    return source


def _is_plain_parquet(view: FeatureView) -> bool:
    source = view.batch_source
    return (
        isinstance(source, FileSource)
        and isinstance(source.file_format, ParquetFormat | None)
        and "://" not in source.path
        and not source.created_timestamp_column
        and bool(view.entity_columns)
    )


def _join_all(
    config: RepoConfig, views: list[FeatureView], wanted: dict[str, list[str]], frame: pd.DataFrame, full_names: bool
) -> pa.Table:
    result = pa.Table.from_pandas(frame, preserve_index=False)
    time_column = offline_utils.infer_event_timestamp_from_entity_df(dict(frame.dtypes))
    entity_time = pa.array(pd.to_datetime(frame[time_column], utc=True, format="mixed", cache=False)).cast(
        pa.timestamp("us"), safe=False
    )
    for view in views:  # one at a time: DuckDB needs far more memory for two ASOF joins in one query
        name = view.projection.name_to_use()
        features = _join_view(config, view, wanted[name], result, entity_time)
        for feature in wanted[name]:
            result = result.append_column(f"{name}__{feature}" if full_names else feature, features[feature])
    return result


def _join_view(config: RepoConfig, view: FeatureView, features: list[str], rows: pa.Table, time: pa.Array) -> pa.Table:
    source = describe(config, view, features)
    entities = {"entity_row": np.arange(len(rows)), "entity_time": time}
    kinds = {column.name: column.dtype for column in view.entity_columns}
    for key in source["keys"]:
        given = view.projection.join_key_map.get(key, key)
        offline_utils.assert_expected_columns_in_entity_df(dict.fromkeys(rows.column_names), {given}, given)
        entities[key] = rows[given].cast(pa.string()) if kinds[key] == String else rows[given]
    asked = pa.table(entities).drop_null()
    tables = {"entities": asked} | _between_checkpoints(config, view, source, asked)
    source |= bounds_of(times(asked["entity_time"])) | {"is_worked_out": "worked_out" in tables}
    ttl = round(view.ttl.total_seconds() * 1e6) if view.ttl else 0
    found = query(render("point_in_time", **source, ttl=ttl), **tables)
    position = np.full(len(rows), NEVER)
    position[found["entity_row"].to_numpy()] = np.arange(len(found))
    return found.take(pa.array(position, mask=position == NEVER))


def _between_checkpoints(
    config: RepoConfig, view: FeatureView, source: dict[str, Any], asked: pa.Table
) -> dict[str, pa.Table]:
    """Rows to read in place of the view's files, where those do not hold the times that are asked for."""
    tag, moments = view.batch_source.tags.get(FOLDER_TAG), times(asked["entity_time"])
    if not (facts := tag and Facts.needed_for(config.repo_path / tag, moments)):
        return {}
    keys = {source["columns"][key]: asked[key] for key in source["keys"]}
    if "key_code" in keys:
        key, item = keys["key_code"].to_numpy(), keys["item_code"].to_numpy()
    else:
        values = keys.get("context_value", pa.repeat("", len(asked)))
        key = codes(key_names(Path(source["path"]).stem, values), read_key_names(facts.folder))
        item = codes(keys["item_id_text"], read_item_ids(facts.folder))
    return {"worked_out": facts.totals(Release.open(facts.folder).measures, moments, key, item)}


class _Job(RetrievalJob):
    def __init__(self, join: Callable[[], pa.Table], full_names: bool, metadata: RetrievalMetadata, repo: Path) -> None:
        self._join, self._full_names, self._metadata, self._repo = join, full_names, metadata, repo

    def _to_arrow_internal(self, timeout: int | None = None) -> pa.Table:
        return self._join()

    def _to_df_internal(self, timeout: int | None = None) -> pd.DataFrame:
        return self._join().to_pandas()

    def persist(self, storage: Any, allow_overwrite: bool = False, timeout: int | None = None) -> None:
        path = Path(FileSource.get_uri_for_file_path(self._repo, storage.file_options.uri))
        if path.exists() and not allow_overwrite:
            raise SavedDatasetLocationAlreadyExists(str(path))
        pq.write_table(self._join(), path)

    @property
    def full_feature_names(self) -> bool:
        return self._full_names

    @property
    def on_demand_feature_views(self) -> list[Any]:
        return []

    @property
    def metadata(self) -> RetrievalMetadata:
        return self._metadata
