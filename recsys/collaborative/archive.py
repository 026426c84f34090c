"""The history as the towers' arrays, as it stood at any time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import BEFORE_ALL, Ints, codes, lottery, paired, times, timestamps
from recsys.collaborative.lexicon import Lexicon
from recsys.config import RankConfig
from recsys.embeddings.data import Descriptions, Events, World
from recsys.features.catalogue import Catalogue
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables.history import History, succeeded_at

OLD_WEIGHT = 0.2
"""What the oldest events count for, beside the newest."""

EVENTS_AT_ONCE = 2_000_000
_TIMES_A_SHELF = 10_000


@dataclass(frozen=True)
class Span:
    """The events of some of the shelves, from `since` until before `as_of`."""

    shelves: Sequence[int]
    as_of: int
    since: int = BEFORE_ALL


@dataclass(frozen=True)
class Archive:
    """Each user's events lie on one shelf, and a shelf holds about as many as fit in memory."""

    config: RankConfig
    history: History
    lexicon: Lexicon
    half_life: int

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.config)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.history.item_ids, self.history.profiles)

    @cached_property
    def _users(self) -> tuple[pa.Array, Ints]:
        return self.history.users(self.schema)

    @property
    def user_names(self) -> pa.Array:
        return self._users[0]

    @property
    def user_of_request(self) -> Ints:
        return self._users[1]

    @cached_property
    def _worth(self) -> dict[str, float]:
        """Of each feedback that counts, by slug, least first."""
        usual = {name: len(self.config.target) + 1.0 - place for place, name in enumerate(self.config.target)}
        slugs = dict(zip(self.config.interactions.feedback, self.schema.feedback, strict=True))
        ordered = sorted((usual | self.config.embeddings.weights).items(), key=lambda each: each[1])
        return {slugs[name]: worth for name, worth in ordered}

    def _shelved(self, table: Shards) -> list[Shards]:
        shelves = len(self.history.interactions) // EVENTS_AT_ONCE + 1
        return table.dealt(partial(_shelf_of, Shards.of(pa.table({"user": self.user_of_request})), shelves), shelves)

    @cached_property
    def _events(self) -> list[Shards]:
        feedback = [f"{slug}_{end}" for slug in self._worth for end in ("value", "known_at")]
        return self._shelved(self.history.interactions.select(["request", "item", "time", *feedback]))

    @cached_property
    def _requests(self) -> list[Shards]:
        return self._shelved(self.lexicon.requests.stored(self.history.requests))

    @cached_property
    def _times(self) -> tuple[int, list[Ints]]:
        """Every so-manyth time of each shelf, in order."""
        step = len(self.history.interactions) // len(self._events) // _TIMES_A_SHELF + 1
        return step, [np.sort(times(shelf["time"]))[::step].copy() for shelf in self._events]

    def start_of_last(self, events: int, as_of: int) -> int:
        """The time from which there are about this many before `as_of`."""
        step, each_shelf = self._times
        time = np.sort(np.concatenate(each_shelf))
        return int(time[max(int(time.searchsorted(as_of)) - events // step, 0)])

    def spans(self, as_of: int, since: int = BEFORE_ALL) -> list[Span]:
        """As few as memory allows, with the fullest shelf in the first."""
        step, each_shelf = self._times
        sizes = step * np.array([np.diff(time.searchsorted([since, as_of]))[0] for time in each_shelf])
        number, order = min(sizes.sum() // EVENTS_AT_ONCE + 1, len(sizes)), np.argsort(-sizes, kind="stable")
        return [Span(order[first::number].tolist(), as_of, since) for first in range(number)]

    def profile_rows(self, as_of: int) -> Ints:
        items = np.arange(len(self.history.item_ids))
        return self.catalogue.profile_rows(items, np.full(len(items), as_of))

    @cached_property
    def _timeless(self) -> World:
        """With every profile, and then a blank one, in place of the items."""
        profiles, lexicon = self.history.profiles, self.lexicon
        described = lexicon.profiles.describe(pa.concat_tables([profiles, profiles.take(pa.nulls(1, pa.int64()))]))
        user_id = np.zeros(self.user_of_request.max() + 1, int)
        user_id[: len(self.user_names)] = codes(self.user_names, lexicon.users) + 1
        return World(user_id, codes(self.history.item_ids, lexicon.items) + 1, described, described[user_id[:0]])

    def world(self, as_of: int) -> World:
        """With no requests."""
        return replace(self._timeless, items=self._timeless.items[self.profile_rows(as_of)])

    def described(self, span: Span, events: Events) -> tuple[Events, World]:
        """With their requests, which are numbered anew."""
        requests, request = np.unique(events.request, return_inverse=True)
        rows = _by_request([self._requests[shelf].having("request", pa.array(requests)) for shelf in span.shelves])
        return replace(events, request=request), replace(self.world(span.as_of), requests=Descriptions.from_table(rows))

    def lesson(self, span: Span) -> tuple[Events, World]:
        return self.described(span, self.events(span)[0])

    def events(self, span: Span) -> tuple[Events, Ints]:
        """What was known by its end, and when each event happened."""
        since, as_of = timestamps(np.array([span.since, span.as_of]))
        within = (pc.field("time") >= since) & (pc.field("time") < as_of)
        rows = _by_request([self._events[shelf].read(within) for shelf in span.shelves])
        request, item, time = rows["request"].to_numpy(), rows["item"].to_numpy(), times(rows["time"])
        user, weight = self.user_of_request[request], np.ones(len(rows), np.float32)
        for slug, worth in self._worth.items():
            weight[succeeded_at(rows, slug) < span.as_of] = worth
        if self.config.time_kind != "position" and len(time):
            weight *= OLD_WEIGHT + (1 - OLD_WEIGHT) * np.exp2((time - time.max()) / self.half_life)
        if self.config.requests:
            return Events(request, user, item, request, weight), time

        # A user's events at one time have no order, so repeats of an item among them are one event, at its best.
        order = np.lexsort((-weight, item, time, user))
        pair = paired(user[order], item[order])
        is_first = np.ones(len(order), bool)
        is_first[1:] = (pair[1:] != pair[:-1]) | (time[order][1:] != time[order][:-1])
        order = order[is_first]
        order = order[
            np.lexsort((lottery(paired(user[order], item[order]), self.config.seed), time[order], user[order]))
        ]
        return Events(user, user, item, request, weight)[order], time[order]


def _shelf_of(users: Shards, shelves: int, table: pa.Table) -> Ints:
    return users.take(table["request"].to_numpy())["user"].to_numpy() % shelves


def _by_request(shelves: list[pa.Table]) -> pa.Table:
    return shelves[0] if len(shelves) == 1 else pa.concat_tables(shelves).sort_by("request")
