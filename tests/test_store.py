"""Feast as its own users meet it, and releases."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.protos.feast.types.Value_pb2 import Value
from feast.types import Float64, String
from filelock import FileLock

import recsys
from recsys.store import repository
from tests.markets import command, day


def client(config):
    return FeatureStore(repo_path=str(config.parent / ".recsys/feature_repo"))


def online_db(config):
    return closing(sqlite3.connect(config.parent / ".recsys/feature_repo/online.db"))


def online_releases(config):
    with online_db(config) as online:
        return {name.split("_")[1] for (name,) in online.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


@pytest.fixture(scope="module")
def photography(trained):
    """The photographer with the most ratings, and their rated jobs."""
    jobs, rows = (pd.read_csv(trained.parent / name) for name in ("jobs.csv", "applications.csv"))
    rated = rows.merge(jobs, on="job_id").query("type_of_work == 'photography'").dropna(subset="rating")
    person = rated.freelancer_id.mode()[0]
    return {"freelancer_id": str(person), "type_of_work": "photography"}, rated[rated.freelancer_id == person]


def read_online(store, key):
    features = store.get_online_features(store.get_feature_service("by_type_of_work"), [key]).to_dict()
    return features["rating_mean"][0], features["rating_count"][0]


def test_a_stock_client_reads_the_online_store(trained, photography):
    key, rated = photography
    assert read_online(client(trained), key) == pytest.approx((rated.rating.mean(), len(rated)))
    assert read_online(client(trained), key | {"type_of_work": "juggling"}) == (None, None)


def test_a_stock_client_reads_history(trained, photography):
    key, rated = photography
    times = pd.to_datetime(rated.completed_at).sort_values(ascending=False)
    store = client(trained)
    frame = store.get_historical_features(
        pd.DataFrame(key | {"event_timestamp": times}), store.get_feature_service("by_type_of_work")
    ).to_df()
    assert frame.rating_count.tolist() == list(range(len(rated)))[::-1]
    loose = pd.DataFrame(
        [key | {"freelancer_id": int(key["freelancer_id"]), "event_timestamp": "2100-01-01T00:00:00Z"}]
    )
    frame = store.get_historical_features(loose, store.get_feature_service("by_type_of_work")).to_df()
    assert frame.rating_count.tolist() == [len(rated)]


def test_lookup(trained, photography, capsys):
    key, rated = photography
    status, out, _ = command(
        capsys, "lookup", trained, key["freelancer_id"], "type_of_work=Photography ", "region=north", "budget=400"
    )
    features = json.loads(out)
    assert status == 0
    assert list(features) == [
        "overall",
        "type_of_work=photography",
        "region=north",
        "budget=400.0",
        "type_of_work x region=photography x north",
    ]
    assert features["type_of_work=photography"]["rating_mean"] == pytest.approx(rated.rating.mean())


def test_feast_apply_keeps_every_release_readable(copied, photography):
    recsys.materialize(copied)
    before = {view.name for view in client(copied).list_feature_views()}
    feast = Path(sys.executable).with_name("feast")
    subprocess.run([feast, "apply"], cwd=copied.parent / ".recsys/feature_repo", check=True, capture_output=True)
    assert {view.name for view in client(copied).list_feature_views()} == before >= {"r1_by_skills", "r2_by_skills"}
    assert read_online(client(copied), photography[0])[1] == len(photography[1])


def test_materialize_publishes_new_features_under_the_same_model(copied, photography):
    key, rated = photography
    store = client(copied)
    assert read_online(store, key)[1] == len(rated)
    rows = pd.read_csv(copied.parent / "applications.csv")
    rows.assign(rating=rows.rating * 0 + 1).to_csv(copied.parent / "applications.csv", index=False)
    assert recsys.materialize(copied).release == "r2"
    assert read_online(store, key) == (1, len(rated))
    first, second = (
        {path.name: path.read_bytes() for path in copied.parent.glob(f".recsys/releases/{name}/models/**/*.*")}
        for name in ("r1", "r2")
    )
    assert first == second != {}


def test_materialize_refuses_features_that_the_model_does_not_know(copied):
    copied.write_text(copied.read_text().replace("    title: text\n", ""))
    with pytest.raises(recsys.InputError, match="changed in context"):
        recsys.materialize(copied)


def test_old_releases_are_retired_and_named_views_can_be_skipped(copied):
    copied.write_text(copied.read_text() + "store: {keep: 2, named: false}\n")
    loaded = recsys.load(copied)
    recsys.materialize(copied)
    recsys.materialize(copied)
    with pytest.raises(recsys.RecsysError, match="r1 has been retired"):
        loaded.recommend({})
    assert (
        {path.name for path in (copied.parent / ".recsys/releases").iterdir()}
        == online_releases(copied)
        == {"r2", "r3"}
    )
    assert [view.name for view in client(copied).list_feature_views() if view.online] == [
        f"{name}_{view}" for name in ("r2", "r3") for view in ("postings", "user_embedding")
    ]
    assert len(recsys.load(copied).recommend({})) == 10


def test_scoring_needs_no_sources(copied, recommender):
    for source in copied.parent.glob("*.csv"):
        source.unlink()
    pd.testing.assert_frame_equal(recsys.load(copied).recommend({}), recommender.recommend({}))


def test_a_failure_just_before_publishing_leaves_the_live_release_untouched(
    copied, recommender, photography, monkeypatch
):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(repository, "replace_text", fail)
    with pytest.raises(OSError):
        recsys.run(copied, as_of="2025-01-01")
    assert online_releases(copied) == {path.name for path in (copied.parent / ".recsys/releases").iterdir()} == {"r1"}
    pd.testing.assert_frame_equal(recsys.load(copied).recommend({}), recommender.recommend({}))
    assert read_online(client(copied), photography[0])[1] == len(photography[1])


def test_a_killed_run_is_cleaned_up_by_the_next(copied, recommender):
    script = (
        "import os, sys, recsys, recsys.store.workdir as workdir\n"
        "workdir.Workdir.switch_to = lambda *_: os.kill(os.getpid(), 9)\n"
        "recsys.materialize(sys.argv[1], as_of='2026-12-01')"
    )
    assert subprocess.run([sys.executable, "-c", script, copied]).returncode == -signal.SIGKILL
    assert (recsys.load(copied).release, online_releases(copied)) == ("r1", {"r1", "r2"})
    assert recsys.materialize(copied).release == "r2"
    pd.testing.assert_frame_equal(recsys.load(copied).recommend({}), recommender.recommend({}))
    assert not any(each.differences for each in recsys.verify(copied))


def test_two_writers_are_refused(copied):
    with FileLock(copied.parent / ".recsys/lock"), pytest.raises(recsys.RecsysError, match="Another recsys command"):
        recsys.materialize(copied)


def test_a_workdir_refuses_another_config(copied):
    with pytest.raises(recsys.InputError, match=r"belongs to \.\./recsys.yaml"):
        recsys.run(shutil.copy(copied, copied.with_name("other.yaml")))


def test_a_folder_of_other_files_is_not_taken_for_a_workdir(copied):
    copied.write_text(copied.read_text() + "workdir: .\n")
    with pytest.raises(recsys.InputError, match="holds other files"):
        recsys.run(copied)


def test_a_newer_format_is_refused(copied):
    manifest = copied.parent / ".recsys/releases/r1/release.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(recsys.RecsysError, match="newer recsys"):
        recsys.load(copied)


def test_verify_passes_and_catches_one_stale_named_value(copied, capsys):
    assert command(capsys, "verify", copied)[0] == 0
    with online_db(copied) as online, online:
        row = "SELECT max(entity_key), feature_name FROM recsys_r1_by_skills WHERE feature_name = 'rating_count'"
        online.execute(
            f"UPDATE recsys_r1_by_skills SET value = ? WHERE (entity_key, feature_name) = ({row})",
            [Value(double_val=77).SerializeToString()],
        )
    status, out, _ = command(capsys, "verify", copied)
    assert status == 1 and "named online views: 1 of" in out and "found 77" in out


def test_verify_catches_a_stale_posting_list(copied):
    rows = copied.parent / "applications.csv"
    every_row = rows.read_text()
    rows.write_text("\n".join(every_row.splitlines()[:4_000]))
    recsys.materialize(copied)
    rows.write_text(every_row)
    recsys.materialize(copied)
    with online_db(copied) as online, online:
        online.execute(
            "REPLACE INTO recsys_r3_postings SELECT * FROM recsys_r2_postings "
            "WHERE instr(entity_key, CAST('region=east' AS BLOB))"
        )
    assert [bool(each.differences) for each in recsys.verify(copied)] == [False, True, True, False, False]


def test_verify_catches_a_past_that_changed(copied):
    rows = pd.read_csv(copied.parent / "applications.csv")
    rows.assign(rating=6 - rows.rating).to_csv(copied.parent / "applications.csv", index=False)
    assert [bool(each.differences) for each in recsys.verify(copied)] == [True, True, False, False, False]


def test_verify_catches_a_stale_vector(copied):
    with online_db(copied) as online, online:
        table = "recsys_r1_item_embedding"
        online.execute(f"UPDATE {table} SET value = (SELECT value FROM {table} WHERE rowid = 2) WHERE rowid = 1")
    assert [bool(each.differences) for each in recsys.verify(copied)] == [False, False, False, False, True]


def plain_store(folder, offline, ttl):
    source = FileSource(path=os.fspath(folder / "rows.parquet"), timestamp_field="at")
    entity = Entity(name="key", value_type=ValueType.STRING)
    schema = [Field(name="key", dtype=String), Field(name="x", dtype=Float64)]
    settings = {
        "registry": str(folder / f"{len(offline)}.db"),
        "offline_store": {"type": offline},
        "online_store": None,
    }
    store = FeatureStore(
        config=RepoConfig(project="p", provider="local", entity_key_serialization_version=3, **settings)
    )
    store.apply(
        [entity, FeatureView(name="view", entities=[entity], schema=schema, source=source, ttl=ttl, online=False)]
    )
    return store


@pytest.mark.parametrize("ttl", [timedelta(0), timedelta(days=3)])
def test_the_asof_store_joins_as_feast_does_and_keeps_every_row_in_order(tmp_path, ttl):
    random = np.random.default_rng(0)

    def rows(size, time):
        return pd.DataFrame(
            {"key": random.choice(list("abcdefg"), size), time: day(random.integers(30, size=size)).tz_localize("UTC")}
        )

    rows(60, "at").drop_duplicates().assign(x=lambda frame: random.random(len(frame))).to_parquet(
        tmp_path / "rows.parquet", index=False
    )
    entities = rows(200, "event_timestamp").assign(number=range(200))
    ours, feasts = (
        plain_store(tmp_path, offline, ttl)
        .get_historical_features(entities, ["view:x"], full_feature_names=True)
        .to_df()
        for offline in ("recsys.store.asof.AsofOfflineStore", "duckdb")
    )
    assert ours.number.tolist() == list(range(200)) and 0 < ours.view__x.count() < 200
    np.testing.assert_array_equal(ours.view__x, feasts.sort_values("number").view__x)


def test_the_bulk_engine_writes_what_feasts_own_does(copied):
    def stored():
        with online_db(copied) as online, online:
            rows = online.execute(
                "SELECT entity_key, feature_name, value, event_ts FROM recsys_r1_by_region"
            ).fetchall()
            online.execute("DELETE FROM recsys_r1_by_region")
        return sorted(rows)

    ours, settings = stored(), copied.parent / ".recsys/feature_repo/feature_store.yaml"
    settings.write_text(settings.read_text().replace("recsys.store.bulk.BulkEngine", "local"))
    client(copied).materialize(datetime(2000, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC), ["r1_by_region"])
    assert stored() == ours != []
