"""What the towers say about a batch: each request's nearest items, and any item's similarity and rank."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from propcache import cached_property

from recsys.arrays import Floats, Ints, best_in_lists, find, offsets, places, slices, whole
from recsys.collaborative.vintages import Vintage, Vintages
from recsys.features.keys import Pairs
from recsys.features.matrix import Columns
from recsys.rank.criteria import Criteria

RANKED = 100
"""How many neighbours have a rank. Every other item comes just after them."""

TOWER_COLUMNS = ("_towers.similarity", "_towers.behind_best", "_towers.chance", "_towers.rank")
_PAIRS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Nearby:
    criteria: Criteria
    vintages: Vintages
    most: int

    @cached_property
    def _moment(self) -> Ints:
        """Each request's place among the vintages, or -1 where it comes before them all."""
        batch = self.criteria.batch
        return np.searchsorted(self.vintages.moments, batch.keys.as_of[batch.overall_key], side="right") - 1

    @property
    def has_vectors(self) -> np.ndarray:
        return self._moment >= 0

    def _each_vintage(self) -> list[tuple[int, Ints]]:
        places_used = np.unique(self._moment[self.has_vectors])
        return [(int(self.vintages.moments[place]), np.flatnonzero(self._moment == place)) for place in places_used]

    @cached_property
    def _queries(self) -> Floats:
        requests, user = self.criteria.batch.requests, self.criteria.schema.user
        users = whole(requests[user.column]) if user else pa.nulls(len(requests), pa.string())
        queries = np.zeros((len(requests), self.criteria.config.embeddings.dimensions), np.float32)
        for moment, rows in self._each_vintage():
            queries[rows] = self.vintages.queries(moment, requests.take(rows), users.take(rows))
        return queries

    def similarity(self, pairs: Pairs) -> Floats:
        """NaN where the request or the item has no vector."""
        scores = np.full(len(pairs), np.nan, np.float32)
        for moment, rows in self._each_vintage():
            chosen = np.flatnonzero(np.isin(pairs.request, rows))
            scores[chosen] = self._similarity(self.vintages[moment], pairs[chosen])
        return scores

    def _similarity(self, vintage: Vintage, pairs: Pairs) -> Floats:
        parts = [
            vintage.similarity(self._queries[pairs.request[run]], pairs.item[run]) for run in slices(len(pairs), 4_096)
        ]
        return np.concatenate([np.empty(0, np.float32), *parts])

    @cached_property
    def _standing_criteria(self) -> Criteria:
        """Without a caller's exclusions, so that those change no other item's rank or score."""
        return replace(self.criteria, excluded=None)

    @cached_property
    def _nearest(self) -> tuple[Pairs, Floats]:
        """Best first, with their similarities."""
        extra = 0 if self.criteria.excluded is None else len(self.criteria.excluded)
        most = max(self.most + extra, RANKED)
        found = [Pairs(np.empty(0, int), np.empty(0, int))]
        for moment, rows in self._each_vintage():
            width = most + most // 4
            while len(rows):  # the search widens for the requests that the criteria leave short
                runs = slices(len(rows), max(_PAIRS_AT_ONCE // width, 1))
                lists, short = zip(
                    *(self._search(self.vintages[moment], rows[run], width, most) for run in runs), strict=True
                )
                found += lists
                rows, width = np.concatenate(short), 4 * width
        nearest = Pairs.joined(found)
        return nearest, self.similarity(nearest)

    def _search(self, vintage: Vintage, rows: Ints, width: int, most: int) -> tuple[Pairs, Ints]:
        """The lists that the `width` nearest items can fill, and the requests whose lists they cannot."""
        near = vintage.neighbours.search(self._queries[rows], width)
        owner, item = np.nonzero(near >= 0)[0], vintage.item[near[near >= 0]]
        allowed = self._standing_criteria.allow(Pairs(rows[owner], item))
        is_done = (np.bincount(owner[allowed], minlength=len(rows)) >= most) | (width >= len(vintage.item))
        owner, item = owner[allowed & is_done[owner]], item[allowed & is_done[owner]]
        scores = self._similarity(vintage, Pairs(rows[owner], item))
        best = Pairs(*best_in_lists(owner, item, scores, len(rows), most)[:2])
        return Pairs(rows[best.request], best.item), rows[~is_done]

    def nearest(self, most: int) -> Pairs:
        pairs = self._nearest[0]
        if self.criteria.excluded is not None:
            pairs = pairs[~np.isin(pairs.item, self.criteria.excluded)]
        return pairs[places(pairs.request) < most]

    def columns(self, pairs: Pairs) -> Columns:
        """Only these cross from the towers to the ranker, since the vectors of different fits share no axes."""
        nearest, scores = self._nearest
        is_ranked, requests = places(nearest.request) < RANKED, len(self.criteria.batch)
        nearest, scores = nearest[is_ranked], scores[is_ranked]
        starts = offsets(nearest.request, requests)
        best = np.where(np.diff(starts) > 0, np.r_[scores, 0][starts[:-1]], np.nan)
        total = np.bincount(nearest.request, np.exp(scores - best[nearest.request]), requests)

        by_code = np.argsort(nearest.codes)
        found = find(nearest.codes[by_code], pairs.codes)
        rank = np.r_[places(nearest.request)[by_code], RANKED][found] + 1
        similarity = self.similarity(pairs)
        behind = best[pairs.request] - similarity
        chance = np.exp(-np.clip(behind, 0, 30)) / np.maximum(total, 1)[pairs.request]
        return dict(
            zip(TOWER_COLUMNS, (similarity, behind, chance, np.where(np.isnan(similarity), np.nan, rank)), strict=True)
        )
