"""Finds the best items for requests: among retrieved candidates, or among those that the caller supplies."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from propcache import cached_property

from recsys.arrays import Floats, Ints, best_in_lists, codes, find
from recsys.features.catalogue import Catalogue
from recsys.features.keys import Pairs
from recsys.features.totals import TotalsReader
from recsys.rank.criteria import Criteria
from recsys.rank.matcher import Asked, Matcher, Scores
from recsys.rank.models import Models
from recsys.rank.reasons import explain
from recsys.tables.requests import Supplied

_PAIRS_AT_ONCE = 75_000


def requests_at_once(requests: int, supplied: Supplied | None, retrieved: int) -> int:
    """By the number of candidates that each has."""
    width = len(supplied.ids) // max(requests, 1) if supplied else retrieved
    return min(max(_PAIRS_AT_ONCE // max(width, 1), 1), 2_000)


@dataclass(frozen=True)
class Scored:
    """Every candidate of some requests, with its score."""

    asked: Asked
    pairs: Pairs
    scores: Scores
    applications: pa.Table | None

    def best(self, top: int) -> tuple[Ints, Ints, Floats]:
        """The request, the item and the score of each list's best, in order."""
        return best_in_lists(self.pairs.request, self.pairs.item, self.scores.values, len(self.asked.batch), top)


@dataclass(frozen=True)
class Scorer:
    matcher: Matcher
    models: Models
    top: int
    exclude: pa.Array  # ids
    supplied: Supplied | None
    offered: Catalogue  # the release's, with today's blocks

    def score(self, requests: pa.Table, rows: Ints, as_of: Ints, reader: TotalsReader) -> Scored:
        """`rows` is not empty. Requests are numbered by their place in it."""
        asked = self.matcher.ask(
            requests if len(rows) == len(requests) else requests.take(rows), as_of[rows], reader, self.top
        )
        asked = replace(asked, catalogue=self._catalogue, excluded=self._excluded)
        ranker, applicants = self.models.ranker, self.models.applicants
        if self.supplied is None:
            pairs = asked.candidates(ranker.method)
            return Scored(asked, pairs, self.matcher.scores(asked, pairs, ranker), None)
        pairs, given = self._allowed(asked, rows, self.supplied)
        if applicants is None or not len(pairs):
            return Scored(asked, pairs, self.matcher.scores(asked, pairs, ranker), None)
        applications = self.supplied.attributes.take(given)
        matrix = self.matcher.matrix(asked, pairs, applications=applications)
        return Scored(asked, pairs, Scores(applicants.predict(matrix.values), matrix, applicants), applications)

    def best(self, requests: pa.Table, rows: Ints, as_of: Ints, reader: TotalsReader) -> tuple[Ints, Ints, Floats]:
        """The row, the item and the score of each of these rows' best items, in order."""
        if not len(rows):
            return rows, rows, np.empty(0, np.float32)
        request, item, scores = self.score(requests, rows, as_of, reader).best(self.top)
        return rows[request], item, scores

    def reasons(self, scored: Scored, item: Ints) -> list[list[str]]:
        """For these items of one request."""
        if not len(item):
            return []
        order = np.argsort(scored.pairs.item)
        rows = order[find(scored.pairs.item[order], item)]
        return explain(scored.asked, self.matcher.measures, scored.pairs, scored.scores, rows, scored.applications)

    def item_ids(self, item: Ints) -> pa.Array:
        """Supplied ids come back as they went in."""
        if self.supplied is None:
            return self._catalogue.ids.take(item)
        return self.supplied.given_ids.take(
            codes(pa.array(item, pa.int64()), pa.array(self._supplied_items, pa.int64()))
        )

    def _allowed(self, asked: Criteria, rows: Ints, supplied: Supplied) -> tuple[Pairs, Ints]:
        """The rows' candidates that meet the criteria, and where each is among those supplied."""
        given = np.arange(*np.searchsorted(supplied.request, [rows[0], rows[-1] + 1]))
        pairs = Pairs(find(rows, supplied.request[given]), self._supplied_items[given])
        kept = pairs.request >= 0
        kept[kept] = asked.allow(pairs[kept], listed_only=False)
        return pairs[kept], given[kept]

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self.offered.including(self.supplied.ids) if self.supplied else self.offered

    @cached_property
    def _excluded(self) -> Ints | None:
        return self._catalogue.codes(self.exclude) if len(self.exclude) else None

    @cached_property
    def _supplied_items(self) -> Ints:
        assert self.supplied
        return self._catalogue.codes(self.supplied.ids)
