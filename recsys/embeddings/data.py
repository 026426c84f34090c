"""What the towers learn from."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Floats, Ints, Mask, places, whole

MAX_TOKENS = 64


@dataclass(frozen=True)
class Descriptions:
    """Requests or items as bags of tokens.

    tokens   (rows, width): 0 is no token
    weights  (rows, width)
    text     (rows, dimensions): from a pretrained encoder; with no columns where there is none
    """

    tokens: Ints
    weights: Floats
    text: Floats

    @classmethod
    def of(cls, rows: int, owner: Ints, token: Ints, weight: Floats, text: Floats | None = None) -> "Descriptions":
        """A row with too many tokens keeps the heaviest."""
        order = np.lexsort((-weight, owner))
        place = places(owner[order])
        order, place = order[place < MAX_TOKENS], place[place < MAX_TOKENS]
        shape = (rows, int(place.max(initial=0)) + 1)
        tokens, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        tokens[owner[order], place], weights[owner[order], place] = token[order], weight[order]
        return cls(tokens, weights, np.zeros((rows, 0), np.float32) if text is None else text)

    def as_table(self) -> pa.Table:
        def as_lists(grid: np.ndarray) -> pa.Array:
            return pa.ListArray.from_arrays(np.arange(len(grid) + 1, dtype=np.int32) * grid.shape[1], grid.ravel())

        return pa.table({name: as_lists(grid) for name, grid in vars(self).items()})

    @classmethod
    def from_table(cls, table: pa.Table) -> "Descriptions":
        """Its rows may come from descriptions of different widths."""

        def as_grid(column: pa.ChunkedArray) -> np.ndarray:
            sizes, values = pc.list_value_length(column).to_numpy(), whole(column).flatten().to_numpy()
            grid = np.zeros((len(sizes), sizes.max(initial=0)), values.dtype)
            grid[np.arange(grid.shape[1]) < sizes[:, None]] = values
            return grid

        return cls(*(as_grid(table[each.name]) for each in fields(cls)))

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Ints) -> "Descriptions":
        return Descriptions(self.tokens[rows], self.weights[rows], self.text[rows])


@dataclass(frozen=True)
class Events:
    """Interactions, in the order of their rows and then of time. A row is a user's history, or else one request.

    `user` and `item` index the arrays of a `World`. `weight` says how good the outcome was.
    """

    row: Ints
    user: Ints
    item: Ints
    request: Ints
    weight: Floats

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Mask | Ints) -> "Events":
        return Events(self.row[which], self.user[which], self.item[which], self.request[which], self.weight[which])


@dataclass(frozen=True)
class World:
    """Who and what there is. `user_id` and `item_id` give each one's row in the towers' tables, or 0 for none."""

    user_id: Ints
    item_id: Ints
    items: Descriptions
    requests: Descriptions


Lesson = Callable[[], tuple[Events, World]]
"""Reads one shard of a history that is too long to hold. No two have a user in common."""
