"""DuckDB connections, and the templates in `sql/` that run on them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import jinja2
import psutil
import pyarrow as pa

BYTES_A_THREAD = 1_500_000_000
"""What DuckDB may hold before it spills to disk. Left alone, it takes 80% of the machine, beside our own arrays."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def parquet(*paths: str | Path) -> str:
    """The SQL that reads Parquet files, or folders of them, whatever characters their paths hold."""

    def pattern(path: str | Path) -> str:
        escaped = "".join(f"[{char}]" if char in "[*?" else char for char in str(path))
        return literal(escaped + "/**/*.parquet" * Path(path).is_dir())

    return f"read_parquet([{', '.join(map(pattern, paths))}], hive_partitioning = false)"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recsys.sql", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(identifier=identifier, literal=literal, parquet=parquet)
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.sql").render(values)


@cache
def _database(process: int, is_serial: bool) -> duckdb.DuckDBPyConnection:
    """Kept for the life of the process, since a database takes longer to open than a small query takes to run."""
    database = duckdb.connect(
        config={
            "temp_directory": str(Path(tempfile.gettempdir()) / f"recsys-spill-{uuid4().hex}"),
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
        }
    )
    _limit(database, is_serial, database.execute("SELECT current_setting('threads')").fetchall()[0][0], 0)
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    database.execute("SET GLOBAL asof_loop_join_threshold = 0")  # or an Arrow table is joined by a nested loop
    return database


def limit(threads: int, memory: int) -> None:
    """For this process. `memory` is in bytes, and 0 for the default."""
    for is_serial in (False, True):
        with _database(os.getpid(), is_serial).cursor() as connection:
            _limit(connection, is_serial, threads, memory)


def _limit(connection: duckdb.DuckDBPyConnection, is_serial: bool, threads: int, memory: int) -> None:
    memory = min(threads * BYTES_A_THREAD, memory or psutil.virtual_memory().total // 2)
    connection.execute(f"SET threads = {1 if is_serial else threads}; SET memory_limit = '{memory}B'")


def connect(**tables: Any) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
    """A private connection that sees these Arrow tables, DataFrames or queries by name."""
    return _connected(tables, is_serial=False)


def connect_serially(**tables: Any) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
    """The same, with each query on its caller's thread alone, so that floats add up in the same order every time."""
    return _connected(tables, is_serial=True)


@contextmanager
def _connected(tables: dict[str, Any], is_serial: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    with _database(os.getpid(), is_serial).cursor() as connection:
        connection.execute("SET enable_progress_bar = false")
        for name, table in tables.items():
            if isinstance(table, str):
                connection.execute(f"CREATE TEMPORARY VIEW {name} AS {table}")
            else:
                connection.register(name, table)
        yield connection


def query(sql: str, **tables: Any) -> pa.Table:
    with connect(**tables) as connection:
        return connection.execute(sql).to_arrow_table()


def save(connection: duckdb.DuckDBPyConnection, sql: str, path: Path) -> None:
    """As Parquet. The file appears whole or not at all."""
    unfinished = path.with_name(f".{uuid4().hex}")
    connection.execute(f"COPY ({sql}\n) TO {literal(unfinished)} (FORMAT parquet, WRITE_BLOOM_FILTER false)")
    unfinished.replace(path)
