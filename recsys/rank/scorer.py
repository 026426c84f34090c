"""Finds the best items for requests: among retrieved candidates, or among those that the caller supplies."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, best_in_lists, codes, find
from recsys.features.catalogue import Catalogue
from recsys.features.keys import Pairs
from recsys.features.totals import TotalsReader
from recsys.rank.criteria import Criteria
from recsys.rank.matcher import Matcher
from recsys.rank.models import Models
from recsys.tables.new import Supplied

_PAIRS_AT_ONCE = 150_000


@dataclass(frozen=True)
class Scorer:
    matcher: Matcher
    models: Models
    top: int
    exclude: pa.Array  # ids
    supplied: Supplied | None

    def requests_at_once(self, requests: int) -> int:
        width = len(self.supplied.ids) // max(requests, 1) if self.supplied else self._candidates
        return min(max(_PAIRS_AT_ONCE // max(width, 1), 1), 2_000)

    def best(self, requests: pa.Table, rows: Ints, as_of: Ints, reader: TotalsReader) -> tuple[Ints, Ints, Floats]:
        """The row, the item and the score of each of these rows' best items, in order."""
        if not len(rows):
            return rows, rows, np.empty(0, np.float32)
        asked = self.matcher.ask(requests.take(rows), as_of[rows], reader, self.top)
        asked = replace(asked, catalogue=self._catalogue, excluded=self._excluded)
        ranker, applicants = self.models.ranker, self.models.applicants
        if self.supplied is None:
            pairs = asked.candidates(ranker.method)
        else:
            pairs, given = self._allowed(asked, rows, self.supplied)
        if self.supplied and applicants and len(pairs):
            scores = applicants.predict(
                self.matcher.matrix(asked, pairs, applications=self.supplied.attributes.take(given)).values
            )
        else:
            scores = self.matcher.scores(asked, pairs, ranker)
        request, item, scores = best_in_lists(pairs.request, pairs.item, scores, len(rows), self.top)
        return rows[request], item, scores

    def item_ids(self, item: Ints) -> pa.Array:
        """Supplied ids come back as they went in."""
        if self.supplied is None:
            return self._catalogue.ids.take(item)
        return self.supplied.given_ids.take(self._first_supplied[item])

    def _allowed(self, asked: Criteria, rows: Ints, supplied: Supplied) -> tuple[Pairs, Ints]:
        """The rows' candidates that meet the criteria, and where each is among those supplied."""
        given = np.arange(*np.searchsorted(supplied.request, [rows[0], rows[-1] + 1]))
        pairs = Pairs(find(rows, supplied.request[given]), self._supplied_items[given])
        kept = pairs.request >= 0
        kept[kept] = asked.allow(pairs[kept], listed_only=False)
        return pairs[kept], given[kept]

    @property
    def _candidates(self) -> int:
        return max(self.matcher.config.ranker.candidates, self.top)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self.matcher.catalogue.including(self._supplied_ids)

    @cached_property
    def _excluded(self) -> Ints | None:
        return codes(self.exclude, self._catalogue.ids) if len(self.exclude) else None

    @property
    def _supplied_ids(self) -> pa.Array:
        return self.supplied.ids if self.supplied else pa.array([], pa.string())

    @cached_property
    def _supplied_items(self) -> Ints:
        return codes(self._supplied_ids, self._catalogue.ids)

    @cached_property
    def _first_supplied(self) -> Ints:
        return codes(self._catalogue.ids, self._supplied_ids)
