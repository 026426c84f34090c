"""Batches and negatives, made as tensors on the device. The host only plans their shapes, once an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recsys.arrays import Ints, paired, places
from recsys.embeddings.data import Events, World
from recsys.embeddings.towers import Described

_LONGEST_REQUEST = 64  # a request with more items than this is cut into several rows


@dataclass(frozen=True)
class Windows:
    """Runs of consecutive events of one row, padded to one length. Shapes (windows, length)."""

    event: Tensor
    is_real: Tensor


def plan(starts: Ints, sizes: Ints, events_at_once: int, device: torch.device) -> list[tuple[Tensor, int]]:
    """Groups windows of about one length. Each group is their starts and sizes, (2, windows), and its longest size."""
    order = np.argsort(-sizes, kind="stable")
    both, groups, done = torch.tensor(np.array([starts[order], sizes[order]]), device=device), [], 0
    while done < len(order):
        longest = int(sizes[order[done]])
        groups.append((both[:, done : (done := done + max(events_at_once // longest, 1))], longest))
    return groups


class DeviceData:
    def __init__(self, events: Events, world: World, window: int, device: torch.device) -> None:
        def tensor(values: np.ndarray, dtype: torch.dtype = torch.long) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=device)

        self.device, self._longest = device, window or _LONGEST_REQUEST
        self._place = places(events.row)
        self._row_starts = np.flatnonzero(self._place == 0)
        self.row, self.item, self.request = tensor(events.row), tensor(events.item), tensor(events.request)
        self.user_id, self.is_first = tensor(world.user_id[events.user]), tensor(self._place == 0, torch.bool)
        self.weight = tensor(events.weight / events.weight.mean(), torch.float32)
        self.item_id = tensor(world.item_id)
        self.items, self.requests = Described.of(world.items, device), Described.of(world.requests, device)
        self.has_whole_rows = self._place.max() < self._longest  # whether each fits one window
        pairs, first = np.unique(paired(events.row, events.item), return_index=True)
        self._pairs, self._first_event = tensor(pairs), tensor(first)

    def epoch(self, events_at_once: int, random: np.random.Generator) -> Iterator[tuple[Windows, float]]:
        """Every event once, and how far through the epoch each batch is. Long rows are cut at new places each time."""
        lengths = np.diff(self._row_starts, append=len(self._place))
        shift = np.where(lengths > self._longest, random.integers(self._longest, size=len(lengths)), 0)
        starts = np.flatnonzero((self._place == 0) | ((self._place + np.repeat(shift, lengths)) % self._longest == 0))
        sizes, shuffled = np.diff(starts, append=len(self._place)), random.permutation(len(starts))
        groups = plan(starts[shuffled], sizes[shuffled], events_at_once, self.device)
        for done, group in enumerate(random.permutation(len(groups))):
            yield windows_of(*groups[group]), done / len(groups)

    def first_event(self, rows: Tensor, items: Tensor) -> Tensor:
        """Each row's first event with each of the items, or a number past all events. Shape (rows, items)."""
        wanted = (rows[:, None] << 32) + items
        found = torch.searchsorted(self._pairs, wanted).clamp(max=len(self._pairs) - 1)
        return torch.where(self._pairs[found] == wanted, self._first_event[found], len(self.item))


def windows_of(group: Tensor, longest: int) -> Windows:
    starts, sizes, step = group[0, :, None], group[1, :, None], torch.arange(longest, device=group.device)
    return Windows(starts + torch.minimum(step, sizes - 1), step < sizes)


class Negatives:
    """Draws the items that a whole batch is contrasted with, and says how likely each was to be drawn."""

    def __init__(self, kind: str, count: int, frequency: Ints, device: torch.device) -> None:
        """`frequency` is each item's number of events. An item with none is never drawn: it may not exist yet."""
        chance = np.where(frequency > 0, frequency ** {"uniform": 0.0, "popular": 0.5, "in_batch": 1.0}[kind], 0)
        chance /= chance.sum()
        self._kind, self._count = kind, count
        self._possible = torch.tensor(np.flatnonzero(chance), device=device)
        self._cumulative = torch.tensor(np.cumsum(chance[chance > 0]), device=device)
        self._log_expected = torch.tensor(np.log(np.maximum(count * chance, 1e-30)), dtype=torch.float32, device=device)

    def draw(self, batch_items: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
        """The items, and the logQ correction for each. The draws are evenly spaced, which wastes few on repeats."""
        device = batch_items.device
        points = torch.arange(self._count, device=device) + torch.rand(self._count, device=device, dtype=torch.double)
        if self._kind == "in_batch":
            possible, cumulative = batch_items.flatten(), is_real.flatten().cumsum(0) / is_real.sum()
        else:
            possible, cumulative = self._possible, self._cumulative
        items = possible[torch.searchsorted(cumulative, points / self._count).clamp(max=len(possible) - 1)]
        return items, self._log_expected[items]
