"""Running totals: how they are built, and how they are read as of a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.arrays import BEFORE_ALL, Floats, Ints, members, timestamps, whole
from recsys.database import connect_serially, parquet, render, save
from recsys.features.catalogue import read_item_ids
from recsys.features.keys import Keys, Vocabulary, key_names
from recsys.features.measures import Measures
from recsys.progress import advancing
from recsys.schema import OVERALL, Context, Schema
from recsys.shards import Shards
from recsys.spreading import Scratch, spread
from recsys.tables.history import Past

FACTS_A_PART = 5_000_000
_MOST_PARTS = 8  # for each key that a request has
ALL_ITEMS = -1
"""The item code under which a key's totals over every item are kept."""


@dataclass(frozen=True)
class Leaders:
    """Each key's items, most active first, after ALL_ITEMS. Shapes (postings,)."""

    key: Ints
    item: Ints
    activity: Floats


class TotalsReader(Protocol):
    """The offline and the online store, as features see them."""

    def read(self, keys: Keys, key: Ints, item: Ints) -> Floats:
        """The totals of each key and item. Shape (pairs, measures)."""

    def leaders(self, keys: Keys, most: int | None) -> Leaders: ...


def with_recent(for_training: Sequence[int], time: Ints) -> list[int]:
    """A release's checkpoints. Back-dated requests are mostly recent ones, so these grow closer towards the end."""
    shares = np.array([0.98] if for_training else [0.5, 0.85, 0.98])
    return [*for_training, *time[(shares * len(time)).astype(int)].tolist()]


def write_totals(
    history: Past,
    schema: Schema,
    vocabulary: Vocabulary,
    measures: Measures,
    folder: Path,
    checkpoints: Iterable[int],
    keeps_facts: bool = False,
) -> None:
    """Writes Parquet files into `folder/totals/<context>`, and each key's code to `folder/keys.parquet`.

    They are right at the checkpoints, and from the cutoff on. With `keeps_facts`, `Facts` can work out any other time.
    """
    scratch, moments = Scratch(), sorted({*checkpoints, history.cutoff})
    kept = (folder if keeps_facts else scratch.path) / "facts"
    for each in (kept / "keys", kept / "facts.parquet", scratch.path / "coarse"):
        each.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"time": moments}), kept / "checkpoints.parquet")
    pq.write_table(_coded(history.item_ids), scratch.path / "items.parquet")

    exact = render(f"{measures.task}/facts", schema=schema, decay=measures.decay, cutoff=history.cutoff)
    coarse = render("facts_at_checkpoints", measures=measures, checkpoints=moments)
    write = partial(_write_facts, exact, kept / "facts.parquet", coarse, scratch.path / "coarse")
    list(spread((partial(write, rows.start, part) for rows, part in history.interactions.parts()), is_light=True))

    names: list[pa.Array] = []
    tasks, facts_a_request = [], len(history.interactions) / max(len(history.requests), 1)
    for context in schema.contexts:
        columns = dict.fromkeys(["request", *(each.column for each in context.parts or [context] if each != OVERALL)])
        values = history.requests.select(columns).mapped(partial(_values, vocabulary, context))
        keys = values.query("SELECT context_value, count(*) AS requests FROM rows GROUP BY 1 ORDER BY 1")
        keys = keys.append_column("key_code", [sum(map(len, names)) + np.arange(len(keys), dtype=np.int32)])
        names.append(key_names(context.slug, whole(keys["context_value"])))
        (folder / "totals" / context.slug).mkdir(parents=True)
        for part, run in enumerate(_parts(keys["requests"].to_numpy() * facts_a_request, len(history.interactions))):
            request_keys = kept / "keys" / f"{context.slug}.{part}.parquet"
            path = folder / "totals" / context.slug / f"{part}.parquet"
            tasks.append(partial(_write_part, scratch, values, keys.take(run), measures, request_keys, path))
    advancing(spread(tasks, is_light=True), len(tasks))
    pq.write_table(pa.table({"context_key": pa.concat_arrays(names)}), folder / "keys.parquet")


def _write_facts(exact: str, exact_folder: Path, coarse: str, coarse_folder: Path, place: int, part: Shards) -> None:
    with connect_serially(interactions=part.sql) as connection:
        save(connection, exact, path := exact_folder / f"{place}.parquet")
    with connect_serially(exact=f"FROM {parquet(path)}") as connection:
        save(connection, coarse, coarse_folder / path.name)


def _values(vocabulary: Vocabulary, context: Context, requests: pa.Table) -> pa.Table:
    row, values = members(vocabulary.values(context, requests))
    return pa.table({"request": requests["request"].take(row), "context_value": values})


def _parts(facts: Floats, interactions: int) -> list[Ints]:
    """Runs of keys with about as many facts each. There is always one, since a view needs a file.

    Each part reads all facts to find its own, so the parts grow with the history rather than multiply.
    """
    part = ((facts.cumsum() - facts) // max(FACTS_A_PART, interactions // _MOST_PARTS)).astype(int)
    return np.split(np.arange(len(facts)), np.flatnonzero(np.diff(part)) + 1)


def _write_part(
    scratch: Scratch, values: Shards, keys: pa.Table, measures: Measures, request_keys: Path, path: Path
) -> None:
    facts, items = (f"FROM {parquet(scratch.path / name)}" for name in ("coarse", "items.parquet"))
    keyed = "SELECT request, key_code FROM asked JOIN keys USING (context_value)"
    with connect_serially(facts=facts, items=items, keys=keys, asked=values.sql) as connection:
        connection.execute(f"CREATE TEMPORARY TABLE request_keys AS {keyed}")
        save(connection, "FROM request_keys", request_keys)
        save(connection, render("running_totals", measures=measures, by_item=False, has_base=False), path)


def _coded(item_ids: pa.Array) -> pa.Table:
    return pa.table({"item_code": np.arange(len(item_ids), dtype=np.int32), "item_id_text": item_ids})


def read_key_names(folder: Path) -> pa.Array:
    """By their codes in the totals."""
    return whole(pq.read_table(folder / "keys.parquet")["context_key"])


@dataclass(frozen=True)
class Facts:
    """What a folder's totals were added up from, for the times that its files do not hold."""

    folder: Path
    checkpoints: Ints  # the last is the cutoff

    @classmethod
    def needed_for(cls, folder: Path, moments: Ints) -> "Facts | None":
        if not (path := folder / "facts" / "checkpoints.parquet").exists():
            return None
        checkpoints = pq.read_table(path)["time"].to_numpy()
        return None if (np.isin(moments, checkpoints) | (moments > checkpoints[-1])).all() else cls(folder, checkpoints)

    def totals(self, measures: Measures, moments: Ints, key: Ints, item: Ints | None = None) -> pa.Table:
        """Rows like the files', right at these moments: for each key with its item or, given none, with every item."""
        moments, keys = np.unique(moments), np.unique(key[key >= 0]).astype(np.int32)
        values = pc.list_element(pc.split_pattern(read_key_names(self.folder).take(keys), "=", max_splits=1), 1)
        settings = {
            "folder": self.folder,
            "measures": measures,
            "by_item": item is not None,
            "checkpoint": self.checkpoints[self.checkpoints <= moments[0]].max(initial=BEFORE_ALL),
            "latest": moments[-1],
        }
        with connect_serially(
            wanted=pa.table({"key_code": key} | ({} if item is None else {"item_code": item})),
            keys=pa.table({"key_code": keys, "context_value": values}),
            items=_coded(read_item_ids(self.folder)),
            moments=pa.table({"moment": timestamps(moments)}),
        ) as connection:
            connection.execute(render("between_checkpoints", **settings))
            return connection.execute(render("running_totals", has_base=True, **settings)).to_arrow_table()
