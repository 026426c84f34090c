"""The interaction matrix, which says who has a vector of their own and how much each event counts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recsys.arrays import Mask
from recsys.embeddings.data import Events


@dataclass(frozen=True)
class InteractionMatrix:
    """Users by items. A cell is its events' mean weight times 1 + log(count): the hundredth visit adds little.

    A user with too few interactions gets no vector of their own. Their events still teach the rest of the towers,
    which is what then serves them.
    """

    strength: sparse.csr_array
    summed: sparse.csr_array
    kept_users: Mask

    @classmethod
    def of(cls, events: Events, users: int, items: int, min_interactions: int) -> "InteractionMatrix":
        cells, shape = (events.user, events.item), (users, items)
        summed = sparse.csr_array((events.weight, cells), shape)
        counts = sparse.csr_array((np.ones_like(events.weight), cells), shape)
        strength = summed.copy()
        strength.data *= (1 + np.log(counts.data)) / counts.data
        return cls(strength, summed, counts.sum(axis=1) >= min_interactions)

    def damped(self, events: Events) -> Events:
        """Shares each cell's strength among its events, in proportion to their weights."""
        cells = events.user, events.item
        return replace(events, weight=events.weight * self.strength[cells] / self.summed[cells])
