"""What a ranker learns from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from recsys.arrays import Floats, Ints, Mask
from recsys.spreading import Scratch


@dataclass(frozen=True)
class SavedRows:
    """Some rows and the first columns of a matrix in a file. Whoever needs them calls `np.asarray`."""

    path: Path
    rows: Ints
    columns: int
    dtype = np.dtype(np.float32)

    @classmethod
    def of(cls, values: Floats, scratch: Scratch) -> "SavedRows":
        np.save(path := scratch.path / f"{uuid4().hex}.npy", values)
        return cls(path, np.arange(len(values)), values.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.columns

    def __getitem__(self, rows: Mask | slice) -> "SavedRows":
        return replace(self, rows=self.rows[rows])

    def without_last(self, columns: int) -> "SavedRows":
        return replace(self, columns=self.columns - columns)

    def __array__(self, *_: Any, **__: Any) -> Floats:
        return np.asarray(np.load(self.path, mmap_mode="r")[self.rows, : self.columns])


@dataclass(frozen=True)
class GradedLists:
    """Rows in the order of their lists. Every list has a positive grade."""

    values: Floats | SavedRows  # (rows, columns)
    sizes: Ints  # (lists,)
    grades: Ints  # (rows,)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.sizes)
