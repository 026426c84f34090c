"""What a ranker learns from."""

from dataclasses import dataclass

import numpy as np

from recsys.arrays import Floats, Ints


@dataclass(frozen=True)
class GradedLists:
    """Rows in the order of their lists. Every list has a positive grade."""

    values: Floats  # (rows, columns)
    sizes: Ints  # (lists,)
    grades: Ints  # (rows,)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.sizes)
