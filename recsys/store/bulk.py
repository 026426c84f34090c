"""A Feast materialization engine that writes the same rows as Feast's own, a column at a time."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from feast import FeatureView, Field
from feast.infra.common.materialization_job import MaterializationJobStatus, MaterializationTask
from feast.infra.compute_engines.local.compute import LocalComputeEngine, LocalComputeEngineConfig
from feast.infra.compute_engines.local.job import LocalMaterializationJob
from feast.infra.key_encoding_utils import serialize_entity_key, serialize_entity_key_prefix
from feast.infra.online_stores.helpers import compute_table_id
from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values

from recsys.database import connect, identifier, render
from recsys.store.sources import SUPERSEDED_TAG, describe, to_microseconds

_ROWS_AT_ONCE = 50_000


class BulkEngineConfig(LocalComputeEngineConfig):
    type: str = "recsys.store.bulk.BulkEngine"


class BulkEngine(LocalComputeEngine):
    """Handles our own views. Any other that a user adds to the repository is left to Feast's engine."""

    def _materialize_one(self, registry: Any, task: MaterializationTask, **options: Any) -> LocalMaterializationJob:
        view = task.feature_view
        if SUPERSEDED_TAG not in view.batch_source.tags or not isinstance(self.online_store, SqliteOnlineStore):
            return super()._materialize_one(registry, task, **options)
        source = describe(self.repo_config, view, [feature.name for feature in view.features])
        sql = render(
            "latest_rows", **source, start=to_microseconds(task.start_time), end=to_microseconds(task.end_time)
        )
        path = self.online_store._get_db_path(self.repo_config)
        with connect() as offline, closing(sqlite3.connect(path, timeout=60)) as online:
            online.execute("PRAGMA synchronous = NORMAL")
            for rows in offline.execute(sql).to_arrow_reader(_ROWS_AT_ONCE):
                _write(online, compute_table_id(task.project, view), view, rows)
            online.execute("PRAGMA wal_checkpoint(PASSIVE)")
        return LocalMaterializationJob(view.name, MaterializationJobStatus.SUCCEEDED)


def _write(online: sqlite3.Connection, table: str, view: FeatureView, rows: pa.RecordBatch) -> None:
    """Feast keeps a row for each key and feature. SQLite fans ours out to those faster than Python could."""
    features = sorted(view.features, key=lambda feature: feature.name)
    seconds = pc.divide(rows["source_time"].cast(pa.int64()), 1_000_000)
    columns = [serialized_keys(view, rows), seconds, *(_serialized_values(each, rows[each.name]) for each in features)]
    values = [f"value_{place}" for place in range(len(features))]
    with online:
        online.execute(f"CREATE TEMPORARY TABLE wide (entity_key, event_ts, {', '.join(values)})")
        online.executemany(
            f"INSERT INTO wide VALUES ({', '.join('?' * len(columns))})",
            zip(*(column.to_numpy(zero_copy_only=False).tolist() for column in columns), strict=True),
        )
        online.execute(render("fan_out", table=identifier(table), features=[each.name for each in features]))
        online.execute("DROP TABLE wide")


def serialized_keys(view: FeatureView, rows: pa.RecordBatch | pa.Table) -> pa.Array:
    """A serialized key is the names of the join keys, and then their values, both in the order of the names."""
    names = sorted(column.name for column in view.entity_columns)
    header = len(serialize_entity_key_prefix([""]))

    def serialize(values: list[Any]) -> list[bytes]:
        keys = (EntityKey(join_keys=[""], entity_values=[Value(string_val=value)]) for value in values)
        return [serialize_entity_key(key)[header:] for key in keys]

    parts = [_each_distinct(rows[name], serialize) for name in names]
    return pc.binary_join_element_wise(serialize_entity_key_prefix(names), *parts, b"")


def _serialized_values(feature: Field, column: pa.Array) -> pa.Array:
    def serialize(values: list[Any]) -> list[bytes]:
        return [
            value.SerializeToString() for value in python_values_to_proto_values(values, feature.dtype.to_value_type())
        ]

    return _each_distinct(column, serialize)


def _each_distinct(column: pa.Array, serialize: Callable[[list[Any]], list[bytes]]) -> pa.Array:
    if pa.types.is_list(column.type):  # vectors, which never repeat
        return pa.array(serialize(column.to_pylist()), pa.binary())
    encoded = column.dictionary_encode(null_encoding="encode")
    return pa.array(serialize(encoded.dictionary.to_pylist()), pa.binary()).take(encoded.indices)
