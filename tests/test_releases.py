"""Moving between releases, on both online stores."""

import json
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import yaml
from feast import FeatureStore
from feast.infra.online_stores.redis import RedisOnlineStore
from filelock import FileLock

import recsys
from recsys.evaluation.metrics import Estimate
from recsys.evaluation.report import Headline
from recsys.rank import building
from recsys.store import bulk
from recsys.store.address import Address
from recsys.store.state import State
from tests.markets import command
from tests.servers import PASSWORD

JOB = {"type_of_work": "photography"}
only_sqlite, only_redis = (pytest.mark.parametrize("shop", [each], indirect=True) for each in ("sqlite", "redis"))


def rewrite(config, change):
    path = config.parent / "applications.csv"
    change(pd.read_csv(path)).to_csv(path, index=False)


def set_store(config, **options):
    settings = yaml.safe_load(config.read_text())
    config.write_text(yaml.safe_dump(settings | {"store": settings.get("store", {}) | options}, sort_keys=False))


def statuses(config):
    return {each.release: each.status for each in recsys.releases(config)}


def stock_rating(config, item):
    store = FeatureStore(repo_path=str(config.parent / ".recsys/feature_repo"))
    return store.get_online_features(store.get_feature_service("overall"), [{"freelancer_id": item}]).to_dict()[
        "rating_mean"
    ][0]


def test_promote_and_rollback_move_models_and_features_together(shop, capsys, monkeypatch):
    monkeypatch.setenv("REDIS_PASSWORD", PASSWORD)
    first = recsys.load(shop).recommend(JOB)
    item = first.freelancer_id[0]
    rating = stock_rating(shop, item)
    rewrite(shop, lambda rows: rows.assign(rating=rows.rating * 0 + 1))
    status, out, _ = command(capsys, "run", shop, "--no-publish")
    assert status == 0 and "Release r2 is built" in out and f"recsys promote {shop} r2" in out
    assert statuses(shop) == {"r1": "live", "r2": "retained"} and stock_rating(shop, item) == rating > 1

    assert json.loads(command(capsys, "promote", shop, "r2", "--json")[1]) == {"live": "r2"}
    assert stock_rating(shop, item) == recsys.load(shop).lookup(item)["overall"]["rating_mean"] == 1
    assert not any(each.differences for each in recsys.verify(shop))
    with FileLock(shop.parent / ".recsys/lock"):  # as while a run is going
        assert command(capsys, "rollback", shop)[:2] == (0, "Release r1 is live.\n")
    pd.testing.assert_frame_equal(recsys.load(shop).recommend(JOB), first)
    assert stock_rating(shop, item) == rating

    assert "No retained release was live before r1" in command(capsys, "rollback", shop)[2]
    assert 'There is no release "r9"' in command(capsys, "promote", shop, "r9")[2]
    assert "NDCG@10" in command(capsys, "releases", shop)[1]
    assert [each["status"] for each in json.loads(command(capsys, "releases", shop, "--json")[1])] == [
        "live",
        "retained",
    ]


@only_sqlite
def test_a_first_release_can_be_left_unpublished(shop):
    shutil.rmtree(shop.parent / ".recsys")
    assert not recsys.run(shop, publish=False).is_live
    with pytest.raises(recsys.InputError, match="recsys promote CONFIG r1"):
        recsys.load(shop)
    assert recsys.promote(shop, "r1") == recsys.load(shop).release


@only_sqlite
def test_a_release_whose_rows_fell_is_held_back(shop, capsys):
    rewrite(shop, lambda rows: rows[::2])
    status, out, _ = command(capsys, "materialize", shop)
    assert status == 3 and "r2 is held back" in out and "interactions fell from" in out
    assert statuses(shop) == {"r1": "live", "r2": "held back"}
    set_store(shop, hold_back=0.6)
    assert recsys.materialize(shop).is_live


def test_a_release_whose_figures_fell_is_held_back(priced, tmp_path):
    config = shutil.copytree(priced.parent, tmp_path / "salaries", symlinks=True) / priced.name
    rows = pd.read_csv(config.parent / "positions.csv")
    rows.assign(salary=rows.salary.sample(frac=1, random_state=0).to_numpy()).to_csv(
        config.parent / "positions.csv", index=False
    )
    config.write_text(config.read_text().replace("tenure: {", "embeddings: false\n# {") + "layers: {folds: 2}\n")
    assert "against r1, log error went from" in recsys.run(config).held_back
    assert recsys.load(config).release == "r1"


@pytest.mark.parametrize(
    ("now", "margin", "has_fallen"), [(0.1, 0.01, True), (0.1, 0.1, False), (0.18, 0.001, False), (0.4, 0.01, False)]
)
def test_only_a_sharp_and_sure_fall_counts(now, margin, has_fallen):
    then, now = (
        Headline(name="NDCG", figure=Estimate(value=each, margin=margin), is_error=False) for each in (0.2, now)
    )
    assert now.has_fallen_from(then, 0.3) == has_fallen


@only_sqlite
def test_a_rollback_during_materialize_is_not_undone(shop, monkeypatch):
    recsys.materialize(shop)
    refresh = building.refresh
    monkeypatch.setattr(building, "refresh", lambda *arguments: (recsys.rollback(shop), refresh(*arguments))[1])
    assert "was changed while" in recsys.materialize(shop).held_back and recsys.load(shop).release == "r1"


def test_retention_spares_the_live_release_and_the_one_before():
    state = State(retained=["r1", "r2", "r3", "r4", "r5"], live="r2", earlier=["r3", "r1"])
    assert state.pruned(2, state).retained == ["r1", "r2", "r5"]
    assert state.pruned(4, state).retained == ["r1", "r2", "r4", "r5"] and state.pruned(4, state).earlier == ["r1"]


@only_redis
def test_retention_frees_redis_and_spares_other_workdirs(shop, redis_server, tmp_path):
    def fields():
        return sum(redis_server.client.hlen(key) for key in redis_server.client.scan_iter(_type="hash", count=5_000))

    one, other = fields(), shutil.copytree(shop.parent, tmp_path / "other", ignore=lambda *_: [".recsys"]) / shop.name
    recsys.run(other)
    set_store(shop, keep=2)
    for _ in range(3):
        recsys.materialize(shop)
    assert fields() == 3 * one and list(statuses(shop)) == ["r3", "r4"]
    assert not any(each.differences for config in (shop, other) for each in recsys.verify(config))


@only_redis
def test_a_copied_workdir_cannot_overwrite_the_originals_release(shop, tmp_path):
    copy = shutil.copytree(shop.parent, tmp_path / "copy", symlinks=True) / shop.name
    recsys.materialize(shop)
    rewrite(copy, lambda rows: rows.assign(rating=1))
    with pytest.raises(recsys.InputError, match="copy of this workdir"):
        recsys.materialize(copy)
    assert not any(each.differences for each in recsys.verify(shop))


@only_redis
def test_the_password_is_written_nowhere(shop, redis_server, capsys, monkeypatch):
    assert [
        path for path in shop.parent.glob(".recsys/**/*.*") if path.is_file() and b"s3cret" in path.read_bytes()
    ] == []
    set_store(shop, online="${STORE_URL}")
    assert "needs the environment variable STORE_URL" in command(capsys, "materialize", shop)[2]
    monkeypatch.setenv("STORE_URL", redis_server.url)
    assert len(recsys.load(shop).recommend(JOB)) == 10
    redis_server.stop()
    status, _, err = command(capsys, "run", shop)
    assert status == 1 and "The online store failed" in err and "s3cret" not in err


@only_redis
def test_the_bulk_engine_writes_to_redis_what_feasts_own_does(shop, redis_server, monkeypatch):
    def stored():
        return {key: redis_server.client.hgetall(key) for key in redis_server.client.scan_iter(_type="hash")}

    monkeypatch.setenv("REDIS_PASSWORD", PASSWORD)
    ours, repo = stored(), shop.parent / ".recsys/feature_repo"
    redis_server.client.flushall()
    settings = repo / "feature_store.yaml"
    settings.write_text(settings.read_text().replace("recsys.store.bulk.BulkEngine", "local"))
    views = ["r1_overall", "r1_by_type_of_work", "r1_by_client_id", "r1_postings"]
    FeatureStore(repo_path=str(repo)).materialize(pd.Timestamp("2000", tz="UTC"), pd.Timestamp("2200", tz="UTC"), views)
    assert stored() == ours != {}


def test_a_store_that_was_emptied_is_noticed_and_promote_fills_it(shop, request):
    expected, model = recsys.load(shop).recommend(JOB), recsys.load(shop)
    model.recommend({})
    if "redis:" in shop.read_text():
        request.getfixturevalue("redis_server").client.flushall()
    else:
        with closing(sqlite3.connect(shop.parent / ".recsys/feature_repo/online.db")) as online, online:
            online.execute("DELETE FROM recsys_r1_postings")
    with pytest.raises(recsys.StoreError, match="recsys promote CONFIG r1"):
        model.recommend(JOB)
    recsys.promote(shop, "r1")
    pd.testing.assert_frame_equal(model.recommend(JOB), expected)


def test_a_release_with_vectors_moves_to_redis_and_back(copied, recommender, redis_server):
    set_store(copied, online=redis_server.url)
    recsys.materialize(copied)
    new = copied.parent / "new_jobs.csv"
    pd.testing.assert_frame_equal(recsys.load(copied).score(new), recommender.score(new))
    assert not any(each.differences for each in recsys.verify(copied))
    redis_server.stop()
    recsys.rollback(copied)
    pd.testing.assert_frame_equal(recsys.load(copied).score(new), recommender.score(new))


def test_prices_are_the_same_from_redis(priced, pricer, redis_server, tmp_path):
    config = shutil.copytree(priced.parent, tmp_path / "salaries", symlinks=True) / priced.name
    set_store(config, online=redis_server.url)
    recsys.materialize(config)
    new = config.parent / "new_positions.csv"
    pd.testing.assert_frame_equal(recsys.load(config).score(new), pricer.score(new), rtol=1e-4)


def test_blocks_act_at_once_and_survive_a_rollback(copied, capsys):
    recsys.materialize(copied)
    model = recsys.load(copied)
    before = model.recommend(JOB).freelancer_id.tolist()
    status, _, err = command(capsys, "block", copied, before[0], before[1], "newcomer")
    assert status == 0 and "no such item: newcomer" in err
    recsys.rollback(copied)
    for each in (model, recsys.load(copied)):
        assert len(each.recommend(JOB)) == 10 and not {*before[:2]} & {*each.recommend(JOB, top=500).freelancer_id}
        assert each.recommend(JOB, candidates=[*before[:3], "newcomer"]).freelancer_id.tolist() == [before[2]]
    assert not model.score(copied.parent / "new_jobs.csv").freelancer_id.isin(before[:2]).any()
    assert recsys.unblock(copied, before[:2]) == command(capsys, "block", copied)[1].split() == ["newcomer"]
    assert model.recommend(JOB).freelancer_id.tolist() == before


def test_a_password_with_a_comma_survives_feasts_connection_string():
    settings = Address("recsys", "redis://:a,b%22c@localhost").settings(1)
    assert RedisOnlineStore._parse_connection_string(settings["connection_string"])[1]["password"] == 'a,b"c'


@only_sqlite
def test_a_damaged_release_is_not_promoted_and_blocks_no_way_back(shop):
    releases = shop.parent / ".recsys/releases"
    recsys.materialize(shop), recsys.materialize(shop, publish=False)
    (releases / "r3/models/ranker.ubj").write_text("junk")
    with pytest.raises(recsys.RecsysError, match="r3 is damaged"):
        recsys.promote(shop, "r3")
    (releases / "r2/release.json").write_text("{")
    shutil.rmtree(releases / "r3")
    assert recsys.rollback(shop) == "r1" and statuses(shop) == {"r1": "live"}
    assert recsys.materialize(shop).is_live


@only_sqlite
def test_a_refresh_that_is_held_back_in_an_experiment_is_the_controls(shop):
    recsys.materialize(shop, publish=False)
    recsys.start_experiment(shop, "r2", 0.5)
    rewrite(shop, lambda rows: rows[::2])
    assert recsys.materialize(shop).release == "r3"
    assert statuses(shop) == {"r1": "live", "r2": "in experiment", "r3": "held back"}


def test_a_store_that_is_half_filled_again_does_not_pass_for_whole(shop, request, monkeypatch):
    model, rows, seen = recsys.load(shop), bulk.latest_rows, []
    if "redis:" in shop.read_text():
        request.getfixturevalue("redis_server").client.flushall()
    else:
        with closing(sqlite3.connect(shop.parent / ".recsys/feature_repo/online.db")) as online, online:
            online.execute("DELETE FROM recsys_r1_postings")

    def checking(*given):
        with pytest.raises(recsys.StoreError):
            model.check()
        seen.append(given)
        return rows(*given)

    monkeypatch.setattr(bulk, "latest_rows", checking)
    recsys.promote(shop, "r1")
    assert len(seen) > 5 and len(model.recommend(JOB)) == 10
