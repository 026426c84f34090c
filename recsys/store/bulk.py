"""A Feast materialization engine that writes the same rows as Feast's own, a column at a time."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from feast import FeatureView, Field, RepoConfig
from feast.infra.common.materialization_job import MaterializationJobStatus, MaterializationTask
from feast.infra.compute_engines.local.compute import LocalComputeEngine, LocalComputeEngineConfig
from feast.infra.compute_engines.local.job import LocalMaterializationJob
from feast.infra.key_encoding_utils import serialize_entity_key, serialize_entity_key_prefix
from feast.infra.online_stores.helpers import _mmh3, compute_table_id
from feast.infra.online_stores.redis import RedisOnlineStore
from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.protos.feast.core.FeatureView_pb2 import FeatureView as FeatureViewProto
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values
from feast.types import Bytes, Float64
from google.protobuf.timestamp_pb2 import Timestamp
from redis import Redis

from recsys.arrays import Floats, floats
from recsys.database import connect, identifier, render
from recsys.spreading import spread
from recsys.store.address import reaching_the_store
from recsys.store.online import WITNESS_FILE
from recsys.store.sources import SUPERSEDED_TAG, describe, to_microseconds
from recsys.store.vectors import as_matrix

_ROWS_AT_ONCE = 50_000
_COMMANDS_AT_ONCE = 2_000


class BulkEngineConfig(LocalComputeEngineConfig):
    type: str = "recsys.store.bulk.BulkEngine"


class BulkEngine(LocalComputeEngine):
    """Handles our own views. Any other that a user adds to the repository is left to Feast's engine."""

    def _materialize_one(self, registry: Any, task: MaterializationTask, **options: Any) -> LocalMaterializationJob:
        view = task.feature_view
        if SUPERSEDED_TAG not in view.batch_source.tags or not isinstance(
            self.online_store, SqliteOnlineStore | RedisOnlineStore
        ):
            return super()._materialize_one(registry, task, **options)
        config, interval = self.repo_config, (to_microseconds(task.start_time), to_microseconds(task.end_time))
        source = describe(config, view, sorted(each.name for each in view.features))
        paths = sorted(Path(source["path"]).glob("*.parquet"), key=lambda path: (path.name == WITNESS_FILE, path))
        files = [source | {"path": each} for each in paths]
        if isinstance(self.online_store, RedisOnlineStore):
            fill = partial(_fill_redis, config, view.to_proto().SerializeToString())
            for _, together in groupby(files, lambda each: each["path"].name == WITNESS_FILE):  # the witness waits
                list(spread(partial(fill, each, *interval) for each in together))
        else:  # a file of postings is as much as memory should hold. Other rows go in fastest in one order.
            parts = files if any(each.dtype == Bytes for each in view.features) else [source]
            _fill_sqlite(
                self.online_store._get_db_path(config), compute_table_id(task.project, view), view, parts, *interval
            )
        return LocalMaterializationJob(view.name, MaterializationJobStatus.SUCCEEDED)


def latest_rows(source: dict[str, Any], start: int, end: int) -> Iterator[pa.RecordBatch]:
    with connect() as offline:
        yield from offline.execute(render("latest_rows", **source, start=start, end=end)).to_arrow_reader(_ROWS_AT_ONCE)


def _fill_redis(config: RepoConfig, defined: bytes, source: dict[str, Any], start: int, end: int) -> None:
    view = FeatureView.from_proto(FeatureViewProto.FromString(defined))
    with reaching_the_store(), RedisOnlineStore()._get_client(config.online_store) as client:
        for rows in latest_rows(source, start, end):
            _write_redis(client, config.project, view, rows)


def _fill_sqlite(path: str, table: str, view: FeatureView, sources: list[dict[str, Any]], start: int, end: int) -> None:
    with closing(sqlite3.connect(path, timeout=60)) as online:
        online.execute("PRAGMA synchronous = NORMAL")
        _compact_if_empty(online, table, view)
        for source in sources:
            for rows in latest_rows(source, start, end):
                _write_sqlite(online, table, view, rows)
        online.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _write_redis(client: Redis, project: str, view: FeatureView, rows: pa.RecordBatch) -> None:
    """Feast keeps a hash for each key, which views share: a field for each feature, and one for the view's time."""
    stamps = _each_distinct(
        rows["source_time"].cast(pa.int64()),
        lambda times: [
            Timestamp(seconds=each // 10**6, nanos=each % 10**6 * 1_000).SerializeToString() for each in times
        ],
    )
    values = [stamps, *(_serialized_values(each, rows[each.name]) for each in view.features)]
    columns = [
        column
        for field, each in zip(_redis_fields(view), values, strict=True)
        for column in (repeat(field), each.to_pylist())
    ]
    _send(client, zip(repeat(b"HSET"), _redis_keys(project, view, rows), *columns))


def delete_from_redis(client: Redis, project: str, view: FeatureView, rows: pa.RecordBatch) -> None:
    """By the view's own keys. Feast would scan the whole database for them."""
    fields = _redis_fields(view)
    _send(client, ((b"HDEL", key, *fields) for key in _redis_keys(project, view, rows)))


def _redis_fields(view: FeatureView) -> list[bytes]:
    return [f"_ts:{view.name}".encode(), *(_mmh3(f"{view.name}:{each.name}") for each in view.features)]


def _redis_keys(project: str, view: FeatureView, rows: pa.RecordBatch) -> list[bytes]:
    return pc.binary_join_element_wise(serialized_keys(view, rows), project.encode(), b"").to_pylist()


def _send(client: Redis, commands: Iterator[tuple[bytes, ...]]) -> None:
    """In short pipelines, between which Redis answers those who are serving from it."""
    while some := list(islice(commands, _COMMANDS_AT_ONCE)):
        with client.pipeline(transaction=False) as pipeline:
            for command in some:
                pipeline.execute_command(*command)
            pipeline.execute()


def _compact_if_empty(online: sqlite3.Connection, name: str, view: FeatureView) -> None:
    """Feast's table holds each key three times: in the row, in its primary key, and in an index that repeats that."""
    table, index = identifier(name), identifier(f"{name}_ek")
    if online.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
        return
    (definition,) = online.execute("SELECT sql FROM sqlite_master WHERE name = ?", [name]).fetchone()
    ending = " WITHOUT ROWID" * all(each.dtype == Float64 for each in view.features)  # which suits only short rows
    online.executescript(
        f"BEGIN IMMEDIATE; DROP TABLE {table}; {definition.removesuffix(ending)}{ending}; "
        f"CREATE INDEX {index} ON {table} (entity_key) WHERE 0; COMMIT"  # or Feast would build it again
    )


def _write_sqlite(online: sqlite3.Connection, table: str, view: FeatureView, rows: pa.RecordBatch) -> None:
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

    if pa.types.is_list(column.type):  # vectors of one length
        return _after_header(serialize(column[:1].to_pylist())[0], as_matrix(column, len(column[0])))
    if feature.dtype == Float64:
        numbers, (example, nothing) = floats(column), serialize([1.0, None])
        return pc.if_else(np.isnan(numbers), nothing, _after_header(example, numbers[:, None]).cast(pa.binary()))
    return _each_distinct(column, serialize)


def _after_header(example: bytes, numbers: Floats) -> pa.Array:
    """Each row as protobuf writes it: the header of the example, and then the floats as they lie in memory."""
    raw = numbers.view(np.uint8)
    rows = np.hstack([np.tile(np.frombuffer(example[: -raw.shape[1]], np.uint8), (len(raw), 1)), raw])
    return pa.Array.from_buffers(pa.binary(rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])


def _each_distinct(column: pa.Array, serialize: Callable[[list[Any]], list[bytes]]) -> pa.Array:
    if pa.types.is_binary(column.type):  # postings, which never repeat
        return pa.array(serialize(column.to_pylist()), pa.binary())
    encoded = column.dictionary_encode(null_encoding="encode")
    return pa.array(serialize(encoded.dictionary.to_pylist()), pa.binary()).take(encoded.indices)
