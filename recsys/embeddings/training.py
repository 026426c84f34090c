"""Trains the towers: at a steady rate while that helps, and then at a falling one."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from recsys.arrays import Ints, slices
from recsys.config import Embeddings
from recsys.embeddings.batches import DeviceData, Negatives, Windows
from recsys.embeddings.data import Events, Lesson, World
from recsys.embeddings.loss import batch_loss
from recsys.embeddings.matrix import InteractionMatrix
from recsys.embeddings.towers import Shape, Towers
from recsys.embeddings.vectors import item_vectors, query_vectors, user_vectors
from recsys.errors import InputError
from recsys.progress import advance

WARM_UP_STEPS = 30
WEIGHT_DECAY = 0.15
PATIENCE = 5
COOLING = 0.5
"""The epochs at a falling rate, as a share of those at the steady one."""

_VALIDATION_TOP = 50
_VALIDATION_ITEMS = 50_000


def choose_device(setting: str) -> torch.device:
    if setting == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but PyTorch finds no CUDA GPU here. Set device: auto to use the CPU.")
    return torch.device("cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Recipe:
    settings: Embeddings
    exclude_seen: bool
    device: torch.device
    seed: int


class Trainer:
    """Towers and their optimiser. The events may change between calls, so that training goes on as history grows."""

    def __init__(self, shape: Shape, recipe: Recipe) -> None:
        self._recipe, self._random, self._steps = recipe, np.random.default_rng(recipe.seed), 0
        with self._seeded():
            self.towers = Towers(shape).to(recipe.device)
        matrices = [each for each in self.towers.parameters() if each.ndim > 1]
        others = [each for each in self.towers.parameters() if each.ndim <= 1]
        groups = [{"params": matrices, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0.0}]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    def learn_from(self, events: Events, world: World, more: Sequence[Lesson] = ()) -> None:
        """Only the first events are held. The others are read anew in each epoch."""
        settings, device = self._recipe.settings, self._recipe.device
        self._events, self._world, self._data = events, world, self._on_device(events, world)
        self._more, frequency = [], np.bincount(events.item, minlength=len(world.item_id))
        for lesson in more:
            if len(items := lesson()[0].item):
                self._more.append(lesson)
                frequency += np.bincount(items, minlength=len(frequency))
        self._meet(self.towers.item_ids.is_known, world.item_id[frequency > 0])
        self._negatives = Negatives(settings.negatives, settings.negative_count, frequency, device)
        # Every step updates every row of the tables, so large ones call for fewer steps.
        rows = sum(each.numel() for each in self.towers.parameters()) // settings.dimensions
        most = int(np.clip(rows // 32, 2_048, 16_384)) if device.type == "cpu" else 16_384
        self._events_at_once = settings.batch or int(np.clip(len(events) // 50, 256, most))

    def _on_device(self, events: Events, world: World) -> DeviceData:
        least = self._recipe.settings.min_interactions
        matrix = InteractionMatrix.of(events, len(world.user_id), len(world.item_id), least)
        self._meet(self.towers.user_ids.is_known, world.user_id[matrix.kept_users])
        return DeviceData(matrix.damped(events), world, self.towers.shape.window, self._recipe.device)

    def _meet(self, is_known: torch.Tensor, ids: Ints) -> None:
        is_known[torch.tensor(ids[ids > 0], device=self._recipe.device)] = True

    def _epoch(self) -> Iterator[tuple[DeviceData, Windows, float]]:
        """Each batch, and how far through the epoch it is."""
        for done, place in enumerate(self._random.permutation(lessons := 1 + len(self._more))):
            data = self._on_device(*self._more[place - 1]()) if place else self._data
            for windows, within in data.epoch(self._events_at_once, self._random):
                yield data, windows, (done + within) / lessons

    def hold_steady(self, most: int, validation: Events) -> int:
        """Trains until the validation figure stops rising, and goes back to the best epoch, whose number it returns."""
        best, best_epoch, best_state = -1.0, 0, None
        for epoch in range(1, most + 1):
            self._train(1, lambda _: 1, lambda _: None)
            advance(epoch / most)
            if (figure := self.figure(validation)) > best:
                best, best_epoch, best_state = figure, epoch, copy.deepcopy(self.towers.state_dict())
            elif epoch - best_epoch >= max(PATIENCE, best_epoch // 3):
                break
        self.towers.load_state_dict(best_state or {})
        return best_epoch

    def cool(self, epochs: float) -> None:
        """Trains while the rate falls to zero."""
        self._train(epochs, lambda done: 1 - done, advance)

    def finish(self, epochs: float, events: Events, world: World, more: Sequence[Lesson] = ()) -> Towers:
        """Cools on these events. It returns the towers, since it may be called on a copy in another process."""
        self.learn_from(events, world, more)
        self.cool(epochs)
        return self.towers

    def _train(self, epochs: float, rate: Callable[[float], float], report: Callable[[float], None]) -> None:
        """Nothing in a step reads from the device, so the host never waits for it."""
        recipe, is_cuda = self._recipe, self._recipe.device.type == "cuda"
        self.towers.train()
        with self._seeded():
            for epoch in range(math.ceil(epochs)):
                for data, windows, within in self._epoch():
                    if (done := (epoch + within) / epochs) >= 1:
                        break
                    self._steps += 1
                    for group in self._optimiser.param_groups:
                        group["lr"] = recipe.settings.learning_rate * min(self._steps / WARM_UP_STEPS, rate(done))
                    with torch.autocast(recipe.device.type, torch.bfloat16, enabled=is_cuda):
                        loss = batch_loss(self.towers, data, windows, self._negatives, recipe.exclude_seen)
                    self._optimiser.zero_grad()
                    (loss / self._events_at_once).backward()
                    torch.nn.utils.clip_grad_norm_(self.towers.parameters(), 1.0, foreach=True)
                    self._optimiser.step()
                    report(done)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Leaves the caller's random state as it was."""
        device = self._recipe.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(int(self._random.integers(2**62)))
            yield

    def figure(self, validation: Events, top: int = _VALIDATION_TOP) -> float:
        """The mean NDCG of events that came after their users' own, each against the most frequent items."""
        events, world, device = self._events, self._world, self._recipe.device
        items = item_vectors(self.towers, world)
        users, user = np.unique(validation.user, return_inverse=True)
        states = user_vectors(self.towers, world, events, items, users)[user]
        queries = torch.tensor(query_vectors(self.towers, states, world.requests[validation.request]), device=device)
        frequency = np.bincount(events.item, minlength=len(items))
        rivals = np.sort(np.argsort(-frequency, kind="stable")[: min(_VALIDATION_ITEMS, np.count_nonzero(frequency))])
        had = sparse.csr_array(
            (np.ones(len(events), bool), (events.user, events.item)), (len(world.user_id), len(items))
        )
        had, table = had[:, rivals], torch.tensor(items, device=device)
        rival_vectors, ranks = table[rivals], []
        for run in slices(len(validation), 512):
            own = (queries[run] * table[validation.item[run]]).sum(dim=1, keepdim=True)
            is_ahead = queries[run] @ rival_vectors.T > own + 1e-5
            if self._recipe.exclude_seen:
                is_ahead &= ~torch.tensor(had[validation.user[run]].toarray(), device=device)
            ranks.append(is_ahead.sum(dim=1).cpu().numpy())
        rank = np.concatenate(ranks)
        return float(np.average((rank < top) / np.log2(rank + 2), weights=validation.weight))
