"""The lists that a ranker learns from: those that retrieval would really have produced, and real applicants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, Mask, find, lottery, places
from recsys.features.keys import Pairs
from recsys.features.totals import TotalsReader
from recsys.learning.lists import GradedLists, SavedRows
from recsys.rank.criteria import Criteria
from recsys.rank.matcher import Asked, Matcher
from recsys.rank.nearby import TOWER_COLUMNS
from recsys.rank.timeline import Outcomes, Timeline, Window
from recsys.shards import Shards
from recsys.spreading import Scratch, spread

MIN_LISTS = 30
"""The fewest that a ranker is trained on."""

NEGATIVES = 40
"""About how many of a list's candidates that took no part are trained on."""

BARE_SHARE = 0.25
"""The share of applicant lists trained on without their attributes, since a caller may have none to give."""


@dataclass(frozen=True)
class Lists:
    """One window's rows. They are graded later, by what was known when a model is taken to have been trained."""

    window: Window
    outcomes: Outcomes
    pairs: Pairs
    values: SavedRows  # (pairs, columns)
    from_context: Mask | None = None  # the rows that retrieval finds without the towers; None for applicants

    def context_only(self) -> "Lists":
        """The lists as they would be with no towers."""
        kept = self.from_context
        return (
            self
            if kept is None
            else replace(
                self,
                pairs=self.pairs[kept],
                values=self.values[kept].without_last(len(TOWER_COLUMNS)),
                from_context=kept[kept],
            )
        )

    def count(self, known_before: int) -> int:
        return len(np.unique(self.pairs.request[self._grades(known_before)[1]]))

    def graded(self, known_before: int) -> GradedLists:
        grades, kept = self._grades(known_before)
        sizes = np.unique(self.pairs.request[kept], return_counts=True)[1]
        return GradedLists(self.values[kept], sizes, grades[kept])

    def _grades(self, known_before: int) -> tuple[Ints, Mask]:
        """Each row's grade, and whether its list has a known success and something to tell apart."""
        grades, owners = self.outcomes.grades(self.pairs, known_before), self.pairs.request
        grades += grades == len(self.outcomes.reached)  # the first target stands two grades above the next
        kept = np.isin(owners, self.outcomes.winners(known_before).request)
        if self.from_context is None:
            kept &= grades > 0  # or the application was still to come
            grades -= 1
        highest, lowest = np.zeros(len(self.outcomes), int), np.full(len(self.outcomes), grades.max(initial=0))
        np.maximum.at(highest, owners[kept], grades[kept])
        np.minimum.at(lowest, owners[kept], grades[kept])
        return grades, kept & (highest > lowest)[owners]


@dataclass(frozen=True)
class ListMaker:
    timeline: Timeline
    matcher: Matcher
    reader: TotalsReader
    scratch: Scratch = field(default_factory=Scratch)  # for the lists' matrices

    def ask(self, window: Window, requests: Ints, most: int = 0) -> Asked:
        table = self.timeline.history.requests.take(requests)
        return self.matcher.ask(table, np.full(len(table), window.start), self.reader, most)

    def training_lists(self, windows: Sequence[Window], among: Mask | None = None) -> list[tuple[Lists, Lists]]:
        """Each window's retrieved lists and its applicant lists."""
        config, timeline = self.matcher.config, self.timeline

        def task(window: Window) -> Callable[[], tuple[Lists, Lists]]:
            outcomes = timeline.outcomes(window, -(-config.ranker.max_lists // len(timeline.windows)), among)
            requests = timeline.history.requests.take(outcomes.request)
            applications = timeline.applications if config.requests and config.target and among is None else None
            return partial(_lists, self.matcher, self.reader, self.scratch, window, outcomes, requests, applications)

        return list(spread(map(task, windows)))


def applicants(asked: Criteria, outcomes: Outcomes, applications: Shards) -> tuple[Pairs, pa.Table]:
    """Those who took part and meet the criteria, where that leaves a choice, with their attributes."""
    allowed = asked.allow(outcomes.pairs, listed_only=False)
    allowed &= np.bincount(outcomes.pairs.request, allowed)[outcomes.pairs.request] > 1
    return outcomes.pairs[allowed], applications.having("request", pa.array(outcomes.request)).filter(allowed)


def _lists(
    matcher: Matcher,
    reader: TotalsReader,
    scratch: Scratch,
    window: Window,
    outcomes: Outcomes,
    requests: pa.Table,
    applications: Shards | None,
) -> tuple[Lists, Lists]:
    def lists(pairs: Pairs, values: Floats, from_context: Mask | None = None) -> Lists:
        return Lists(window, outcomes, pairs, SavedRows.of(values, scratch), from_context)

    nothing, seed = lists(outcomes.pairs[:0], np.empty((0, 0), np.float32)), matcher.config.seed
    if not len(outcomes):
        return nothing, nothing
    asked = matcher.ask(requests, np.full(len(requests), window.start), reader)

    # A winner that retrieval missed is not added: that would teach the model that poor retrieval scores win.
    pairs, retrieved = _thinned(asked.candidates("blend"), outcomes, seed), nothing
    if len(pairs):
        values = matcher.matrix(asked, pairs, with_towers=True).values
        retrieved = lists(pairs, values, np.isin(pairs.codes, asked.retrieved.codes))
    if applications is None:
        return retrieved, nothing

    pairs, attributes = applicants(asked, outcomes, applications)
    if not len(pairs):
        return retrieved, nothing
    is_bare = lottery(outcomes.request, seed)[pairs.request] < BARE_SHARE
    attributes = attributes.take(pa.array(np.arange(len(pairs)), mask=is_bare))
    return retrieved, lists(pairs, matcher.matrix(asked, pairs, applications=attributes).values)


def _thinned(candidates: Pairs, outcomes: Outcomes, seed: int) -> Pairs:
    """Keeps the lists in which someone took part, with all who did and a sample of the rest."""
    took_part = find(outcomes.pairs.codes, candidates.codes) >= 0
    size = np.bincount(candidates.request)[candidates.request]
    drawn = lottery(outcomes.request[candidates.request].astype(np.int64) * 4_096 + places(candidates.request), seed)
    is_useful = np.bincount(candidates.request, took_part)[candidates.request] > 0
    return candidates[is_useful & (took_part | (drawn * size < NEGATIVES))]
