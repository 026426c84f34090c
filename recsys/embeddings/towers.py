"""One model, whose parts depend on the data.

item   its id + its attributes
query  the user's id + a causal encoder over their recent items (SASRec) + the request's context

The user's part does not depend on the request, so it can be stored as a vector.
"""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from recsys.embeddings.data import Descriptions

HEADS = 2
ITEM_ID_DROPOUT = 0.05
USER_ID_DROPOUT = 0.5
BAG_DROPOUT = 0.7  # as a share of the sequence's, since it is applied twice
_INITIAL_SPREAD = 0.02


@dataclass(frozen=True)
class Shape:
    """Table sizes count row 0, which stands for "none". `window` is 0 where there is no sequence to encode."""

    users: int
    items: int
    context_tokens: int
    attribute_tokens: int
    context_text: int
    attribute_text: int
    dimensions: int
    window: int
    layers: int
    dropout: float
    normalise: bool


@dataclass(frozen=True)
class Described:
    """`Descriptions`, on a device."""

    tokens: Tensor
    weights: Tensor
    text: Tensor

    @classmethod
    def of(cls, rows: Descriptions, device: torch.device | str) -> "Described":
        return cls(*(torch.from_numpy(each).to(device) for each in (rows.tokens, rows.weights, rows.text)))

    def __getitem__(self, rows: Tensor) -> "Described":
        return Described(self.tokens[rows], self.weights[rows], self.text[rows])


class _Bag(nn.Module):
    """A weighted sum of token vectors. They start at zero, so a token that training never met adds nothing."""

    def __init__(self, tokens: int, text: int, dimensions: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(tokens, dimensions))
        self.text = nn.Parameter(torch.zeros(text, dimensions))
        self.is_empty = tokens == 1 and not text

    def forward(self, rows: Described, dropout: float) -> Tensor:
        weights = F.dropout(rows.weights, dropout, self.training).to(self.vectors.dtype)
        bags = F.embedding_bag(rows.tokens, self.vectors, mode="sum", per_sample_weights=weights)
        if len(self.text):
            return bags + F.dropout(rows.text, dropout, self.training).to(self.text.dtype) @ self.text
        return bags


class _Ids(nn.Module):
    """A vector for each id that training met. Hiding ids at times teaches the other parts to do without."""

    is_known: Tensor

    def __init__(self, ids: int, dimensions: int, spread: float) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(ids, dimensions) * spread)
        self.register_buffer("is_known", torch.zeros(ids, dtype=torch.bool))

    def forward(self, ids: Tensor, dropout: float) -> Tensor:
        is_shown = self.is_known[ids]
        if self.training and dropout:
            is_shown = is_shown & (torch.rand(ids.shape, device=ids.device) >= dropout)
        return F.embedding(ids, self.vectors) * is_shown[..., None]


class _Block(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(dimensions), nn.Linear(dimensions, 3 * dimensions))
        self.merge = nn.Linear(dimensions, dimensions)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(dimensions),
            nn.Linear(dimensions, 2 * dimensions),
            nn.SiLU(),
            nn.Linear(2 * dimensions, dimensions),
        )

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        query, key, value = self.project(states).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return states + self.feed_forward(states)


class _SequenceEncoder(nn.Module):
    """Order comes from a bias towards recent items, steep in one head and gentle in the other."""

    bias: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(shape.dimensions) * _INITIAL_SPREAD)
        self.before = nn.Sequential(nn.LayerNorm(shape.dimensions), nn.Dropout(shape.dropout))
        self.blocks = nn.ModuleList(_Block(shape.dimensions) for _ in range(shape.layers))
        self.after = nn.LayerNorm(shape.dimensions)
        back = torch.arange(shape.window)[:, None] - torch.arange(shape.window)
        bias = -torch.linspace(1.5, 0.5, HEADS)[:, None, None] * back.clamp(min=0).log1p()
        self.register_buffer("bias", bias.masked_fill(back < 0, -math.inf)[None], persistent=False)

    def forward(self, items: Tensor, is_start: Tensor) -> Tensor:
        states, length = self.before(torch.where(is_start[..., None], self.start, items)), items.shape[1]
        bias = self.bias[..., :length, :length].contiguous()
        for block in self.blocks:
            states = block(states, bias)
        return self.after(states)


class Towers(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, size = shape, shape.dimensions
        self.item_ids = _Ids(shape.items, size, _INITIAL_SPREAD)
        self.attributes = _Bag(shape.attribute_tokens, shape.attribute_text, size)
        self.user_ids = _Ids(shape.users, size, 0)
        self.anyone = nn.Parameter(torch.zeros(size))
        self.sequence = _SequenceEncoder(shape) if shape.window else None
        self.contexts = _Bag(shape.context_tokens, shape.context_text, size)
        self.log_inverse_temperature = nn.Parameter(torch.tensor(math.log(10.0))) if shape.normalise else None

    def items(self, ids: Tensor, described: Described) -> Tensor:
        """Shape (items, dimensions)."""
        if self.attributes.is_empty:
            return self._finished(self.item_ids(ids, 0))
        return self._finished(self.item_ids(ids, ITEM_ID_DROPOUT) + self.attributes(described, 0))

    def users(self, ids: Tensor, earlier: Tensor | None = None, is_start: Tensor | None = None) -> Tensor:
        """Each user's state after each of the `earlier` item vectors. Shape (users, steps or 1, dimensions)."""
        own = (self.anyone + self.user_ids(ids, USER_ID_DROPOUT))[:, None]
        return own if self.sequence is None else own + self.sequence(earlier, is_start)

    def queries(self, users: Tensor, requests: Described) -> Tensor:
        """Shape (requests, dimensions). Its product with an item's vector is that item's score."""
        if not self.contexts.is_empty:
            users = users + self.contexts(requests, BAG_DROPOUT * self.shape.dropout)
            users = F.dropout(users, BAG_DROPOUT * self.shape.dropout, self.training)
        if self.log_inverse_temperature is None:
            return users
        return self._finished(users) * self.log_inverse_temperature.exp().clamp(max=100)

    def _finished(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1) if self.shape.normalise else vectors


def save_towers(towers: Towers, path: Path) -> None:
    weights = {name: each.cpu().contiguous() for name, each in towers.state_dict().items()}
    save_file(weights, path, metadata={"shape": json.dumps(asdict(towers.shape))})


def open_towers(path: Path, for_queries: bool = False) -> Towers:
    """On the CPU, wherever they were trained.

    `for_queries` leaves out the large tables, which stored vectors stand in for. It also doubles the precision, so
    that a query's 32-bit vector does not depend on the size of its batch.
    """
    left_out = ("item_ids.", "user_ids.", "attributes.", "sequence.") if for_queries else ()
    with safe_open(path, "pt") as stored, torch.random.fork_rng([]):
        shape, names = Shape(**json.loads(stored.metadata()["shape"])), stored.keys()
        towers = Towers(replace(shape, items=1, users=1, attribute_tokens=1, window=0) if for_queries else shape)
        weights = {name: stored.get_tensor(name) for name in names if not name.startswith(left_out)}
    towers.load_state_dict(weights, strict=not for_queries)
    return towers.double() if for_queries else towers
