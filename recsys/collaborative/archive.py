"""The history as the towers' arrays, as it stood at any time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys.arrays import Ints, codes, lottery, paired, times
from recsys.collaborative.lexicon import Lexicon
from recsys.config import RankConfig
from recsys.embeddings.data import Descriptions, Events, World
from recsys.features.catalogue import Catalogue
from recsys.schema import Schema
from recsys.tables.history import History

OLD_WEIGHT = 0.2
"""What the oldest events count for, beside the newest."""


@dataclass(frozen=True)
class Archive:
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
    def _descriptions(self) -> tuple[Descriptions, Descriptions]:
        """Of the requests, and of the profiles with a blank one last."""
        profiles = self.history.profiles
        blank = profiles.take(pa.nulls(1, pa.int64()))
        return self.lexicon.requests.describe(self.history.requests), self.lexicon.profiles.describe(
            pa.concat_tables([profiles, blank])
        )

    def profile_rows(self, as_of: int) -> Ints:
        items = np.arange(len(self.history.item_ids))
        return self.catalogue.profile_rows(items, np.full(len(items), as_of))

    def world(self, as_of: int) -> World:
        requests, profiles = self._descriptions
        user_id = np.zeros(self.user_of_request.max() + 1, int)
        user_id[: len(self.user_names)] = codes(self.user_names, self.lexicon.users) + 1
        return World(
            user_id, codes(self.history.item_ids, self.lexicon.items) + 1, profiles[self.profile_rows(as_of)], requests
        )

    def events(self, as_of: int) -> tuple[Events, Ints]:
        """What was known before a time, and when each event happened."""
        rows, settings = self.history.interactions, self.config.embeddings
        request, item, time = rows["request"].to_numpy(), rows["item"].to_numpy(), times(rows["time"])
        user, weight = self.user_of_request[request], np.ones(len(rows), np.float32)
        usual = {name: len(self.config.target) + 1.0 - place for place, name in enumerate(self.config.target)}
        slugs = dict(zip(self.config.interactions.feedback, self.schema.feedback, strict=True))
        for name, worth in sorted((usual | settings.weights).items(), key=lambda each: each[1]):
            weight[self.history.succeeded_at(slugs[name]) < as_of] = worth
        known = np.flatnonzero(time < as_of)
        if self.config.time_kind != "position" and len(known):
            weight[known] *= OLD_WEIGHT + (1 - OLD_WEIGHT) * np.exp2((time[known] - time[known].max()) / self.half_life)
        if self.config.requests:
            return Events(request, user, item, request, weight)[known], time[known]

        # A user's events at one time have no order, so repeats of an item among them are one event, at its best.
        order = known[np.lexsort((-weight[known], item[known], time[known], user[known]))]
        pair = paired(user[order], item[order])
        is_first = np.ones(len(order), bool)
        is_first[1:] = (pair[1:] != pair[:-1]) | (time[order][1:] != time[order][:-1])
        order = order[is_first]
        order = order[
            np.lexsort((lottery(paired(user[order], item[order]), self.config.seed), time[order], user[order]))
        ]
        return Events(user, user, item, request, weight)[order], time[order]
