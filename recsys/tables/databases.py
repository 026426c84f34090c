"""Tables and queries, through SQLAlchemy. No message holds the URL, since that may hold a password."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from recsys.config import Source
from recsys.config.common import expanded
from recsys.errors import InputError, RecsysError
from recsys.tables.raw import ROWS_AT_ONCE, RawTable, Wanted, of_columns


def read_database(source: Source, folder: Path, wanted: Wanted, key: str) -> Iterator[RawTable]:
    """In chunks, from a server-side cursor where the database has one. SQLite and PostgreSQL are only read."""
    engine = _engine(source, folder, key)
    try:
        connection = engine.connect().execution_options(
            no_parameters=True, stream_results=True, postgresql_readonly=True
        )
        if engine.name == "sqlite":
            connection.exec_driver_sql("PRAGMA query_only = ON")
    except sa.exc.SQLAlchemyError as error:
        raise RecsysError(f"{key}.url: cannot connect. {_reason(error, engine.url)}") from None
    with connection:
        try:
            for piece in _read(connection, source, wanted):
                yield replace(piece, is_typed=engine.name != "sqlite")
        except sa.exc.SQLAlchemyError as error:
            raise InputError(f"{key}: cannot read {source.label}. {_reason(error, engine.url)}") from None


def _engine(source: Source, folder: Path, key: str) -> sa.Engine:
    text = expanded(str(source.url), f"{key}.url")
    try:
        url = sa.make_url(text.replace("postgres://", "postgresql://", 1))
        if text.count("@") > 1:  # the rest of a password, which a failure to connect would print
            raise ValueError
        if url.get_backend_name() == "sqlite" and "uri" not in url.query:
            if not (path := folder / Path(url.database or "").expanduser()).is_file():
                raise RecsysError(f"{key}.url: there is no file {path}.")
            url = url.set(database=str(path))
        return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        driver = "'psycopg[binary]'" if error.name == "psycopg" else error.name
        raise InputError(f"{key}.url needs a driver that is not installed. Try: pip install {driver}") from None
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            f"{key}.url is not a SQLAlchemy URL. Write it like postgresql://user:${{PASSWORD}}@host/database or "
            "sqlite:///shop.db, with any of / ? # @ $ in the password percent-encoded."
        ) from None


def _read(connection: sa.Connection, source: Source, wanted: Wanted) -> Iterator[RawTable]:
    """Values come as the driver gives them: SQLAlchemy's types would fail on a bad one without saying where."""
    sql, header = source.query, None
    if sql is None:
        quote = connection.dialect.identifier_preparer.quote
        table = ".".join(map(quote, str(source.table).split(".")))
        with connection.exec_driver_sql(f"SELECT * FROM {table} WHERE 1 = 0") as nothing:
            header = list(nothing.keys())
        sql = f"SELECT {', '.join(quote(header[each]) for each in wanted.places(header) or [0])} FROM {table}"
        sql = sql.replace("%%", "%") if connection.dialect.paramstyle.endswith("format") else sql
    with connection.exec_driver_sql(sql) as result:
        names = list(result.keys())

        def piece(rows: Sequence[Any]) -> RawTable:
            raw = of_columns(names, len(rows), wanted, lambda place: [row[place] for row in rows])
            return replace(raw, header=header or names)

        yield piece([])
        yield from map(piece, result.partitions(ROWS_AT_ONCE))


def _reason(error: sa.exc.SQLAlchemyError, url: sa.URL) -> str:
    reason = str(getattr(error, "orig", None) or error).partition("\n")[0]
    return reason.replace(url.password, "***") if url.password else reason
