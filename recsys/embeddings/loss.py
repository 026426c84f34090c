"""InfoNCE against shared negatives."""

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.embeddings.batches import DeviceData, Negatives, Windows
from recsys.embeddings.towers import Towers

_MASKED = -1e4


def info_nce(queries: Tensor, positives: Tensor, negatives: Tensor, log_q: Tensor, is_positive: Tensor) -> Tensor:
    """The loss of each positive. A request's items share one query, and so one sum over the negatives.

    queries      (windows, length or 1, dimensions)
    positives    (windows, length, dimensions)
    negatives    (negatives, dimensions), with `log_q` the log of how often each is expected to be drawn
    is_positive  (windows, length or 1, negatives): drawn as a negative, but not one for this query
    """
    against = F.linear(queries, negatives, -log_q).float().masked_fill(is_positive, _MASKED)
    return F.softplus(against.logsumexp(dim=-1) - (queries * positives).sum(dim=-1))


def batch_loss(towers: Towers, data: DeviceData, windows: Windows, negatives: Negatives, exclude_seen: bool) -> Tensor:
    event, first = windows.event, windows.event[:, 0]
    targets = data.item[event]
    drawn, log_q = negatives.draw(targets, windows.is_real)
    before = data.item[first - 1]  # another row's where the window opens its own, and then replaced by the start token
    vectors = _item_vectors(towers, data, torch.cat([torch.cat([before[:, None], targets], dim=1).flatten(), drawn]))
    run, drawn_vectors = vectors[: -len(drawn)].unflatten(0, (len(event), -1)), vectors[-len(drawn) :]

    if towers.sequence is None:
        users, asking = towers.users(data.user_id[first]), first[:, None]
        if data.has_whole_rows:
            is_positive = (targets[..., None] == drawn).amax(dim=1, keepdim=True)
        else:
            is_positive = data.first_event(data.row[first], drawn)[:, None] < len(data.item)
    else:
        users, asking = towers.users(data.user_id[first], run[:, :-1], data.is_first[event]), event
        if exclude_seen:  # what the user has had will be barred anyway, so the towers need not learn to avoid it
            is_positive = data.first_event(data.row[first], drawn)[:, None] <= event[..., None]
        else:
            is_positive = targets[..., None] == drawn
    queries = towers.queries(users.flatten(0, 1), data.requests[data.request[asking.flatten()]]).view_as(users)
    weight = data.weight[event] * windows.is_real
    return (info_nce(queries, run[:, 1:], drawn_vectors, log_q, is_positive) * weight).sum()


def _item_vectors(towers: Towers, data: DeviceData, items: Tensor) -> Tensor:
    if len(items) > len(data.item_id):
        return F.embedding(items, towers.items(data.item_id, data.items))
    return towers.items(data.item_id[items], data.items[items])
