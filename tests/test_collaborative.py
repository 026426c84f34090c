"""The towers in the store and in the ranker."""

import numpy as np
import pandas as pd
import pytest
from feast import FeatureStore
from threadpoolctl import threadpool_limits

import recsys
from recsys.collaborative import fitting
from recsys.embeddings import neighbours
from recsys.evaluation.report import RankReport
from recsys.processes import on_processes
from recsys.rank.lists import ListMaker
from recsys.rank.matcher import Matcher, Scores
from recsys.spreading import cores
from tests.markets import config_for, day, random_market


def sequences(workdir, users=300, **settings):
    """Each user counts upwards through 60 items. Positions mean nothing between users."""
    user, step = np.divmod(np.arange(10 * users), 10)
    events = pd.DataFrame({"user": user, "item": (7 * user + step) % 60, "position": step + 100 * (user % 3)})
    spec = {"source": events, "user": "user", "item": "item", "time": "position"}
    return {
        "task": "rank",
        "time_kind": "position",
        "interactions": spec,
        "exclude_seen": True,
        "ranker": False,
        "embeddings": {"dimensions": 16, "max_epochs": 12, "negative_count": 32},
        "workdir": str(workdir),
        **settings,
    }


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    config = sequences(tmp_path_factory.mktemp("alone"))
    return config, recsys.run(config)


def test_the_towers_alone_recommend_what_comes_next(alone):
    config, report = alone
    assert report.splits["later"].lists == 300 and report.splits["later"].methods["ranker"].mrr.value > 0.9
    scored = recsys.load(config).score(pd.DataFrame({"user": range(300), "position": 1}), top=1)
    assert (scored.item == (7 * scored.user + 10) % 60).mean() > 0.9
    assert not any(each.differences for each in recsys.verify(config))


def test_the_towers_alone_honour_criteria_and_serve_strangers(alone):
    model = recsys.load(alone[0])
    everything = model.recommend({"user": 0}, top=100).item.tolist()
    assert sorted(everything) == list(range(10, 60))
    assert model.recommend({"user": 0}, top=2, exclude=everything[:3]).item.tolist() == everything[3:5]
    assert model.recommend({"user": 0}, candidates=["new", 3, 10]).item.tolist() == ["10", "new"]
    assert np.isfinite(model.recommend({"user": "stranger"}).score).sum() == 10


def test_vectors_are_feast_features_whose_product_is_the_score(alone):
    config, _ = alone
    store = FeatureStore(repo_path=f"{config['workdir']}/feature_repo")
    best = recsys.load(config).recommend({"user": 5}, top=1)
    keys = {"user": "5", "item": str(best.item[0])}
    online = [
        store.get_online_features(store.get_feature_service(f"{kind}_embedding"), [{kind: key}]).to_dict()["embedding"][
            0
        ]
        for kind, key in keys.items()
    ]
    assert np.dot(*online) == pytest.approx(best.score[0], rel=1e-5)
    entities = pd.DataFrame([keys | {"event_timestamp": day(0)}])
    offline = store.get_historical_features(entities, store.get_feature_service("item_embedding")).to_df()
    np.testing.assert_array_equal(offline.embedding[0], np.float32(online[1]))


def test_materialize_follows_a_users_latest_items_without_training(tmp_path):
    config = sequences(tmp_path)
    recsys.run(config)
    later = pd.DataFrame({"user": [0, 0, 0, 999, 999], "item": [30, 31, 32, 40, 41], "position": [20, 21, 22, 1, 2]})
    config["interactions"]["source"] = pd.concat([config["interactions"]["source"], later])
    recsys.materialize(config)
    assert recsys.load(config).score(pd.DataFrame({"user": [0, 999]}), top=1).item.tolist() == [33, 42]


def test_an_index_honours_criteria_that_bar_the_nearest(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    random, user = np.random.default_rng(0), np.repeat(np.arange(400), 20)
    item = user % 10 * 300 + random.integers(300, size=len(user))
    items = pd.DataFrame({"item": range(3_000)}).assign(shelf=lambda frame: frame.item // 300)
    config = sequences(tmp_path, items={"source": items, "id": "item", "attributes": {"shelf": "category"}})
    config["interactions"]["source"] = pd.DataFrame({"user": user, "item": item, "position": range(len(user))})
    recsys.run(config | {"eligible": "item.shelf = 3"})
    assert list(tmp_path.glob("releases/r1/vectors/*.faiss"))
    scored = recsys.load(config).score(pd.DataFrame({"user": range(10)}))
    assert len(scored) == 100 and (scored.item // 300 == 3).all()


def test_on_random_interactions_the_embeddings_add_no_lift(tmp_path, monkeypatch):
    """Towers that had seen a training row would recognise its winner, and the ranker would come to rely on that."""
    random, size, made = np.random.default_rng(0), 3_000, []
    jobs = pd.DataFrame({"job": range(size), "posted": day(range(size)), "client": random.integers(300, size=size)})
    rows = jobs.assign(person=random.integers(50, size=size), applied=jobs.posted, hired=True, hired_at=jobs.posted)
    config = config_for(jobs, rows, tmp_path, user="client", embeddings={"dropout": 0, "min_interactions": 1})
    monkeypatch.setattr(fitting, "COOLING", 30)  # so that the towers learn their rows by heart
    make = ListMaker.training_lists

    def watched(*given):
        lists = make(*given)
        graded = [each.graded(2**62) for each, _ in lists]
        made.extend(np.asarray(part.values)[part.grades > 0, -1] for part in graded)
        return lists

    monkeypatch.setattr(ListMaker, "training_lists", watched)
    later = recsys.run(config).splits["later"]

    chance = np.mean(1 / np.log2(np.arange(10) + 2)) * 10 / 50
    for name in ("blend", "collaborative only"):
        assert abs(later.methods[name].ndcg.value - chance) < 1.5 * later.methods[name].ndcg.margin
    winners_ranks = np.concatenate(made)
    assert np.nanmean(winners_ranks) == pytest.approx(25.5, abs=1.5)


def test_the_report_compares_the_blend_with_its_parts(trained):
    report = (trained.parent / ".recsys/releases/r1/report.json").read_text()
    splits = RankReport.model_validate_json(report).splits
    for name in ("later", "later_new_users", "later_new_items"):
        assert {"blend", "context only", "collaborative only"} < set(splits[name].methods)
        assert splits[name].methods["ranker"] == splits[name].methods[splits[name].published]
    assert splits["later_new_users"].lists + splits["later_new_items"].lists < splits["later"].lists


@pytest.mark.parametrize("spoilt", ["blend", "context only", "collaborative only"])
def test_what_loses_on_validation_is_not_published(tmp_path, monkeypatch, spoilt):
    scores = Matcher.scores

    def spoiling(*given):
        return Scores(scores(*given).values * (-1 if given[-1].method == spoilt else 1))

    monkeypatch.setattr(Matcher, "scores", spoiling)
    config = random_market(0, tmp_path, jobs=400, people=30, days=80)
    rows = config["interactions"]["source"]
    rows["person"] = rows.person // 3 + 10 * rows.job.map(config["requests"]["source"].work).map(
        {"a": 0, "b": 1}
    ).fillna(2)
    published = recsys.run(config).splits["later"].published
    assert published in {"blend", "context only", "collaborative only"} - {spoilt}
    assert f'"method":"{published}"' in (tmp_path / "releases/r1/models/settings.json").read_text()


def test_a_request_from_before_every_fit_is_scored_without_the_towers(tmp_path):
    config = random_market(0, tmp_path, jobs=300, people=20, days=60) | {"ranker": False}
    recsys.run(config)
    early = config["requests"]["source"].head(5).assign(posted=day(20))
    scores = recsys.load(config).score(early)
    recsys.run(config | {"seed": 1})
    pd.testing.assert_frame_equal(recsys.load(config).score(early), scores)
    assert len(scores) == 50 and not recsys.load(config).score(early.assign(posted=day(99))).equals(scores)


def test_a_pretrained_encoder_understands_words_that_the_history_never_had(tmp_path):
    pytest.importorskip("sentence_transformers")
    titles = [
        "wedding photographer wanted",
        "photos of our products",
        "fix a leaking pipe",
        "blocked drain in the kitchen",
    ]
    jobs = pd.DataFrame({"job": range(400), "posted": day(range(400)), "title": titles * 100})
    rows = jobs.assign(person=["camera", "camera", "wrench", "wrench"] * 100, applied=jobs.posted)
    config = config_for(jobs, rows, tmp_path, context={"title": "text"}, feedback={}, ranker=False)
    config["embeddings"] = {"text_encoder": "sentence-transformers/all-MiniLM-L6-v2"}
    try:
        recsys.run(config)
    except recsys.InputError as error:
        if "cannot load" not in str(error):
            raise
        pytest.skip("the model cannot be downloaded here")
    new = pd.DataFrame({"job": [1, 2], "title": ["portrait photography", "plumber for toilet"]})
    assert recsys.load(config).score(new, top=1).person.tolist() == ["camera", "wrench"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ranker": True}, "needs an event log, and ranker: false"),
        ({"embeddings": False}, "nothing to rank by"),
        ({"embeddings": {"weights": {"bought": 2}}}, '"bought" is not a feedback'),
    ],
)
def test_mistakes(tmp_path, change, message):
    with pytest.raises(recsys.InputError, match=message):
        recsys.run(sequences(tmp_path) | change)


def test_an_item_with_no_vector_is_still_served_but_last(tmp_path):
    config = sequences(tmp_path)
    recsys.run(config)
    newcomer = pd.DataFrame({"user": [1, 2], "item": 99, "position": 500})
    config["interactions"]["source"] = pd.concat([config["interactions"]["source"], newcomer])
    recsys.materialize(config)
    assert recsys.load(config).recommend({"user": 0}, top=100).item.tolist()[50:] == [99]
    with pytest.raises(recsys.InputError, match="changed in exclude_seen"):
        recsys.materialize(config | {"exclude_seen": False})


def test_in_a_long_history_fits_carry_on_within_the_budget_and_see_no_future(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_BUDGET_FOR_RANKER", 1_000)
    monkeypatch.setattr(fitting, "_SHORT_HISTORY", 500)
    finish, fits = fitting.Fitter._finish, []

    def watched(fitter, reading, epochs):
        fits.append((fitter._trainer, len(reading) * epochs, reading.time.max() < reading.as_of))
        finish(fitter, reading, epochs)

    monkeypatch.setattr(fitting.Fitter, "_finish", watched)
    recsys.run(random_market(0, tmp_path, jobs=600, people=60, days=200) | {"embeddings": {"dimensions": 16}})
    trainers, seen, is_past = zip(*fits, strict=True)
    assert len(fits) > 2 and len(set(trainers)) == 1 and max(seen) < 1_100 and all(is_past)


def test_fits_side_by_side_are_those_of_one_thread_in_turn(tmp_path, monkeypatch):
    def towers(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        recsys.run(random_market(0, tmp_path / str(threads), jobs=400, people=30, days=100))
        return {path.name: path.read_bytes() for path in tmp_path.glob(f"{threads}/releases/r1/models/towers/*")}

    spread_over = []
    monkeypatch.setattr(fitting, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(fitting, "on_processes", lambda tasks: spread_over.append(cores()) or on_processes(tasks))
    with threadpool_limits(1):
        in_turn, side_by_side = towers(1), towers(2)
    assert spread_over == [2] and len(in_turn) > 3
    assert [name for name in in_turn | side_by_side if in_turn.get(name) != side_by_side.get(name)] == []


def test_a_long_history_carries_on_even_where_its_events_would_suit_processes(tmp_path, monkeypatch):
    """As when the held-out users are taken out of one that is only just long."""
    spread_over = []
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("recsys.rank.towers.is_long", lambda *_: True)
    monkeypatch.setattr(fitting, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(fitting, "on_processes", lambda tasks: spread_over.append(cores()) or on_processes(tasks))
    recsys.run(random_market(0, tmp_path, jobs=300, people=30, days=100))
    assert spread_over == [] and len(list(tmp_path.glob("releases/r1/models/towers/*.safetensors"))) > 1
