"""Tables too large to hold: Parquet files, one after another, that are worked on one at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.arrays import Ints, Mask, codes, lottery, offsets, slices, whole
from recsys.database import connect, identifier, parquet
from recsys.spreading import Result, Scratch, spread

ROWS_A_SHARD = 500_000
BYTES_A_SHARD = 32 * 2**20
SAMPLE_ROWS, SAMPLE_BYTES = 200_000, 128 * 2**20
"""The most that vocabularies and the like are fitted on."""

_GROUPS_A_SHARD = 8


@dataclass(frozen=True)
class File:
    path: Path
    rows: int
    nbytes: int  # in memory

    @classmethod
    def of(cls, table: pa.Table, scratch: Scratch) -> "File":
        """Under a name of its own, so that a task may run twice."""
        path, rows = scratch.path / f"{uuid4().hex}.parquet", max(_shard_rows(table) // _GROUPS_A_SHARD, 1)
        pq.write_table(table, path, row_group_size=rows, use_dictionary=False)
        return cls(path, len(table), table.nbytes)


@dataclass(frozen=True)
class Shards:
    """It reads like an Arrow table. Only a column, some rows or one shard is ever in memory."""

    scratch: Scratch
    files: Sequence[File]
    schema: pa.Schema

    @classmethod
    def of(cls, table: pa.Table) -> "Shards":
        return cls.kept(scratch := Scratch(), [File.of(each, scratch) for each in recut([table])])

    @classmethod
    def made_by(cls, tasks: Iterable[Callable[[], pa.Table]]) -> "Shards":
        scratch = Scratch()
        return cls.kept(scratch, list(spread((partial(_saved, task, scratch) for task in tasks), is_light=True)))

    @classmethod
    def kept(cls, scratch: Scratch, files: Sequence[File]) -> "Shards":
        """There is at least one file."""
        return cls(scratch, [each for each in files if each.rows] or files[:1], pq.read_schema(files[0].path))

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(each.rows for each in self.files)])

    @property
    def column_names(self) -> list[str]:
        return self.schema.names

    def select(self, names: Iterable[str]) -> "Shards":
        return replace(self, schema=pa.schema(map(self.schema.field, names)))

    def parts(self) -> Iterator[tuple[slice, "Shards"]]:
        """Each shard, with the rows that it holds."""
        for start, file in zip(self.starts.tolist(), self.files, strict=False):
            yield slice(start, start + file.rows), replace(self, files=[file])

    def read(self, where: pc.Expression | None = None) -> pa.Table:
        names = self.column_names
        return self._joined(pq.read_table(each.path, columns=names, filters=where) for each in self.files)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.select([name]).read()[name]

    def having(self, name: str, values: pa.Array) -> pa.Table:
        """The bounds let whole row groups be skipped."""
        (least, most), field = pc.min_max(values).values(), pc.field(name)
        return self.read((field >= least) & (field <= most) & field.isin(values))

    def matched(self, name: str, ids: pa.Array) -> tuple[Mask, pa.Table]:
        """Which of the ids a column of distinct ones has, and the other columns of the row of each."""
        found = self.having(name, ids.unique().drop_null())
        place = codes(ids, whole(found[name]))
        return place >= 0, found.drop_columns(name).take(place[place >= 0])

    def take(self, rows: Ints) -> pa.Table:
        order = np.argsort(rows, kind="stable")
        wanted = np.split(rows[order], rows[order].searchsorted(self.starts[1:-1]))
        each_file = zip(self.files, wanted, self.starts, strict=False)
        table = self._joined(self._rows_of(file, own - start) for file, own, start in each_file if len(own))
        return table if (rows[1:] >= rows[:-1]).all() else table.take(order.argsort())

    def slice(self, start: int, length: int | None = None) -> pa.Table:
        return self.take(np.arange(start, len(self) if length is None else start + length))

    def sample(self, among: Mask | None = None) -> pa.Table:
        """All of these rows, unless they are too many."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        most = min(SAMPLE_ROWS, SAMPLE_BYTES * len(self) // max(sum(each.nbytes for each in self.files), 1))
        return self.take(rows[lottery(rows, 0) * len(rows) < most])

    def distinct(self, name: str) -> pa.Array:
        """In order, and without null."""
        column = identifier(name)
        return whole(self.query(f"SELECT DISTINCT {column} FROM rows WHERE {column} IS NOT NULL ORDER BY 1")[0])

    def coded(self, name: str) -> tuple[pa.Array, Ints]:
        """A column's distinct values, and each row's place among them, or -1."""
        known = self.distinct(name)
        return known, np.concatenate([codes(part[name], known) for _, part in self.parts()])

    def map(self, work: Callable[[pa.Table], Result]) -> Iterator[Result]:
        return spread((partial(_applied, work, part) for _, part in self.parts()), is_light=True)

    def mapped(self, work: Callable[..., pa.Table], *aligned: np.ndarray) -> "Shards":
        """`work` gets a shard, and its rows of each of the arrays."""
        return Shards.made_by(
            partial(_applied, work, part, *(each[rows] for each in aligned)) for rows, part in self.parts()
        )

    def mask(self, name: str, test: Callable[[pa.ChunkedArray], Mask]) -> Mask:
        """For each row, from one column."""
        return np.concatenate([test(part[name]) for _, part in self.parts()])

    def filter(self, kept: Mask) -> "Shards":
        return self if kept.all() else self.mapped(_filtered, kept)

    def dealt(self, pile_of: Callable[[pa.Table], Ints], piles: int) -> list["Shards"]:
        """Each row goes to the pile that `pile_of` names. Within a pile, they keep their order."""
        if piles == 1:
            return [self]
        scratch, found = Scratch(), defaultdict(list)
        for dealt in self.map(partial(_deal, pile_of, piles, scratch)):
            for pile, file in dealt.items():
                found[pile].append(file)
        return [Shards(scratch, found[pile], self.schema) for pile in range(piles)]

    def in_ranges(self, name: str, also_at: Iterable[int] = ()) -> tuple[Ints, list["Shards"]]:
        """Piles of about a shard each, by ranges of a column of codes, and the code at which each starts."""
        drawn = np.sort(np.concatenate(list(self.select([name]).map(_every_hundredth))))
        starts = np.unique([0, *also_at, *drawn[np.arange(1, len(self.files)) * len(drawn) // len(self.files)]])
        return starts, self.dealt(partial(_range_of, name, starts), len(starts))

    @property
    def sql(self) -> str:
        columns = ", ".join(map(identifier, self.column_names))
        return f"SELECT {columns} FROM {parquet(*(each.path for each in self.files))}"

    def query(self, sql: str) -> pa.Table:
        """For a small result. The SQL calls this table `rows`."""
        return next(spread([partial(_answer, self, sql)]))

    def through(self, sql: str) -> "Shards":
        """The same for a large one, such as a sort. DuckDB spills what it cannot hold."""
        return Shards.kept(scratch := Scratch(), next(spread([partial(_saved_answer, self, sql, scratch)])))

    def _rows_of(self, file: File, rows: Ints) -> pa.Table:
        with pq.ParquetFile(file.path) as stored:
            size = stored.metadata.row_group(0).num_rows
            groups, group = np.unique(rows // size, return_inverse=True)
            return stored.read_row_groups(groups.tolist(), self.column_names).take(group * size + rows % size)

    def _joined(self, tables: Iterable[pa.Table]) -> pa.Table:
        return pa.concat_tables(list(tables) or [self.schema.empty_table()]).combine_chunks()


def _shard_rows(table: pa.Table) -> int:
    return int(np.clip(BYTES_A_SHARD * len(table) // max(table.nbytes, 1), 1, ROWS_A_SHARD))


def recut(pieces: Iterable[Any], join: Callable[[list[Any]], Any] = pa.concat_tables) -> Iterator[Any]:
    """The same rows, about a shard at a time. A piece is an Arrow table, or else has a length, bytes and slices."""
    held, fullness, is_first = [], 0.0, True
    for piece in pieces:
        for run in list(slices(len(piece), most := _shard_rows(piece))) or [slice(0, 0)]:
            held.append(piece[run])
            if (fullness := fullness + (run.stop - run.start) / most) >= 0.9:
                yield join(held)
                held, fullness, is_first = [], 0, False
    if fullness or is_first:
        yield join(held)


def _saved(task: Callable[[], pa.Table], scratch: Scratch) -> File:
    return File.of(task(), scratch)


def _applied(work: Callable[..., Result], part: Shards, *aligned: np.ndarray) -> Result:
    return work(part.read(), *aligned)


def _filtered(table: pa.Table, kept: Mask) -> pa.Table:
    return table.filter(kept)


def _deal(pile_of: Callable[[pa.Table], Ints], piles: int, scratch: Scratch, table: pa.Table) -> dict[int, File]:
    order = (pile := pile_of(table)).argsort(kind="stable")
    rows = np.split(order, offsets(pile[order], piles)[1:-1])
    return {pile: File.of(table.take(own), scratch) for pile, own in enumerate(rows) if len(own)}


def _every_hundredth(table: pa.Table) -> Ints:
    return table[0].to_numpy()[::100].copy()


def _range_of(name: str, starts: Ints, table: pa.Table) -> Ints:
    return starts.searchsorted(table[name].to_numpy(), side="right") - 1


def _batches(shards: Shards, sql: str) -> Iterator[pa.Table]:
    with connect(rows=shards.sql) as connection:
        reader = connection.execute(sql).to_arrow_reader(10_000)
        yield reader.schema.empty_table()
        yield from map(pa.table, reader)


def _answer(shards: Shards, sql: str) -> pa.Table:
    return pa.concat_tables(_batches(shards, sql))


def _saved_answer(shards: Shards, sql: str, scratch: Scratch) -> list[File]:
    return [File.of(each, scratch) for each in recut(_batches(shards, sql))]
