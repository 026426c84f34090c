"""Ranking metrics. One user's requests resemble each other, so intervals treat a user as one observation."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy import special

from recsys.arrays import Floats, Ints, paired, places, unpaired


class Estimate(BaseModel, frozen=True):
    """A figure and the half-width of its 95% interval, which is None where one user is all there is."""

    value: float
    margin: float | None

    def __format__(self, digits: str) -> str:
        margin = "" if self.margin is None else f" ±{self.margin:,.{digits or 3}f}".replace("±0.", "±.")
        return f"{self.value:,.{digits or 3}f}{margin}"

    @property
    def is_above_zero(self) -> bool:
        return self.margin is not None and self.value > self.margin


class Figures(BaseModel, frozen=True):
    ndcg: Estimate
    recall: Estimate
    mrr: Estimate
    hit_rate: Estimate
    coverage: Estimate


def estimate(value: float, influence: Floats) -> Estimate:
    """`influence` is what each user adds to the figure's error."""
    users = len(influence)
    if users < 2:
        return Estimate(value=value, margin=None)
    return Estimate(value=value, margin=special.stdtrit(users - 1, 0.975) * np.sqrt(users * influence.var(ddof=1)))


def mean(values: Floats, user: Ints) -> Estimate:
    _, user = np.unique(user, return_inverse=True)
    return estimate(float(values.mean()), np.bincount(user, values - values.mean()) / len(values))


@dataclass(frozen=True)
class Ranking:
    """Lists of items, best first, beside the winners of each. Every list has a winner, ranked or not."""

    owner: Ints
    item: Ints
    winner_owner: Ints
    winner_item: Ints
    lists: int

    def _hits(self, top: int) -> tuple[Ints, Ints]:
        """The list and the place, from 0, of each winner within the top."""
        place = places(self.owner)
        hit = (place < top) & np.isin(paired(self.owner, self.item), paired(self.winner_owner, self.winner_item))
        return self.owner[hit], place[hit]

    def _winners(self) -> Ints:
        return np.bincount(self.winner_owner, minlength=self.lists)

    def ndcg(self, top: int) -> Floats:
        owner, place = self._hits(top)
        gain = 1 / np.log2(np.arange(top) + 2)
        return np.bincount(owner, gain[place], self.lists) / np.cumsum(gain)[np.minimum(self._winners(), top) - 1]

    def recall(self, top: int) -> Floats:
        return np.bincount(self._hits(top)[0], minlength=self.lists) / self._winners()

    def reciprocal_rank(self, top: int) -> Floats:
        owner, place = self._hits(top)
        best = np.zeros(self.lists)
        np.maximum.at(best, owner, 1 / (place + 1))
        return best

    def coverage(self, top: int, user: Ints, catalogue: int) -> Estimate:
        """The share of the catalogue in some list's top. A user's influence is the items that no one else got."""
        _, user = np.unique(user, return_inverse=True)
        shown = places(self.owner) < top
        item, viewer = unpaired(np.unique(paired(self.item[shown], user[self.owner[shown]])))
        viewers = np.bincount(item)
        alone = np.bincount(viewer[viewers[item] == 1], minlength=user.max() + 1)
        return estimate(np.count_nonzero(viewers) / catalogue, alone / catalogue)

    def figures(self, top: int, user: Ints, catalogue: int) -> Figures:
        reciprocal_rank = self.reciprocal_rank(top)
        return Figures(
            ndcg=mean(self.ndcg(top), user),
            recall=mean(self.recall(top), user),
            mrr=mean(reciprocal_rank, user),
            hit_rate=mean(np.ceil(reciprocal_rank), user),
            coverage=self.coverage(top, user, catalogue),
        )
