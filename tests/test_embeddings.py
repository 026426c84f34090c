"""The towers, on arrays."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from recsys.config import Embeddings
from recsys.embeddings.batches import DeviceData, Negatives
from recsys.embeddings.data import Descriptions, Events, World
from recsys.embeddings.loss import batch_loss, info_nce
from recsys.embeddings.matrix import InteractionMatrix
from recsys.embeddings.neighbours import Neighbours, recall
from recsys.embeddings.towers import Shape, Towers, open_towers, save_towers
from recsys.embeddings.training import Recipe, Trainer
from recsys.embeddings.vectors import item_vectors, query_vectors, user_vectors

CPU = torch.device("cpu")
USERS, ITEMS, LENGTH = 200, 40, 12
SHAPE = Shape(USERS + 1, ITEMS + 1, 1, 5, 0, 0, dimensions=16, window=8, layers=1, dropout=0.1, normalise=False)


def events_of(user, item, row=None, weight=None):
    user, item = np.asarray(user), np.asarray(item)
    weight = np.ones(len(user), np.float32) if weight is None else np.float32(weight)
    return Events(user if row is None else row, user, item, np.zeros_like(user), weight)


def world():
    """An item's attribute is its number modulo 4."""
    item, nothing = np.arange(ITEMS), np.empty(0, int)
    items = Descriptions.of(ITEMS, item, item % 4 + 1, np.ones(ITEMS))
    return World(np.arange(USERS) + 1, item + 1, items, Descriptions.of(1, nothing, nothing, nothing))


def counting():
    """Each user counts upwards from somewhere. Returns their events, and the last of each apart."""
    user, step = np.divmod(np.arange(USERS * LENGTH), LENGTH)
    events = events_of(user, (np.random.default_rng(0).integers(ITEMS, size=USERS)[user] + step) % ITEMS)
    return events[step < LENGTH - 1], events[step == LENGTH - 1]


def trainer_for(events, shape=SHAPE, exclude_seen=False, device=CPU, **settings):
    trainer = Trainer(shape, Recipe(Embeddings(negative_count=32, **settings), exclude_seen, device, 0))
    trainer.learn_from(events, world())
    return trainer


def test_the_interaction_matrix():
    events = events_of([0, 0, 0, 0, 1], [5, 5, 5, 6, 6], weight=[1, 1, 4, 2, 1])
    matrix = InteractionMatrix.of(events, 3, 7, min_interactions=2)
    damped = 2 * (1 + np.log(3))
    assert matrix.summed.toarray()[:, 5:].tolist() == [[6, 2], [0, 1], [0, 0]]
    np.testing.assert_allclose(matrix.strength.toarray()[:, 5:], [[damped, 2], [0, 1], [0, 0]])
    np.testing.assert_allclose(matrix.damped(events).weight, [damped / 6, damped / 6, 4 * damped / 6, 2, 1], rtol=1e-6)
    assert matrix.kept_users.tolist() == [True, False, False]


def test_info_nce_is_cross_entropy_with_logq_and_without_true_positives():
    queries, positives, negatives = torch.randn(1, 1, 4), torch.randn(1, 1, 4), torch.randn(3, 4)
    log_q = torch.tensor([0.5, -1.0, 2.0])
    loss = info_nce(queries, positives, negatives, log_q, torch.tensor([[[False, True, False]]]))
    logits = torch.cat([positives[0], negatives[[0, 2]]]) @ queries[0, 0] - torch.tensor([0, 0.5, 2.0])
    torch.testing.assert_close(loss[0, 0], -logits.log_softmax(0)[0])


@pytest.mark.parametrize(
    ("kind", "chances"), [("uniform", [1, 0, 1, 1]), ("popular", [1, 0, 2, 3]), ("in_batch", [1, 0, 4, 9])]
)
def test_negatives_are_drawn_as_often_as_their_correction_says(kind, chances):
    frequency = np.array([1, 0, 4, 9])
    batch = torch.tensor([*np.repeat(np.arange(4), frequency), 1])
    drawn, log_q = Negatives(kind, 8_400, frequency, CPU).draw(batch, batch != 1)
    counts = np.bincount(drawn, minlength=4)
    np.testing.assert_allclose(counts, 8_400 * np.divide(chances, sum(chances)), atol=2)
    np.testing.assert_allclose(log_q.exp(), counts[drawn], atol=2)


def test_an_epoch_holds_every_event_once_and_no_window_spans_two_rows():
    user = np.repeat(np.arange(30), np.arange(30) + 1)
    data = DeviceData(events_of(user, user), world(), 8, CPU)
    batches = [windows for windows, _ in data.epoch(40, np.random.default_rng(0))]
    assert sorted(torch.cat([each.event[each.is_real] for each in batches]).tolist()) == list(range(len(user)))
    assert all((data.row[each.event] == data.row[each.event[:, :1]]).all() for each in batches)


@pytest.mark.parametrize("window", [0, 8])
@pytest.mark.parametrize("kind", ["popular", "in_batch"])
def test_a_step_never_reads_from_the_device(window, kind):
    """Tensors on the meta device have no values, so anything that would make the host wait for a GPU fails here."""
    meta, (events, _) = torch.device("meta"), counting()
    data, towers = DeviceData(events, world(), window, meta), Towers(replace(SHAPE, window=window)).to(meta)
    windows, _ = next(data.epoch(64, np.random.default_rng(0)))
    batch_loss(towers, data, windows, Negatives(kind, 16, np.ones(ITEMS), meta), exclude_seen=True).backward()
    assert towers.item_ids.vectors.grad.shape == (ITEMS + 1, 16)


def test_the_sequence_encoder_is_causal():
    towers, items = Towers(SHAPE).eval(), torch.randn(1, 8, 16)
    changed = torch.cat([items[:, :5], torch.randn(1, 3, 16)], dim=1)
    first, second = (towers.users(torch.tensor([1]), each, torch.zeros(1, 8, dtype=bool)) for each in (items, changed))
    torch.testing.assert_close(first[:, :5], second[:, :5])
    assert not torch.allclose(first[:, 5], second[:, 5])


@pytest.mark.parametrize(("normalise", "negatives"), [(False, "popular"), (True, "uniform"), (False, "in_batch")])
def test_the_towers_learn_what_comes_next(normalise, negatives):
    events, last = counting()
    trainer = trainer_for(events, replace(SHAPE, normalise=normalise), negatives=negatives)
    assert trainer.figure(last, top=1) < 0.2
    trainer.cool(20)
    assert trainer.figure(last, top=1) > 0.9
    assert np.allclose(np.linalg.norm(item_vectors(trainer.towers, world()), axis=1), 1) == normalise


def test_early_stopping_goes_back_to_the_best_epoch(monkeypatch):
    events, last = counting()
    trainer, figures, states = trainer_for(events), iter([0.1, 0.3, *[0.2] * 20]), []
    monkeypatch.setattr(trainer, "figure", lambda _: states.append(trainer.towers.anyone.clone()) or next(figures))
    assert trainer.hold_steady(40, last) == 2
    assert len(states) == 7 and torch.equal(trainer.towers.anyone, states[1])


def test_an_item_with_no_history_takes_after_its_attributes():
    random, user = np.random.default_rng(0), np.repeat(np.arange(USERS), 10)
    events = events_of(user, 4 * random.integers(9, size=len(user)) + user % 4, row=np.arange(len(user)))
    trainer = trainer_for(events, replace(SHAPE, window=0))
    trainer.cool(15)
    items = item_vectors(trainer.towers, world())
    users = user_vectors(trainer.towers, world(), events, items, np.arange(USERS))
    assert ((users @ items[36:].T).argmax(axis=1) == np.arange(USERS) % 4).all()


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_saved_towers_open_on_the_cpu(tmp_path, device):
    events, _ = counting()
    trainer = trainer_for(events, device=torch.device(device))
    trainer.cool(1)
    save_towers(trainer.towers, tmp_path / "towers")

    def queries(towers, asking):
        states = user_vectors(towers, world(), events, item_vectors(towers, world()), np.array([3, -1]))
        return query_vectors(asking, states, world().requests[np.zeros(2, int)])

    opened = queries(open_towers(tmp_path / "towers"), open_towers(tmp_path / "towers", for_queries=True))
    np.testing.assert_allclose(opened, queries(trainer.towers, trainer.towers), atol=1e-4)


def test_training_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    trainer_for(counting()[0]).cool(1)
    assert torch.equal(torch.get_rng_state(), before)


def test_an_index_finds_at_least_95_percent_for_queries_it_was_not_tuned_on(tmp_path):
    random = np.random.default_rng(0)
    centres = random.normal(size=(60, 16))
    items, queries = (
        np.float32(centres[random.integers(60, size=n)] + 0.4 * random.normal(size=(n, 16))) for n in (20_000, 600)
    )
    exact = Neighbours(items)
    exact.indexed(queries[:300]).save_index(tmp_path / "index")
    indexed = exact.with_index(tmp_path / "index")
    assert np.array_equal(np.sort(exact.search(queries[:1], 5)[0]), np.sort(np.argsort(-items @ queries[0])[:5]))
    assert indexed.index.nprobe < indexed.index.nlist / 3
    assert recall(indexed.search(queries[300:], 100), exact.search(queries[300:], 100)) >= 0.95


def test_training_code_needs_no_store():
    script = (
        "import sys, recsys.embeddings.training, recsys.embeddings.neighbours, recsys.learning.linear\n"
        "print(sorted({'feast', 'duckdb', 'xgboost'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
