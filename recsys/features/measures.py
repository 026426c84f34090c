"""What the totals hold, for each task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import NEVER, Floats, Ints, floats, times
from recsys.config import DAY, Features, microseconds
from recsys.errors import InputError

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


AGE = "last_interaction"
"""The last measure. It is stored as a time, and read as an age in days."""


class Measures(ABC):
    """The columns of the totals: `sums`, which add up across keys, then `latest`, then the age."""

    task: ClassVar[str]  # the folder in `sql/` that has its facts and its CASE query
    decayed: ClassVar[tuple[str, ...]]
    pooled: ClassVar[tuple[str, ...]]  # the sums that every key also keeps over all items
    strength: ClassVar[str]  # SQL: how strongly an item belongs to a key
    latest: ClassVar[dict[str, str]] = {}  # each is the mean of a sum over the key's last moment alone
    decay: Decay

    @property
    @abstractmethod
    def sums(self) -> tuple[str, ...]:
        """The first counts the rows."""

    @property
    @abstractmethod
    def means(self) -> dict[str, tuple[str, str]]:
        """The sum and the count of each mean that users can read."""

    @property
    @abstractmethod
    def named(self) -> list[str]:
        """The features of the named views."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.sums, *self.latest, AGE)

    def __getitem__(self, name: str) -> int:
        return self.names.index(name)

    def half_life(self, name: str) -> int:
        return self.decay.short if name.endswith("_short") else self.decay.long

    def empty(self, rows: int) -> Floats:
        totals = np.zeros((rows, len(self.names)), np.float32)
        totals[:, -1] = np.inf
        return totals

    def with_age(self, columns: pa.Table, as_of: Ints | int) -> Floats:
        """The columns as one array. Shape (rows, names)."""
        last = times(columns[AGE])
        age = np.where(last == NEVER, np.inf, (as_of - last.astype(float)) / DAY)
        return np.array([*(floats(columns[name].fill_null(0)) for name in self.names[:-1]), age]).T

    def as_of(self, stored: pa.Table, as_of: Ints | int) -> Floats:
        """Stored rows as they stand at a time. Shape (rows, names)."""
        totals = self.with_age(stored, as_of)
        for name in self.decayed:
            totals[:, self[name]] *= np.exp2(np.minimum((self.decay.origin - as_of) / self.half_life(name), 1_000))
        return totals.astype(np.float32, order="C")

    def readable(self, totals: Floats) -> dict[str, float | None]:
        """One row of totals, as the named views have it."""

        def read(name: str) -> float | None:
            if name in self.means:
                total, number = (totals[self[each]] for each in self.means[name])
                return float(f"{total / number:.7g}") if number else None
            if name in self.latest:
                return float(f"{totals[self[name]]:.7g}") if totals[0] else None
            return int(totals[self[name]])

        return {name: read(name) for name in self.named}


@dataclass(frozen=True)
class RankMeasures(Measures):
    feedback: tuple[str, ...]
    decay: Decay

    task = "rank"
    decayed = ("interactions_short", "interactions_long", "successes_short", "successes_long")
    pooled = ("interactions", "successes", *decayed)
    strength = "interactions_long + 3 * successes_long"

    @cached_property
    def sums(self) -> tuple[str, ...]:
        return (*self.pooled, *(name for pair in self.means.values() for name in pair))

    @cached_property
    def means(self) -> dict[str, tuple[str, str]]:
        return {f"{slug}_mean": (f"{slug}_sum", f"{slug}_count") for slug in self.feedback}

    @property
    def named(self) -> list[str]:
        return ["interactions", *(name for mean, (_, count) in self.means.items() for name in (mean, count))]


@dataclass(frozen=True)
class PriceMeasures(Measures):
    """The item is the owner. A level is a value on the models' scale, and a residual is that less the market's."""

    decay: Decay

    task = "price"
    decayed = ("records_long", "residual_long")
    pooled = ("records", "value_sum", "level_sum", "residual_sum", "residual_squares", *decayed)
    strength = "records_long"
    latest: ClassVar = {"last_value": "value_sum", "last_level": "level_sum", "last_residual": "residual_sum"}

    @property
    def sums(self) -> tuple[str, ...]:
        return self.pooled

    @property
    def means(self) -> dict[str, tuple[str, str]]:
        return {"value_mean": ("value_sum", "records"), "residual_mean": ("residual_sum", "records")}

    @property
    def named(self) -> list[str]:
        return ["records", *self.means, "last_value"]
