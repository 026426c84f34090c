"""Owners as vectors, so that one with little history can borrow from those that list or hire for the same things.

The towers learn to tell, from a record's contexts, whose it is. An owner's vector is the mean of its latest records'
vectors, which gives one to an owner that the towers never met, too.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from recsys.arrays import Floats, Ints, floats, places, times, timestamps, whole
from recsys.collaborative.lexicon import Describer
from recsys.config import PriceConfig
from recsys.embeddings.data import Descriptions, Events, World
from recsys.embeddings.neighbours import Neighbours
from recsys.embeddings.towers import Shape, Towers, open_towers, save_towers
from recsys.embeddings.training import Recipe, Trainer, choose_device
from recsys.embeddings.vectors import query_vectors
from recsys.features.keys import Vocabulary
from recsys.schema import Schema
from recsys.store.releases import Release
from recsys.store.vectors import ANYONE, PEER_FEATURES, write_vectors
from recsys.tables.history import Past

PEERS = 30
MIN_OWNERS = 20
RECORDS_AN_OWNER = 20
_MOST_PEERS_SEARCHED = 5_000
_MOST_EVENTS = 50_000
_EPOCHS = 2


@dataclass(frozen=True)
class Vintage:
    """Every owner with a record before `as_of`."""

    as_of: int
    owners: pa.Array
    vectors: Floats  # (owners, dimensions), of length 1
    features: Floats  # (PEER_FEATURES, owners)


def write_peers(past: Past, moments: Ints, config: PriceConfig, vocabulary: Vocabulary, folder: Path) -> bool:
    """A vintage for each moment, from towers fitted before it. They train further once the history has doubled."""
    contexts, latest = Schema.of(config).descriptive, {int(as_of): _latest(past, as_of) for as_of in moments}
    if not config.embeddings.enabled or len(past.item_ids) < MIN_OWNERS or not contexts:
        return False
    used = np.unique(np.concatenate(list(latest.values())))
    records = past.requests.take(used)
    describer = Describer(contexts, vocabulary, pa.array([], pa.string()), config).fitted(records)
    world, nobody = _world(len(past.item_ids), describer.describe(records)), np.zeros(len(used), int)
    events = Events(
        np.arange(len(used)), nobody, _owner(past)[used], np.arange(len(used)), np.ones(len(used), np.float32)
    )
    trainer, trained_on, vintages = _trainer(world, describer), 0, []
    for as_of, rows in latest.items():
        if len(place := np.searchsorted(used, rows)):
            if len(place) >= 2 * trained_on:
                trainer.learn_from(events[np.sort(place)[-_MOST_EVENTS:]], world)
                trainer.cool(config.embeddings.max_epochs or _EPOCHS)
                trained_on = len(place)
            vintages.append(_vintage(past, as_of, rows, world.requests[place], trainer.towers))
    (folder / "models").mkdir(exist_ok=True)
    save_towers(trainer.towers, folder / "models" / "towers.safetensors")
    pq.write_table(pa.table({"token": describer.tokens}), folder / "models" / "tokens.parquet")
    for vintage, until in zip(vintages, [*(each.as_of for each in vintages[1:]), None], strict=True):
        _write(folder, vintage, until)
    return True


def refresh_peers(past: Past, config: PriceConfig, vocabulary: Vocabulary, live: Release, folder: Path) -> None:
    """Today's owners under the towers in `folder`, after the vintages of training, which back-dated records read."""
    tokens, rows = whole(pq.read_table(folder / "models" / "tokens.parquet")["token"]), _latest(past, past.cutoff)
    described = Describer(Schema.of(config).descriptive, vocabulary, tokens, config).describe(past.requests.take(rows))
    _write(
        folder,
        _vintage(past, past.cutoff, rows, described, open_towers(folder / "models" / "towers.safetensors")),
        None,
    )
    trained = sorted(int(path.stem) for path in (live.folder / "vectors" / "owners").glob("*"))
    kept = [as_of for as_of in trained if as_of <= live.manifest.trained_until and as_of < past.cutoff]
    for as_of, until in pairwise([*kept, past.cutoff]):
        name = Path("vectors", "owners", f"{as_of}.parquet")
        stored = pq.read_table(live.folder / name)
        place = stored.column_names.index("superseded_at")
        pq.write_table(
            stored.set_column(place, "superseded_at", [timestamps(np.full(len(stored), until))]), folder / name
        )


def _owner(past: Past) -> Ints:
    return past.interactions["item"].fill_null(-1).to_numpy()


def _known(past: Past, as_of: int) -> Ints:
    return np.flatnonzero((_owner(past) >= 0) & (times(past.interactions["time"]) < as_of))


def _latest(past: Past, as_of: int) -> Ints:
    """The rows of each owner's latest records, in the order of the owners."""
    newest_first = _known(past, as_of)[::-1]
    rows = newest_first[np.argsort(_owner(past)[newest_first], kind="stable")]
    return rows[places(_owner(past)[rows]) < RECORDS_AN_OWNER]


def _world(owners: int, records: Descriptions) -> World:
    nothing = np.empty(0, int)
    return World(
        np.zeros(1, int), np.arange(owners) + 1, Descriptions.of(owners, nothing, nothing, np.empty(0)), records
    )


def _trainer(world: World, describer: Describer) -> Trainer:
    config, settings = describer.config, describer.config.embeddings
    shape = Shape(
        users=1,
        items=len(world.item_id) + 1,
        context_tokens=len(describer.tokens) + 1,
        attribute_tokens=1,
        context_text=world.requests.text.shape[1],
        attribute_text=0,
        dimensions=settings.dimensions,
        window=0,
        layers=0,
        dropout=0.2 if settings.dropout is None else settings.dropout,
        normalise=settings.normalise,
    )
    return Trainer(shape, Recipe(settings, False, choose_device(config.device), config.seed))


def _vintage(past: Past, as_of: int, rows: Ints, described: Descriptions, towers: Towers) -> Vintage:
    owners, owner, sizes = np.unique(_owner(past)[rows], return_inverse=True, return_counts=True)
    records = query_vectors(towers, np.zeros((len(rows), towers.shape.dimensions), np.float32), described)
    vectors = sparse.csr_array((1 / sizes[owner], (owner, np.arange(len(rows))))) @ records
    vectors -= vectors.sum(axis=0) / max(len(vectors), 2)
    vectors = (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)).astype(np.float32)

    known = _known(past, as_of)
    counts = np.bincount(_owner(past)[known])[owners]
    residual = np.bincount(_owner(past)[known], floats(past.interactions["residual"])[known])[owners] / counts
    searched = np.argsort(-counts, kind="stable")[:_MOST_PEERS_SEARCHED]
    near = searched[Neighbours(vectors[searched]).search(vectors, PEERS + 1)]
    similarity = np.array([np.einsum("od,od->o", vectors, vectors[each]) for each in near.T]).T.clip(min=0)
    similarity[near == np.arange(len(owners))[:, None]] = 0
    weight = similarity**2 * (counts / (counts + 2))[near]
    features = [(weight * residual[near]).sum(axis=1) / (weight.sum(axis=1) + 1), similarity.sum(axis=1) / PEERS]
    return Vintage(as_of, past.item_ids.take(owners), vectors, np.array(features, float))


def _write(folder: Path, vintage: Vintage, until: int | None) -> None:
    more = {name: np.r_[each, 0] for name, each in zip(PEER_FEATURES, vintage.features, strict=True)}
    owners, vectors = pa.concat_arrays([vintage.owners, pa.array([ANYONE])]), np.pad(vintage.vectors, ((0, 1), (0, 0)))
    write_vectors(folder / "vectors" / "owners", owners, vectors, vintage.as_of, until, **more)
