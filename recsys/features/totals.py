"""Running totals: what they hold, how they are built, and how they are read as of a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from recsys.arrays import NEVER, Floats, Ints, codes, floats, members, times
from recsys.config import DAY, Features, microseconds
from recsys.database import connect, render
from recsys.errors import InputError
from recsys.features.keys import Keys, Vocabulary, key_names
from recsys.schema import OVERALL, Schema
from recsys.tables.history import History

ALL_ITEMS = -1
"""The item code under which a key's totals over every item are kept."""

# Decayed sums are stored as of one origin, so that they add. A double spans 2,046 halvings.
_MAX_HALF_LIVES = 1_800


class Decay(BaseModel, frozen=True):
    """Two half-lives, and the time at which a stored weight is 1. All in microseconds."""

    short: int
    long: int
    origin: int

    @classmethod
    def fit(cls, request_times: Ints, cutoff: int, settings: Features) -> "Decay":
        """Unless they are given, the half-lives follow the pace of the data: the span of its later half."""
        if settings.half_lives:
            short, long = sorted(max(microseconds(each), 1) for each in settings.half_lives)
        else:
            whole = max(cutoff - int(request_times[0]), DAY if cutoff == request_times[0] + 1 else 1)
            span = int(request_times[-1] - request_times[len(request_times) // 2]) or whole
            shortest = whole // (_MAX_HALF_LIVES // 4) + 1
            short, long = max(span // 16, shortest), max(span // 2, shortest)
        return cls(short=short, long=long, origin=0)

    def centred(self, first: int, last: int) -> "Decay":
        if last - first > _MAX_HALF_LIVES * self.short:
            raise InputError(
                f"The history is more than {_MAX_HALF_LIVES:,} times as long as the shorter half-life.\n"
                "Set a longer one in features.half_lives, or leave out the oldest rows with where, and run again."
            )
        return self.model_copy(update={"origin": (first + last) // 2})


@dataclass(frozen=True)
class Measures:
    """The columns of the totals. Those in `sums` add up across keys; `ages` take the least."""

    feedback: tuple[str, ...]
    decay: Decay

    decayed = ("interactions_short", "interactions_long", "successes_short", "successes_long")
    activity = ("interactions", "successes", *decayed)
    ages = ("last_interaction",)

    @cached_property
    def sums(self) -> tuple[str, ...]:
        outcomes = (f"{slug}_{end}" for slug in self.feedback for end in ("sum", "count"))
        return (*self.activity, *outcomes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.sums + self.ages

    def __getitem__(self, name: str) -> int:
        return self.names.index(name)

    def half_life(self, name: str) -> int:
        return self.decay.short if name.endswith("_short") else self.decay.long

    def empty(self, rows: int) -> Floats:
        totals = np.zeros((rows, len(self.names)), np.float32)
        totals[:, len(self.sums) :] = np.inf
        return totals

    def with_ages(self, columns: pa.Table, as_of: Ints | int) -> Floats:
        """The columns as one array, with times turned into ages in days. Shape (rows, names)."""
        totals = np.empty((len(self.names), len(columns)))
        for place, name in enumerate(self.names):
            if name in self.ages:
                last = times(columns[name])
                totals[place] = np.where(last == NEVER, np.inf, (as_of - last.astype(float)) / DAY)
            else:
                totals[place] = floats(columns[name].fill_null(0))
        return totals.T

    def as_of(self, stored: pa.Table, as_of: Ints | int) -> Floats:
        """Stored rows as they stand at a time. Shape (rows, names)."""
        totals = self.with_ages(stored, as_of)
        for name in self.decayed:
            totals[:, self[name]] *= np.exp2(np.minimum((self.decay.origin - as_of) / self.half_life(name), 1_000))
        return totals.astype(np.float32, order="C")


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
    history: History,
    schema: Schema,
    vocabulary: Vocabulary,
    measures: Measures,
    folder: Path,
    snapshots: Sequence[int] = (),
) -> None:
    """Writes a Parquet file for each context into `folder/totals`, and each key's code to `folder/keys.parquet`.

    With `snapshots`, the totals are right at those ascending times only, and are much quicker to build.
    """
    (folder / "totals").mkdir(parents=True)
    items = pa.table({"item_code": np.arange(len(history.item_ids), dtype=np.int32), "item_id_text": history.item_ids})
    names: list[pa.Array] = []
    with connect(interactions=history.interactions, items=items) as connection:
        connection.execute(
            render("facts", schema=schema, decay=measures.decay, cutoff=history.cutoff, snapshots=snapshots)
        )
        for context in schema.contexts:
            request, values = members(vocabulary.values(context, history.requests))
            distinct, first_code = values.unique().sort(), sum(map(len, names))
            key_code = first_code + np.arange(len(distinct), dtype=np.int32)
            names.append(key_names(context, distinct))
            connection.register("keys", pa.table({"key_code": key_code, "context_value": distinct}))
            connection.register(
                "request_keys", pa.table({"request": request, "key_code": key_code[codes(values, distinct)]})
            )
            path = folder / "totals" / f"{context.slug}.parquet"
            connection.execute(render("running_totals", measures=measures, is_overall=context == OVERALL, path=path))
    pq.write_table(pa.table({"context_key": pa.concat_arrays(names)}), folder / "keys.parquet")
