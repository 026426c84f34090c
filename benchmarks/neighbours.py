"""Exact search against the FAISS index, by the size of the catalogue, on simulated clustered vectors."""

import argparse
from functools import partial

import numpy as np

from benchmarks.common import timed
from recsys.embeddings.neighbours import Neighbours, recall

NEAREST = 100
DIMENSIONS = 64


def vectors(random: np.random.Generator, centres: np.ndarray, count: int) -> np.ndarray:
    """Lengths vary, as they do with popularity when scores are not normalised."""
    directions = centres[random.integers(len(centres), size=count)] + random.normal(size=(count, DIMENSIONS))
    return np.float32(directions * random.lognormal(0, 0.15, (count, 1)))


def milliseconds(neighbours: Neighbours, queries: np.ndarray) -> tuple[float, float]:
    """For each query, one at a time and in a batch."""
    singly = np.median([timed(partial(neighbours.search, query[None], NEAREST))[1] for query in queries[:100]])
    return 1e3 * singly, 1e3 * timed(partial(neighbours.search, queries, NEAREST))[1] / len(queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[10_000, 30_000, 100_000, 300_000])
    random = np.random.default_rng(0)
    centres = random.normal(size=(200, DIMENSIONS))
    print("Milliseconds a query, singly / in a batch\n    items          exact        indexed  Ratio  recall  building")
    for items in parser.parse_args().items:
        exact, sample, queries = (
            Neighbours(vectors(random, centres, items)),
            vectors(random, centres, 500),
            vectors(random, centres, 500),
        )
        indexed, building = timed(partial(exact.indexed, sample))
        found = recall(indexed.search(queries, NEAREST), exact.search(queries, NEAREST))
        assert found >= 0.95, found
        slow, fast = milliseconds(exact, queries), milliseconds(indexed, queries)
        times = "".join(f"{one:>8.2f} /{batch:>5.2f}" for one, batch in (slow, fast))
        print(f"{items:>9,}{times}{slow[0] / fast[0]:>6.1f}x{found:>8.3f}{building:>8.1f} s")


if __name__ == "__main__":
    main()
