"""Vectors from trained towers, as arrays."""

import numpy as np
import torch

from recsys.arrays import Floats, Ints, offsets, slices
from recsys.embeddings.batches import plan
from recsys.embeddings.data import Descriptions, Events, World
from recsys.embeddings.towers import Described, Towers

_AT_ONCE = 16_384


def _device(towers: Towers) -> torch.device:
    return towers.anyone.device


@torch.no_grad()
def item_vectors(towers: Towers, world: World) -> Floats:
    """Shape (items, dimensions)."""
    device, ids = _device(towers.eval()), torch.tensor(world.item_id)
    parts = [
        towers.items(ids[run].to(device), Described.of(world.items[np.arange(run.start, run.stop)], device)).cpu()
        for run in slices(len(ids), _AT_ONCE)
    ]
    return torch.cat(parts).numpy()


@torch.no_grad()
def user_vectors(towers: Towers, world: World, events: Events, items: Floats, users: Ints) -> Floats:
    """Each user after all of their events; -1 is one of whom nothing is known. Shape (users, dimensions)."""
    device = _device(towers.eval())
    ids = torch.tensor(np.where(users < 0, 0, world.user_id[users]), device=device)
    if towers.sequence is None:
        return towers.users(ids)[:, 0].cpu().numpy()

    bounds = offsets(events.row, len(world.user_id))
    first, end = (np.where(users < 0, 0, bounds[users + shift]) for shift in (0, 1))
    sizes = np.minimum(end - first + 1, towers.shape.window)  # the start token counts, if it is within the window
    item = torch.tensor(np.r_[events.item, 0], device=device)
    table, first_on_device, end_on_device = (torch.tensor(each, device=device) for each in (items, first, end))
    vectors = torch.empty(len(users), towers.shape.dimensions, device=device)
    for (who, size), longest in plan(np.arange(len(users)), sizes, _AT_ONCE, device):
        event = ((end_on_device[who] - size)[:, None] + torch.arange(longest, device=device)).clamp(max=len(events))
        states = towers.users(ids[who], table[item[event]], event < first_on_device[who, None])
        vectors[who] = states[torch.arange(len(who), device=device), size - 1]
    return vectors.cpu().numpy()


@torch.inference_mode()
def query_vectors(towers: Towers, users: Floats, requests: Descriptions) -> Floats:
    """Shape (requests, dimensions), in the precision of the towers."""
    device = _device(towers.eval() if towers.training else towers)
    states = torch.from_numpy(users).to(device, towers.anyone.dtype)
    return towers.queries(states, Described.of(requests, device)).cpu().numpy()
