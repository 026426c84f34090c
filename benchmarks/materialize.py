"""Filling the online store with the same named views: our engine against Feast's local one, on SQLite and Redis."""

import argparse
import io
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import redis
from feast import FeatureStore, RepoConfig
from recsys.feature_repo import definitions

import recsys
from benchmarks.common import free_port, print_ratio, timed, write_market
from recsys.project import Project
from recsys.store.workdir import Workdir

ENGINES = {"Feast's local engine": "local", "Bulk engine": "recsys.store.bulk.BulkEngine"}
_LITTLE_TRAINING = {"embeddings": False, "ranker": {"max_trees": 1, "max_lists": 100}, "evaluation": {"user_share": 0}}


@contextmanager
def redis_server(folder: str) -> Iterator[int]:
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(redis.ConnectionError):
                    redis.Redis(port=port).ping()
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def fill(workdir: Workdir, engine: str, online: dict[str, str], registry: Path) -> float:
    release = workdir.live()
    views = [definitions.named_view(release, each) for each in release.schema.contexts if each.is_named]
    settings = RepoConfig(
        project="bench",
        provider="local",
        registry=str(registry),
        offline_store={"type": "recsys.store.asof.AsofOfflineStore"},
        online_store=online,
        batch_engine={"type": engine},
        materialization={"online_write_batch_size": 5_000},  # without which Feast needs eight times the memory
        entity_key_serialization_version=3,
        repo_path=workdir.feature_repo,
    )
    store = FeatureStore(str(workdir.feature_repo), settings)
    with redirect_stdout(io.StringIO()):
        store.apply(definitions.with_entities(views))
        return timed(partial(store.materialize, datetime(2000, 1, 1, tzinfo=UTC), datetime.now(UTC)))[1]


def in_sqlite(path: Path) -> dict:
    with closing(sqlite3.connect(path)) as online:
        tables = [name for (name,) in online.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {
            (name, row[0], row[1]): row[2]
            for name in tables
            for row in online.execute(f"SELECT entity_key, feature_name, value FROM {name}")
        }


def in_redis(client: redis.Redis) -> dict:
    keys, pipeline = client.keys(), client.pipeline(transaction=False)
    for key in keys:
        pipeline.hgetall(key)
    return dict(zip(keys, pipeline.execute(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactions", type=int, default=200_000)
    interactions = parser.parse_args().interactions
    with tempfile.TemporaryDirectory() as name, redis_server(name) as port:
        config = write_market(folder := Path(name), interactions, **_LITTLE_TRAINING)
        recsys.run(config)
        for kind, target in (("SQLite", 3), ("Redis", 6)):
            seconds, stored = [], []
            for number, engine in enumerate(ENGINES.values()):
                path = folder / f"{kind}{number}.db"
                online = (
                    {"type": "sqlite", "path": str(path)}
                    if kind == "SQLite"
                    else {"type": "redis", "connection_string": f"127.0.0.1:{port},db={number}"}
                )
                seconds.append(fill(Workdir.of(Project.open(config)), engine, online, path.with_suffix(".registry")))
                stored.append(in_sqlite(path) if kind == "SQLite" else in_redis(redis.Redis(port=port, db=number)))
            assert stored[0] == stored[1] != {}
            noun = "values" if kind == "SQLite" else "keys"
            print(f"\n{kind}: {len(stored[0]):,} {noun}, of {interactions:,} simulated interactions")
            print_ratio(*(each for pair in zip(ENGINES, seconds, strict=True) for each in pair), target)
        named = redis.Redis(port=port).info("memory")["used_memory"] / len(ENGINES)
        packed = pq.read_table(folder / ".recsys/releases/r1/postings").nbytes
        print(f"Bytes an interaction: {named / interactions:.0f} in Redis, {packed / interactions:.0f} of postings")


if __name__ == "__main__":
    main()
