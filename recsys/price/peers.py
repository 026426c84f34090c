"""Owners as vectors, so that one with little history can borrow from those that list or hire for the same things.

The towers learn to tell, from a record's contexts, whose it is. An owner's vector is the mean of its latest records'
vectors, which gives one to an owner that the towers never met, too.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from recsys.arrays import Floats, Ints, Mask, floats, slices, times, timestamps, whole
from recsys.collaborative.lexicon import Describer
from recsys.config import PriceConfig
from recsys.embeddings.data import Descriptions, Events, World
from recsys.embeddings.neighbours import Neighbours
from recsys.embeddings.towers import Shape, Towers, open_towers, save_towers
from recsys.embeddings.training import Recipe, Trainer, choose_device
from recsys.embeddings.vectors import query_vectors
from recsys.features.keys import Vocabulary
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.store.releases import Release
from recsys.store.vectors import ANYONE, PEER_FEATURES, write_vectors
from recsys.tables.history import Past

PEERS = 30
MIN_OWNERS = 20
RECORDS_AN_OWNER = 20
_MOST_PEERS_SEARCHED = 2_000
_MOST_EVENTS = 50_000
_RECORDS_AT_ONCE = 200_000
_EPOCHS = 2


@dataclass(frozen=True)
class Vintage:
    """Every owner with a record before `as_of`."""

    as_of: int
    owners: pa.Array
    vectors: Floats  # (owners, dimensions), of length 1
    features: Floats  # (PEER_FEATURES, owners)


@dataclass(frozen=True)
class _Owners:
    """Shapes (records,), oldest first. `outdated` is the row from which an owner has enough later records."""

    names: pa.Array
    owner: Ints  # -1 for none
    time: Ints
    residual: Floats
    outdated: Ints

    @classmethod
    def of(cls, past: Past) -> "_Owners":
        rows = past.interactions
        order = (owner := rows["item"].fill_null(-1).to_numpy()).argsort(kind="stable")
        earlier, later, outdated = order[:-RECORDS_AN_OWNER], order[RECORDS_AN_OWNER:], np.full(len(owner), len(owner))
        outdated[earlier] = np.where(owner[earlier] == owner[later], later, len(owner))
        return cls(
            past.item_ids, owner, times(rows["time"]), floats(rows["residual"]), np.where(owner < 0, -1, outdated)
        )

    def latest(self, as_of: int) -> Ints:
        """The rows of each owner's latest records."""
        return np.flatnonzero(self.outdated[: (end := self.time.searchsorted(as_of))] >= end)

    def among_latest(self, moments: Iterable[int]) -> Mask:
        is_among = np.zeros(len(self.owner), bool)
        for as_of in moments:
            is_among[self.latest(as_of)] = True
        return is_among


def write_peers(past: Past, moments: Ints, config: PriceConfig, vocabulary: Vocabulary, folder: Path) -> bool:
    """A vintage for each moment, from towers fitted before it. They train further once the history has doubled."""
    contexts = Schema.of(config).descriptive
    if not config.embeddings.enabled or len(past.item_ids) < MIN_OWNERS or not contexts:
        return False
    history = _Owners.of(past)
    is_used = history.among_latest(moments)
    describer = Describer(contexts, vocabulary, pa.array([], pa.string()), config).fitted(past.requests.sample(is_used))
    described, used = describer.stored(past.requests.filter(is_used)), np.flatnonzero(is_used)
    trainer, trained_on = _trainer(len(past.item_ids), describer, Descriptions.from_table(described.slice(0, 1))), 0
    for as_of, until in zip_longest(moments.tolist(), moments[1:].tolist()):
        if not len(rows := history.latest(as_of)):
            continue
        if len(rows) >= 2 * trained_on:
            _train(trainer, config, described.take(used.searchsorted(rows[-_MOST_EVENTS:])), history)
            trained_on = len(rows)
        _write(folder, _vintage(history, as_of, described, np.isin(used, rows), trainer.towers), until)
    (folder / "models").mkdir(exist_ok=True)
    save_towers(trainer.towers, folder / "models" / "towers.safetensors")
    pq.write_table(pa.table({"token": describer.tokens}), folder / "models" / "tokens.parquet")
    return True


def refresh_peers(past: Past, config: PriceConfig, vocabulary: Vocabulary, live: Release, folder: Path) -> None:
    """Today's owners under the towers in `folder`, after the vintages of training, which back-dated records read."""
    tokens, history = whole(pq.read_table(folder / "models" / "tokens.parquet")["token"]), _Owners.of(past)
    describer = Describer(Schema.of(config).descriptive, vocabulary, tokens, config)
    described = describer.stored(past.requests.filter(history.among_latest([past.cutoff])))
    towers = open_towers(folder / "models" / "towers.safetensors")
    _write(folder, _vintage(history, past.cutoff, described, np.ones(len(described), bool), towers), None)
    trained = sorted(int(path.stem) for path in (live.folder / "vectors" / "owners").glob("*"))
    kept = [as_of for as_of in trained if as_of <= live.manifest.trained_until and as_of < past.cutoff]
    for as_of, until in pairwise([*kept, past.cutoff]):
        name = Path("vectors", "owners", f"{as_of}.parquet")
        stored = pq.read_table(live.folder / name)
        place = stored.column_names.index("superseded_at")
        pq.write_table(
            stored.set_column(place, "superseded_at", [timestamps(np.full(len(stored), until))]), folder / name
        )


def _train(trainer: Trainer, config: PriceConfig, described: pa.Table, history: _Owners) -> None:
    row, nothing, owners = np.arange(len(described)), np.empty(0, int), len(history.names)
    events = Events(row, 0 * row, history.owner[described["request"].to_numpy()], row, np.ones(len(row), np.float32))
    blank = Descriptions.of(owners, nothing, nothing, np.empty(0))
    world = World(np.zeros(1, int), np.arange(owners) + 1, blank, Descriptions.from_table(described))
    trainer.finish(config.embeddings.max_epochs or _EPOCHS, events, world)


def _trainer(owners: int, describer: Describer, example: Descriptions) -> Trainer:
    config, settings = describer.config, describer.config.embeddings
    shape = Shape(
        users=1,
        items=owners + 1,
        context_tokens=len(describer.tokens) + 1,
        attribute_tokens=1,
        context_text=example.text.shape[1],
        attribute_text=0,
        dimensions=settings.dimensions,
        window=0,
        layers=0,
        dropout=0.2 if settings.dropout is None else settings.dropout,
        normalise=settings.normalise,
    )
    return Trainer(shape, Recipe(settings, False, choose_device(config.device), config.seed))


def _vintage(history: _Owners, as_of: int, described: Shards, is_latest: Mask, towers: Towers) -> Vintage:
    sums, sizes = np.zeros((len(history.names), towers.shape.dimensions)), np.zeros(len(history.names))
    for run in slices(len(rows := np.flatnonzero(is_latest)), _RECORDS_AT_ONCE):
        own = described.take(rows[run])
        nobody = np.zeros((len(own), towers.shape.dimensions), np.float32)
        owners, owner, counts = np.unique(
            history.owner[own["request"].to_numpy()], return_inverse=True, return_counts=True
        )
        members = sparse.csr_array((np.ones(len(own)), (owner, np.arange(len(own)))))
        sums[owners] += members @ query_vectors(towers, nobody, Descriptions.from_table(own))
        sizes[owners] += counts
    owners = np.flatnonzero(sizes)
    vectors = sums[owners] / sizes[owners, None]
    vectors -= vectors.sum(axis=0) / max(len(vectors), 2)
    vectors = (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)).astype(np.float32)

    known = np.flatnonzero(history.owner[: history.time.searchsorted(as_of)] >= 0)
    counts = np.bincount(history.owner[known])[owners]
    residual = np.bincount(history.owner[known], history.residual[known])[owners] / counts
    searched = np.argsort(-counts, kind="stable")[:_MOST_PEERS_SEARCHED]
    near = searched[Neighbours(vectors[searched]).search(vectors, PEERS + 1)]
    similarity = np.array([np.einsum("od,od->o", vectors, vectors[each]) for each in near.T]).T.clip(min=0)
    similarity[near == np.arange(len(owners))[:, None]] = 0
    weight = similarity**2 * (counts / (counts + 2))[near]
    features = [(weight * residual[near]).sum(axis=1) / (weight.sum(axis=1) + 1), similarity.sum(axis=1) / PEERS]
    return Vintage(as_of, history.names.take(owners), vectors, np.array(features, float))


def _write(folder: Path, vintage: Vintage, until: int | None) -> None:
    more = {name: np.r_[each, 0] for name, each in zip(PEER_FEATURES, vintage.features, strict=True)}
    owners, vectors = pa.concat_arrays([vintage.owners, pa.array([ANYONE])]), np.pad(vintage.vectors, ((0, 1), (0, 0)))
    write_vectors(folder / "vectors" / "owners", owners, vectors, vintage.as_of, until, **more)
