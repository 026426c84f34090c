"""Cuts the history into windows of requests, and says what became of each."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import NEVER, Ints, Mask, find, lottery, times, timestamps
from recsys.config import RankConfig
from recsys.features.keys import Pairs
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables.history import History, succeeded_at

WARM_UP = 0.1
"""The share of requests that serves only as history."""


@dataclass(frozen=True)
class Window:
    """Requests from `start` until `end`, which all read the totals as of `start`, as they would from a stale store."""

    start: int
    end: int


@dataclass(frozen=True)
class Outcomes:
    """What became of a window's lists. `pairs` are distinct and in order, with a list in place of a request.

    request  (lists,): the request that stands for each list
    reached  (grades, pairs): when each grade became known to be reached, lowest first; NEVER if it did not
    """

    request: Ints
    pairs: Pairs
    reached: Ints

    def __len__(self) -> int:
        return len(self.request)

    def grades(self, pairs: Pairs, known_before: int) -> Ints:
        """0 for no interaction, 1 for taking part, and one more for each better target."""
        ladder = np.arange(1, len(self.reached) + 1)[:, None]
        grade = np.r_[((self.reached < known_before) * ladder).max(axis=0), 0]
        return grade[find(self.pairs.codes, pairs.codes)]

    def winners(self, known_before: int) -> Pairs:
        return self.pairs[self.reached[-1] < known_before]


@dataclass(frozen=True)
class Timeline:
    config: RankConfig
    history: History

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.config)

    @property
    def request_times(self) -> Ints:
        return self.history.request_times

    @cached_property
    def has_success(self) -> Mask:
        """For each request."""
        succeeded = np.zeros(len(self.request_times), bool)
        for _, part in self.history.successes(self.schema).parts():
            succeeded[part["request"].to_numpy()] = True
        return succeeded

    @cached_property
    def _alike(self) -> Ints:
        return self.history.requests["alike"].to_numpy()

    @cached_property
    def user(self) -> Ints:
        """A code for each request's user. A request without one is a user to itself."""
        return self.history.users(self.schema)[1]

    def _time_at(self, shares: np.ndarray) -> list[int]:
        """The times before which these shares of the successful requests came."""
        moments = self.request_times[self.has_success]
        return moments[(shares * len(moments)).astype(int)].tolist()

    @cached_property
    def test_start(self) -> int:
        if self.config.time_kind == "position":  # the last event of each user
            return int(self.request_times[self.has_success][-1])
        return self._time_at(np.array([1 - self.config.evaluation.later_share]))[0]

    @property
    def later(self) -> Window:
        """The test's requests, as if the store had not been refreshed since its start."""
        return Window(self.test_start, self.history.cutoff)

    @cached_property
    def windows(self) -> list[Window]:
        """About equally busy, and with one that starts at `test_start`."""
        later, snapshots = self.config.evaluation.later_share, self.config.ranker.snapshots
        after = max(round(snapshots * later / (1 - WARM_UP)), 1)
        earlier = np.linspace(WARM_UP, 1 - later, max(snapshots - after, 2), endpoint=False)
        starts = self._time_at(np.r_[earlier, np.linspace(1 - later, 1, after, endpoint=False)])
        return [Window(start, end) for start, end in pairwise([*sorted(set(starts)), self.history.cutoff])]

    @property
    def checkpoints(self) -> list[int]:
        """The times as of which training reads the totals."""
        return [self.test_start, *(window.start for window in self.windows)]

    @property
    def is_earlier(self) -> Mask:
        """The requests that bins and vocabularies may be fitted on."""
        return np.arange(len(self.request_times)) < max(int(self.request_times.searchsorted(self.test_start)), 1)

    def earlier_requests(self) -> pa.Table:
        return self.history.requests.sample(self.is_earlier)

    def earlier_profiles(self) -> pa.Table:
        valid_from = times(self.history.profiles["valid_from"])
        return self.history.profiles.filter((valid_from == NEVER) | (valid_from < self.test_start))

    def before_the_test(self) -> tuple[Mask, Mask]:
        """Which users and which items had an interaction by then."""
        users, items = np.zeros(self.user.max() + 1, bool), np.zeros(len(self.history.item_ids), bool)
        for _, part in self.history.interactions.select(["request", "item", "time"]).parts():
            rows = part.read(pc.field("time") < timestamps(np.array([self.test_start]))[0])
            users[self.user[rows["request"].to_numpy()]] = items[rows["item"].to_numpy()] = True
        return users, items

    @property
    def applications(self) -> Shards:
        attributes = (each.column for each in self.schema.applicant_attributes)
        return self.history.interactions.select(["request", *attributes])

    def outcomes(self, window: Window, most: int, among: Mask | None = None) -> Outcomes:
        """A sample of the window's lists that have a success. Requests that are alike make one list."""
        first, last = np.searchsorted(self.request_times, [window.start, window.end])
        requests = np.arange(first, last) if among is None else first + np.flatnonzero(among[first:last])
        chosen = np.unique(self._alike[requests[self.has_success[requests]]])
        chosen = np.sort(chosen[np.argsort(lottery(chosen, self.config.seed + first))[:most]])
        feedback = [f"{slug}_{end}" for slug in self.schema.targets for end in ("value", "known_at")]
        rows = self.history.interactions.select(["request", "item", "time", *feedback]).having(
            "request", pa.array(requests[np.isin(self._alike[requests], chosen)])
        )
        request = rows["request"].to_numpy()
        owner = find(chosen, self._alike[request])

        listed = Pairs(owner, rows["item"].to_numpy())
        _, example, pair = np.unique(listed.codes, return_index=True, return_inverse=True)
        known = [times(rows["time"]), *(succeeded_at(rows, target) for target in reversed(self.schema.targets))]
        reached = np.full((len(known), len(example)), NEVER)
        for grade, time in zip(reached, known, strict=True):
            np.minimum.at(grade, pair, time)
        return Outcomes(request[np.unique(owner, return_index=True)[1]], listed[example], reached)
