"""The towers and XGBoost on this machine's CPUs and on its GPU, with the quality that each reaches.

The data is simulated. Nothing here needs Feast or DuckDB.
"""

import argparse
import os
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.common import print_ratio, timed
from recsys.config import Embeddings, RankerSettings
from recsys.embeddings.data import Descriptions, Events, World
from recsys.embeddings.towers import Shape
from recsys.embeddings.training import Recipe, Trainer
from recsys.learning.boosting import fit_ranker
from recsys.learning.lists import GradedLists

EVENTS_A_USER = 50
ITEMS_A_GENRE = 100
LIST_SIZE = 100
COLUMNS = 80
TREES = 200

Trial = Callable[[str], tuple[float, float]]
"""Trains on a device. Gives the seconds that took, and the quality on held-out rows."""


def towers(events: int) -> Trial:
    """One epoch. Users wander from genre to genre, and the last event of some is held out."""
    random, users, genres = np.random.default_rng(0), events // EVENTS_A_USER, max(events // 20_000, 5)
    moves = np.cumsum(random.random((users, EVENTS_A_USER + 1)) < 0.2, axis=1)
    genre = (random.integers(genres, size=(users, 1)) + moves) % genres
    item = (genre * ITEMS_A_GENRE + (ITEMS_A_GENRE * random.random(genre.shape) ** 3).astype(int)).ravel()
    user, step = np.divmod(np.arange(len(item)), EVENTS_A_USER + 1)
    everything = Events(user, user, item, np.zeros_like(user), np.ones(len(user), np.float32))
    past, last = everything[step < EVENTS_A_USER], everything[(step == EVENTS_A_USER) & (user < 5_000)]
    items, nothing = np.arange(genres * ITEMS_A_GENRE), np.empty(0, int)
    described = Descriptions.of(len(items), items, items // ITEMS_A_GENRE + 1, np.ones(len(items)))
    world = World(np.arange(users) + 1, items + 1, described, Descriptions.of(1, nothing, nothing, nothing))
    shape = Shape(users + 1, len(items) + 1, 1, genres + 1, 0, 0, 64, 100, 2, dropout=0.1, normalise=False)

    def trial(device: str) -> tuple[float, float]:
        def train() -> Trainer:
            trainer = Trainer(shape, Recipe(Embeddings(), False, torch.device(device), 0))
            trainer.learn_from(past, world)
            trainer.cool(1)
            trainer.towers.anyone.cpu()  # waits for the device
            return trainer

        trainer, seconds = timed(train)
        return seconds, trainer.figure(last, top=10)

    return trial


def _lists(random: np.random.Generator, rows: int) -> GradedLists:
    values = random.standard_normal((rows, COLUMNS), np.float32)
    merit = values[:, :10].sum(axis=1) / 3 + values[:, 10] * values[:, 11] + np.abs(values[:, 12])
    merit = (merit + random.gumbel(size=rows)).reshape(-1, LIST_SIZE)
    grades = (merit == merit.max(axis=1, keepdims=True)).ravel().astype(int)
    return GradedLists(values, np.full(len(merit), LIST_SIZE), grades)


def ranker(rows: int) -> Trial:
    random = np.random.default_rng(0)
    parts, test = [_lists(random, rows // 10) for _ in range(10)], _lists(random, min(rows, 1_000_000))

    def trial(device: str) -> tuple[float, float]:
        model, seconds = timed(lambda: fit_ranker(parts, [], TREES, RankerSettings(), device, 0))
        scores = model.predict(test.values).reshape(-1, LIST_SIZE)
        place = (scores > scores.ravel()[test.grades > 0, None]).sum(axis=1)
        return seconds, float(np.mean((place < 10) / np.log2(place + 2)))

    return trial


TRIALS = {"towers": (towers, 10), "ranker": (ranker, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this machine has no CUDA GPU")
    for name in arguments.only:
        prepare, target = TRIALS[name]
        prepare(20_000)("cuda")  # loads the kernels
        trial = prepare(arguments.rows)
        (gpu_seconds, on_gpu), (cpu_seconds, on_cpu) = trial("cuda"), trial("cpu")
        print(
            f"\n{name.capitalize()}, {arguments.rows:,} rows: quality {on_cpu:.4f} on the CPU, {on_gpu:.4f} on the GPU"
        )
        print_ratio(f"{os.cpu_count()} cores", cpu_seconds, torch.cuda.get_device_name(), gpu_seconds, target)
        assert abs(on_gpu - on_cpu) <= 0.05 * on_cpu, "the two devices disagree"


if __name__ == "__main__":
    main()
