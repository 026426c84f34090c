"""The lists that a ranker learns from: those that retrieval would really have produced, and real applicants."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Mask, find, lottery, places
from recsys.features.keys import Pairs
from recsys.features.totals import TotalsReader
from recsys.learning.lists import GradedLists
from recsys.rank.criteria import Criteria
from recsys.rank.matcher import Matcher
from recsys.rank.retrieval import retrieve
from recsys.rank.timeline import Outcomes, Timeline, Window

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
    values: Floats  # (pairs, columns)
    is_applicants: bool = False

    def graded(self, known_before: int) -> GradedLists:
        grades, owners = self.outcomes.grades(self.pairs, known_before), self.pairs.request
        kept = np.isin(owners, self.outcomes.winners(known_before).request)
        if self.is_applicants:
            kept &= grades > 0  # or the application was still to come
            grades = grades - 1
        highest, lowest = np.zeros(len(self.outcomes), int), np.full(len(self.outcomes), grades.max(initial=0))
        np.maximum.at(highest, owners[kept], grades[kept])
        np.minimum.at(lowest, owners[kept], grades[kept])
        kept &= (highest > lowest)[owners]
        best = len(self.outcomes.reached) - self.is_applicants
        grades = grades[kept] + (grades[kept] == best)  # the first target stands two grades above the next
        sizes = np.unique(owners[kept], return_counts=True)[1]
        return GradedLists(self.values if kept.all() else self.values[kept], sizes, grades)


@dataclass(frozen=True)
class ListMaker:
    timeline: Timeline
    matcher: Matcher
    reader: TotalsReader

    def ask(self, window: Window, outcomes: Outcomes) -> Criteria:
        requests = self.timeline.history.requests.take(outcomes.request)
        return self.matcher.ask(requests, np.full(len(requests), window.start), self.reader)

    def applicants(self, asked: Criteria, outcomes: Outcomes) -> tuple[Pairs, pa.Table]:
        """Those who took part and meet the criteria, where that leaves a choice, with their attributes."""
        allowed = asked.allow(outcomes.pairs, listed_only=False)
        allowed &= np.bincount(outcomes.pairs.request, allowed)[outcomes.pairs.request] > 1
        columns = ["item", *(each.column for each in self.matcher.schema.applicant_attributes)]
        return outcomes.pairs[allowed], self.timeline.history.interactions.select(columns).take(
            outcomes.interaction[allowed]
        )

    def training_lists(self, window: Window, among: Mask | None = None) -> tuple[Lists, Lists]:
        """The window's retrieved lists and its applicant lists."""
        config = self.matcher.config
        outcomes = self.timeline.outcomes(window, -(-config.ranker.max_lists // len(self.timeline.windows)), among)
        nothing = Lists(window, outcomes, outcomes.pairs[:0], np.empty((0, 0), np.float32))
        if not len(outcomes):
            return nothing, nothing
        asked = self.ask(window, outcomes)

        # A winner that retrieval missed is not added: that would teach the model that poor retrieval scores win.
        pairs = _thinned(retrieve(asked, config.ranker.candidates), outcomes, config.seed)
        retrieved = Lists(window, outcomes, pairs, self.matcher.matrix(asked, pairs).values) if len(pairs) else nothing
        if config.requests is None or not config.target or among is not None:
            return retrieved, nothing

        pairs, applications = self.applicants(asked, outcomes)
        if not len(pairs):
            return retrieved, nothing
        is_bare = lottery(outcomes.request, config.seed)[pairs.request] < BARE_SHARE
        applications = applications.take(pa.array(np.arange(len(pairs)), mask=is_bare))
        return retrieved, Lists(window, outcomes, pairs, self.matcher.matrix(asked, pairs, applications).values, True)


def _thinned(candidates: Pairs, outcomes: Outcomes, seed: int) -> Pairs:
    """Keeps the lists in which someone took part, with all who did and a sample of the rest."""
    took_part = find(outcomes.pairs.codes, candidates.codes) >= 0
    size = np.bincount(candidates.request)[candidates.request]
    drawn = lottery(outcomes.request[candidates.request].astype(np.int64) * 4_096 + places(candidates.request), seed)
    is_useful = np.bincount(candidates.request, took_part)[candidates.request] > 0
    return candidates[is_useful & (took_part | (drawn * size < NEGATIVES))]
