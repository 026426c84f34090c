import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.rank import retrieval, scorer
from tests.markets import QUICK, config_for, day, random_market


@pytest.fixture(scope="module")
def new(trained):
    return pd.read_csv(trained.parent / "new_jobs.csv")


def test_lists_are_ranked_from_one_in_the_order_of_the_requests(recommender, new):
    scored = recommender.score(new[::-1], top=3)
    assert list(scored) == ["job_id", "freelancer_id", "rank", "score"]
    assert scored.job_id.tolist() == np.repeat(new.job_id[::-1], 3).tolist()
    assert scored["rank"].tolist() == [1, 2, 3] * len(new)
    assert (scored.groupby("job_id").score.diff().dropna() <= 0).all()


def test_a_request_scores_the_same_alone_in_any_batch_and_after_a_reload(trained, recommender, new, monkeypatch):
    mixed = new.assign(posted_at=new.posted_at.where(new.index % 3 > 0, "2025-06-01"))
    together = recommender.score(mixed)
    monkeypatch.setattr(scorer, "_PAIRS_AT_ONCE", 500)
    shuffled = recsys.load(trained).score(mixed.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.sort_values(["job_id", "rank"], ignore_index=True), together)
    for row in (0, 1):
        alone = recommender.recommend(mixed.iloc[row].drop("job_id").to_dict())
        pd.testing.assert_frame_equal(alone, together.iloc[10 * row : 10 * row + 10, 1:].reset_index(drop=True))


@pytest.mark.parametrize(
    "request_", [{"type_of_work": "juggling", "client_id": "new", "skills": ["x"]}, {"budget": None}, {}]
)
def test_the_unseen_and_the_missing_get_finite_scores(recommender, request_):
    scores = recommender.recommend(request_).score
    assert len(scores) == 10 and np.isfinite(scores).all()


def test_a_misspelt_context_is_an_error_and_an_absent_one_a_warning(recommender, new, caplog):
    with pytest.raises(recsys.InputError, match='Did you mean "type_of_wrk"'):
        recommender.score(new.rename(columns={"type_of_work": "type_of_wrk"}))
    recommender.score(new.drop(columns="type_of_work"))
    assert "no column for type_of_work" in caplog.text


def test_no_requests_give_an_empty_table(recommender, new):
    assert recommender.score(new[:0]).shape == (0, 4)
    assert recommender.recommend({}, candidates=[]).shape == (0, 3)


def test_top_may_exceed_the_candidates_and_the_catalogue(recommender):
    assert len(recommender.recommend({}, top=100)) == 100
    assert recommender.recommend({}, top=5_000).freelancer_id.nunique() == 200


def test_exclude(recommender):
    best = recommender.recommend({}).freelancer_id.tolist()
    assert (
        recommender.recommend({}, top=8, exclude=[int(best[0]), best[1], "nobody"]).freelancer_id.tolist() == best[2:]
    )


def test_applicants_are_ranked_by_their_bids_too(recommender, new):
    def score_of_7(bid):
        others = [{"id": number, "bid": 400} for number in range(5)]
        ranked = recommender.recommend({"budget": 400}, candidates=[*others, {"id": 7, "bid": bid}, "stranger"])
        assert sorted(ranked.freelancer_id) == [*"012347", "stranger"]
        return ranked.set_index("freelancer_id").score["7"]

    assert score_of_7(280) > score_of_7(560)


def test_supplied_candidates_come_back_as_they_went_in(recommender, new):
    first, second = new.job_id[:2]
    given = pd.DataFrame({"job_id": [second, first, first, first, -1], "freelancer_id": [3, 4, 5, 4, 6]})
    scored = recommender.score(new, candidates=given)
    assert sorted(zip(scored.job_id, scored.freelancer_id, strict=True)) == [(first, 4), (first, 5), (second, 3)]


def test_the_same_data_in_any_order_gives_the_same_result(tmp_path):
    config = random_market(0, tmp_path / "a", jobs=300, people=20, days=60)
    shuffled = random_market(0, tmp_path / "b", jobs=300, people=20, days=60)
    for name in ("requests", "interactions", "items"):
        shuffled[name]["source"] = shuffled[name]["source"].sample(frac=1, random_state=1)
    assert recsys.run(config).splits == recsys.run(shuffled).splits != {}
    new = config["requests"]["source"].head(30)
    pd.testing.assert_frame_equal(recsys.load(config).score(new), recsys.load(shuffled).score(new), check_exact=True)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Five people. Only a and b are in France; e was until day 20, and b has no history."""
    jobs = pd.DataFrame({"job": range(8), "posted": day(range(8)), "country": "FR", "work": "Photo"})
    rows = pd.DataFrame({"job": range(8), "person": list("cccddeea"), "applied": day(range(8))})
    people = pd.DataFrame(
        {"person": list("abcdee"), "country": ["FR", "fr ", "NA", None, "FR", "NA"], "since": day([-1] * 5 + [20])}
    )
    config = config_for(
        jobs,
        rows,
        tmp_path_factory.mktemp("local"),
        context={"work": "category"},
        feedback={},
        items={"source": people, "id": "person", "time": "since"},
        eligible="request.work <> 'photo' OR item.country = request.country",
    )
    assert "no ranker was trained" in recsys.run(config).notes[-1]
    return recsys.load(config)


@pytest.mark.parametrize("top", [1, 2, 10])
def test_hard_criteria(local, top):
    assert local.recommend({"work": "PHOTO", "country": "FR"}, top).person.tolist() == ["a", "b"][:top]


def test_criteria_read_the_profile_as_of_the_request(local):
    request = {"work": "photo", "country": "FR"}
    assert set(local.recommend(request | {"posted": day(20)}).person) == set("abe")
    assert set(local.recommend(request | {"posted": day(21)}).person) == set("ab")


def test_criteria_filter_supplied_candidates_and_null_bars(local):
    given = ["c", "d", "a", "stranger"]
    assert local.recommend({"work": "photo", "country": "FR"}, candidates=given).person.tolist() == ["a"]
    assert len(local.recommend({"work": "other", "country": "FR"}, candidates=given)) == 4
    assert local.recommend({"work": "photo", "country": None}).empty


def test_criteria_apply_before_any_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(retrieval, "LEADERS", 10)
    person = np.repeat(np.arange(60), np.arange(60) + 1)  # the higher the id, the busier
    jobs = pd.DataFrame({"job": range(len(person)), "posted": day(0)})
    config = config_for(jobs, jobs.assign(person=person, applied=day(0)), tmp_path, feedback={})
    config |= {"eligible": "CAST(item.person AS INTEGER) < 30", "ranker": {"candidates": 10}}
    recsys.run(config)
    assert recsys.load(config).recommend({}).person.tolist() == list(range(29, 19, -1))


def event_log(workdir, seed=0):
    """Each user keeps to one of four shelves of fifteen items."""
    random = np.random.default_rng(seed)
    user = random.integers(150, size=1_500)
    item = user % 4 * 15 + random.integers(15, size=len(user))
    events = pd.DataFrame({"user": user, "item": item, "step": random.integers(100, size=len(user)), "shelf": user % 4})
    spec = {"source": events, "user": "user", "item": "item", "time": "step", "context": {"shelf": "category"}}
    return {"task": "rank", "time_kind": "step", "interactions": spec, "workdir": str(workdir), **QUICK}


def test_an_event_log_leaves_out_what_the_user_has_had(tmp_path):
    config = event_log(tmp_path) | {"exclude_seen": True}
    recsys.run(config)
    events = config["interactions"]["source"]
    scored = recsys.load(config).score(events[["user", "shelf"]].drop_duplicates(), top=2)
    assert list(scored) == ["user", "item", "rank", "score"]
    assert scored.merge(events, on=["user", "item"]).empty
    assert (scored.item // 15 == scored.user % 4).mean() > 0.95


def test_an_event_log_in_any_order_gives_the_same_result(tmp_path):
    config, shuffled = event_log(tmp_path / "a"), event_log(tmp_path / "b")
    shuffled["interactions"]["source"] = shuffled["interactions"]["source"].sample(frac=1, random_state=0)
    assert recsys.run(config).splits == recsys.run(shuffled).splits != {}


def test_awkward_names_and_values_stay_text(tmp_path):
    names, values = ["order", 'a"b', "Prix (€)", "value", "item"], ["'; drop", "<script>", "=1+1", "a=b"]
    jobs = pd.DataFrame({"job": range(4), "posted": day(0)} | dict.fromkeys(names, values))
    rows = pd.DataFrame({"job": range(4), "rank": values, "applied": day(0), "select": True})
    config = config_for(
        jobs,
        rows,
        tmp_path / "it's [a] *",
        context=dict.fromkeys(names, "category"),
        feedback={"select": {"known_at": "applied"}},
    )
    config["interactions"]["item"] = "rank"
    config["eligible"] = """request."a""b" <> '<script>'"""
    recsys.run(config)
    scored = recsys.load(config).score(jobs.drop(columns="posted"), top=1)
    assert list(scored) == ["job", "rank", "rank_2", "score"]
    assert scored["rank"].tolist() == ["'; drop", "=1+1", "a=b"]
    assert not any(each.differences for each in recsys.verify(config))


@pytest.mark.parametrize("days", [[0], [0, 3], [0] * 75 + [1] * 75])
def test_tiny_and_flat_histories_run(tmp_path, days):
    jobs = pd.DataFrame({"job": range(len(days)), "posted": day(days)})
    rows = jobs.assign(person=jobs.job % 7, applied=jobs.posted, hired=True, hired_at=jobs.posted + pd.Timedelta("5D"))
    config = config_for(jobs, rows, tmp_path)
    recsys.run(config)
    assert len(recsys.load(config).recommend({})) == min(len(days), 7)


def test_criteria_that_bar_everything_are_pointed_out(tmp_path, caplog):
    config = random_market(0, tmp_path) | {"eligible": "item.person = 'nobody'"}
    assert any("100% of recent winners" in note for note in recsys.run(config).notes)
    assert recsys.load(config).score(config["requests"]["source"]).empty
    assert "25 requests got no item" in caplog.text


def test_loose_arguments(recommender):
    assert recommender.recommend({}, candidates="10", exclude=None).freelancer_id.tolist() == ["10"]
    assert recommender.recommend({}, candidates=["10"], exclude=np.int64(10)).empty
    with pytest.raises(recsys.InputError, match='Did you mean "bids"'):
        recommender.recommend({}, candidates=[{"id": 1, "bids": 5}])
