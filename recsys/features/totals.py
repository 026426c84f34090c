"""Running totals: how they are built, and how they are read as of a time."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.arrays import BEFORE_ALL, Floats, Ints, codes, members, timestamps, whole
from recsys.database import connect, parquet, render, save
from recsys.features.catalogue import read_item_ids
from recsys.features.keys import Keys, Vocabulary, key_names
from recsys.features.measures import Measures
from recsys.progress import advance
from recsys.schema import Schema
from recsys.spreading import spread
from recsys.tables.history import Past

FACTS_A_PART = 5_000_000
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


def write_totals(
    history: Past,
    schema: Schema,
    vocabulary: Vocabulary,
    measures: Measures,
    folder: Path,
    checkpoints: Iterable[int] | None = None,
    keeps_facts: bool = False,
) -> None:
    """Writes Parquet files into `folder/totals/<context>`, and each key's code to `folder/keys.parquet`.

    With `checkpoints`, the files are right only at those times and from the cutoff on, and are far smaller.
    With `keeps_facts`, `Facts` can work out the totals at any other time.
    """
    (scratch := folder / "scratch").mkdir(parents=True)
    (keys_folder := (folder / "facts" if keeps_facts else scratch) / "keys").mkdir(parents=True)
    pq.write_table(_coded(history.item_ids), scratch / "items.parquet")
    with connect(interactions=history.interactions) as connection:
        facts = render(f"{measures.task}/facts", schema=schema, decay=measures.decay, cutoff=history.cutoff)
        if checkpoints is not None:
            moments = sorted({*checkpoints, history.cutoff})
            if keeps_facts:
                pq.write_table(pa.table({"time": moments}), folder / "facts" / "checkpoints.parquet")
                save(connection, facts, path := folder / "facts" / "facts.parquet")
                facts = f"FROM {parquet(path)}"
            facts = render("facts_at_checkpoints", facts=facts, measures=measures, checkpoints=moments)
        save(connection, facts, scratch / "facts.parquet")

    names: list[pa.Array] = []
    tasks, facts_a_request = [], len(history.interactions) / max(len(history.requests), 1)
    for context in schema.contexts:
        request, values = members(vocabulary.values(context, history.requests))
        distinct, first_code = values.unique().sort(), sum(map(len, names))
        key, key_code = codes(values, distinct), first_code + np.arange(len(distinct), dtype=np.int32)
        names.append(key_names(context, distinct))
        request_keys, keys = (
            keys_folder / f"{context.slug}.parquet",
            pa.table({"key_code": key_code, "context_value": distinct}),
        )
        pq.write_table(pa.table({"request": request.astype(np.int32), "key_code": key_code[key]}), request_keys)
        (folder / "totals" / context.slug).mkdir(parents=True)
        for part, run in enumerate(_parts(np.bincount(key) * facts_a_request)):
            path = folder / "totals" / context.slug / f"{part}.parquet"
            tasks.append(partial(_write_part, scratch, request_keys, keys.take(run), measures, path))
    for done, _ in enumerate(spread(tasks), 1):
        advance(done / len(tasks))
    pq.write_table(pa.table({"context_key": pa.concat_arrays(names)}), folder / "keys.parquet")
    shutil.rmtree(scratch)


def _parts(facts: Floats) -> list[Ints]:
    """Runs of keys with about as many facts each. There is always one, since a view needs a file."""
    part = ((facts.cumsum() - facts) // FACTS_A_PART).astype(int)
    return np.split(np.arange(len(facts)), np.flatnonzero(np.diff(part)) + 1)


def _write_part(scratch: Path, request_keys: Path, keys: pa.Table, measures: Measures, path: Path) -> None:
    with connect(keys=keys) as connection:
        connection.execute(render("part_of_totals", scratch=scratch, request_keys=request_keys))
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
        with connect(
            wanted=pa.table({"key_code": key} | ({} if item is None else {"item_code": item})),
            keys=pa.table({"key_code": keys, "context_value": values}),
            items=_coded(read_item_ids(self.folder)),
            moments=pa.table({"moment": timestamps(moments)}),
        ) as connection:
            connection.execute(render("between_checkpoints", **settings))
            return connection.execute(render("running_totals", has_base=True, **settings)).to_arrow_table()
