"""What the towers say about a batch: each request's nearest items, and any item's similarity and rank."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from propcache import cached_property

from recsys.arrays import Floats, Ints, best_in_lists, find, places, slices, whole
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
        return self.vintages.moments.searchsorted(batch.keys.as_of[batch.overall_key], side="right") - 1

    @property
    def has_vectors(self) -> np.ndarray:
        return self._moment >= 0

    @cached_property
    def _vintages(self) -> list[tuple[int, Ints]]:
        """The moment of each that is used, and its requests."""
        used = sorted(set(self._moment.tolist()) - {-1})
        return [(int(self.vintages.moments[place]), (self._moment == place).nonzero()[0]) for place in used]

    @cached_property
    def _queries(self) -> Floats:
        batch, user = self.criteria.batch, self.criteria.schema.user
        users = whole(batch.requests[user.column]) if user else pa.nulls(len(batch), pa.string())
        described = self.vintages.lexicon.requests.describe_batch(batch)
        queries = np.zeros((len(batch), self.criteria.config.embeddings.dimensions), np.float32)
        for moment, rows in self._vintages:
            own = (described, users) if len(rows) == len(batch) else (described[rows], users.take(rows))
            queries[rows] = self.vintages.queries(moment, *own)
        return queries

    def similarity(self, pairs: Pairs) -> Floats:
        """NaN where the request or the item has no vector."""
        scores, place = np.full(len(pairs), np.nan, np.float32), self._moment[pairs.request]
        for moment, rows in self._vintages:
            chosen = place == self._moment[rows[0]]
            scores[chosen] = self._similarity(self.vintages[moment], pairs[chosen])
        return scores

    def _similarity(self, vintage: Vintage, pairs: Pairs) -> Floats:
        scores = np.empty(len(pairs), np.float32)
        for run in slices(len(pairs), 4_096):
            scores[run] = vintage.similarity(self._queries[pairs.request[run]], pairs.item[run])
        return scores

    @cached_property
    def _standing_criteria(self) -> Criteria:
        """Without a caller's exclusions, so that those change no other item's rank or score."""
        return self.criteria if self.criteria.excluded is None else replace(self.criteria, excluded=None)

    @cached_property
    def _nearest(self) -> tuple[Pairs, Floats]:
        """Best first, with their similarities."""
        extra = 0 if self.criteria.excluded is None else len(self.criteria.excluded)
        most = max(self.most + extra, RANKED)
        found, scores = [Pairs(np.empty(0, int), np.empty(0, int))], [np.empty(0, np.float32)]
        for moment, rows in self._vintages:
            width = most + most // 4
            while len(rows):  # the search widens for the requests that the criteria leave short
                short = []
                for run in slices(len(rows), max(_PAIRS_AT_ONCE // width, 1)):
                    pairs, similarity, unfilled = self._search(self.vintages[moment], rows[run], width, most)
                    found.append(pairs)
                    scores.append(similarity)
                    short.append(unfilled)
                rows, width = np.concatenate(short), 4 * width
        order = np.concatenate([each.request for each in found]).argsort(kind="stable")
        return Pairs.joined(found), np.concatenate(scores)[order]

    def _search(self, vintage: Vintage, rows: Ints, width: int, most: int) -> tuple[Pairs, Floats, Ints]:
        """The lists that the `width` nearest items can fill, their similarities, and the requests that are left."""
        near = vintage.neighbours.search(self._queries[rows], width)
        owner: Ints
        owner, item = np.nonzero(near >= 0)[0], vintage.item[near[near >= 0]]
        allowed = self._standing_criteria.allow(Pairs(rows[owner], item))
        is_done = (np.bincount(owner[allowed], minlength=len(rows)) >= most) | (width >= len(vintage.item))
        owner, item = owner[allowed & is_done[owner]], item[allowed & is_done[owner]]
        scores = self._similarity(vintage, Pairs(rows[owner], item))
        owner, item, scores = best_in_lists(owner, item, scores, len(rows), most)
        return Pairs(rows[owner], item), scores, rows[~is_done]

    def nearest(self, most: int) -> Pairs:
        pairs = self._nearest[0]
        if self.criteria.excluded is not None:
            pairs = pairs[~np.isin(pairs.item, self.criteria.excluded)]
        return pairs[places(pairs.request) < most]

    def columns(self, pairs: Pairs) -> Columns:
        """Only these cross from the towers to the ranker, since the vectors of different fits share no axes."""
        nearest, scores = self._nearest
        place, requests = places(nearest.request), len(self.criteria.batch)
        nearest, scores, place = nearest[place < RANKED], scores[place < RANKED], place[place < RANKED]
        best = np.full(requests, np.nan, np.float32)
        best[nearest.request[place == 0]] = scores[place == 0]
        total = np.bincount(nearest.request, np.exp(scores - best[nearest.request]), requests)

        by_code = nearest.codes.argsort()
        found = find(nearest.codes[by_code], pairs.codes)
        rank = np.append(place[by_code], RANKED)[found] + 1
        similarity = self.similarity(pairs)
        behind = best[pairs.request] - similarity
        chance = np.exp(-behind.clip(0, 30)) / np.maximum(total, 1)[pairs.request]
        return dict(
            zip(TOWER_COLUMNS, (similarity, behind, chance, np.where(np.isnan(similarity), np.nan, rank)), strict=True)
        )
