"""The items whose vectors have the largest products with a query's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from recsys.arrays import Floats, Ints, slices

EXACT_UP_TO = 50_000
"""Catalogues up to this size are searched in full. `benchmarks/neighbours.py` measures where an index starts to pay."""

RECALL = 0.97
"""What an index is tuned to reach on sample queries, which leaves room to stay above 0.95 on others."""

_TUNED_FOR = 100
_MOST_FROM_INDEX = 2_000
_SCORES_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Neighbours:
    vectors: Floats  # (items, dimensions)
    index: Any = None  # FAISS

    def search(self, queries: Floats, most: int) -> Ints:
        """Rows of `vectors`, in any order; -1 where an index finds too few. Shape (queries, most or items)."""
        most = min(most, len(self.vectors))
        if self.index is not None and most < min(_MOST_FROM_INDEX, len(self.vectors)):
            return self.index.search(np.ascontiguousarray(queries, np.float32), most)[1]
        table, found = torch.from_numpy(self.vectors), np.empty((len(queries), most), np.int64)
        for run in slices(len(queries), max(_SCORES_AT_ONCE // max(len(table), 1), 1)):
            found[run] = (torch.tensor(queries[run], dtype=table.dtype) @ table.T).topk(most, sorted=False).indices
        return found

    def indexed(self, sample: Floats) -> "Neighbours":
        """With an inverted-file index, unless it would have to probe so much that it saved nothing."""
        import faiss

        items, dimensions = self.vectors.shape
        index: Any = faiss.index_factory(dimensions, f"IVF{int(items**0.5)},Flat", faiss.METRIC_INNER_PRODUCT)
        index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 64, 1
        index.train(self.vectors)
        index.add(self.vectors)
        indexed, exact = Neighbours(self.vectors, index), self.search(sample, _TUNED_FOR)
        while index.nprobe <= index.nlist // 3:
            if recall(indexed.search(sample, _TUNED_FOR), exact) >= RECALL:
                return indexed
            index.nprobe += index.nprobe // 4 + 1
        return self

    def save_index(self, path: Path) -> None:
        if self.index is not None:
            import faiss

            faiss.write_index(self.index, str(path))

    def with_index(self, path: Path) -> "Neighbours":
        if not path.exists():
            return self
        import faiss

        return Neighbours(self.vectors, faiss.read_index(str(path)))


def recall(found: Ints, exact: Ints) -> float:
    return float((exact[:, :, None] == found[:, None, :]).any(axis=2).mean())
