"""On a real scheduler and two worker processes."""

import os
import shutil
import socket
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import xgboost
import yaml
from distributed import Client

import recsys
from benchmarks.common import dask_cluster, free_port
from recsys import cluster, shards, spreading
from recsys.features import totals
from recsys.learning import regression, trees
from recsys.price import pricer as pricing
from recsys.rank import lists, scorer
from recsys.simulate.demo import FREELANCE
from tests.markets import QUICK, command, hires, price_config, random_market, stored_totals


@pytest.fixture(scope="module")
def scheduler():
    with dask_cluster(2) as address:
        yield address


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(totals, "FACTS_A_PART", 1_500)
    monkeypatch.setattr(shards, "ROWS_A_SHARD", 700)
    monkeypatch.setattr(trees, "MIN_ROWS_TO_SPREAD", 1_000)
    monkeypatch.setattr(scorer, "_PAIRS_AT_ONCE", 1_000)
    monkeypatch.setattr(pricing, "_RECORDS_AT_ONCE", 20)


def configured(config, **settings):
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | settings, sort_keys=False))
    return config


def dying_once(task, marker):
    """Does the work and then kills its worker, the first time."""
    result = task()
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), 9)
    return result


def test_a_run_gives_what_one_machine_gives(scheduler, tmp_path):
    alone = configured(FREELANCE.write(tmp_path / "alone", 2_000), **QUICK)
    shared = configured(FREELANCE.write(tmp_path / "shared", 2_000), **QUICK, cluster=scheduler)
    figures = [recsys.run(each).headline.figure for each in (alone, shared)]
    pd.testing.assert_frame_equal(
        *(stored_totals(each.parent / ".recsys/releases/r1") for each in (alone, shared)), check_exact=True
    )
    assert abs(figures[0].value - figures[1].value) < figures[0].margin
    with Client(scheduler, set_as_default=False) as client:
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_prices_and_tenure_trained_there_are_as_good(scheduler, tmp_path, monkeypatch):
    grow, objectives = cluster.Workers.grow, set()
    monkeypatch.setattr(
        cluster.Workers, "grow", lambda *given: objectives.add(given[1].get("objective")) or grow(*given)
    )
    settings = {"layers": {"folds": 2}, "tenure": {"at_least": "years_seen", "at_most": "years_at_exit"}}
    alone, shared = (
        recsys.run(price_config(hires(1_600), tmp_path / name, cluster=address, **settings))
        for name, address in (("alone", None), ("shared", scheduler))
    )
    assert objectives == {None, "survival:aft"}
    for figure in (lambda each: each.headline.figure, lambda each: each.tenure.concordance["tenure model"]):
        assert abs(figure(alone).value - figure(shared).value) < figure(alone).margin


def test_a_bad_value_is_reported_as_on_one_machine(scheduler, tmp_path):
    frame = hires(1_600).astype({"salary": object})
    frame.loc[[900, 1_500], "salary"] = "ask"
    with pytest.raises(recsys.InputError, match=r'DataFrame, column "salary", row 901: "ask" is not a number \(2 such'):
        recsys.run(price_config(frame, tmp_path, cluster=scheduler))


def dying(marker, bend, predicted, rows):
    if xgboost.collective.get_rank() == 0:
        marker.touch()
        os.kill(os.getpid(), 9)
    return predicted, 1 + 0 * predicted


def test_a_worker_killed_in_training_leaves_the_live_release(scheduler, tmp_path, monkeypatch):
    config = price_config(hires(3_000), tmp_path, layers={"folds": 2})
    recsys.run(config)
    monkeypatch.setattr(regression, "_huber", partial(dying, tmp_path / "killed"))
    with pytest.raises(recsys.RecsysError, match="XGBoost failed on the workers"):
        recsys.run(config | {"cluster": scheduler})
    assert [(each.release, each.status) for each in recsys.releases(config)] == [("r1", "live")]
    assert (tmp_path / "killed").exists()


def test_a_worker_killed_in_each_stage_loses_and_repeats_no_row(
    scheduler, copied, recommender, redis_server, tmp_path, monkeypatch
):
    spread, stages = cluster.Workers.spread, ("_attempt", "_write_part", "_pack_part", "_fill_redis", "_chunk")

    def killing(workers, tasks):
        marked = ((task, getattr(task.func, "__name__", "")) for task in tasks)
        return spread(
            workers, (partial(dying_once, task, tmp_path / name) if name in stages else task for task, name in marked)
        )

    monkeypatch.setattr(cluster.Workers, "spread", killing)
    recsys.materialize(configured(copied, cluster=scheduler, store={"online": redis_server.url}))
    new = copied.parent / "new_jobs.csv"
    pd.testing.assert_frame_equal(recsys.load(copied).score(new), recommender.score(new))
    assert not any(each.differences for each in recsys.verify(copied))
    assert all((tmp_path / name).exists() for name in stages)


def test_a_worker_killed_while_it_builds_training_lists_changes_no_figure(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "MIN_ROWS_TO_SPREAD", 10**9)
    alone = recsys.run(random_market(0, tmp_path / "alone", jobs=200, people=40, days=100))
    monkeypatch.setattr(
        lists,
        "spread",
        lambda tasks: spreading.spread(partial(dying_once, each, tmp_path / "killed") for each in tasks),
    )
    shared = recsys.run(random_market(0, tmp_path / "shared", jobs=200, people=40, days=100) | {"cluster": scheduler})
    assert (tmp_path / "killed").exists() and shared.splits == alone.splits


def test_prices_and_supplied_candidates_are_the_same(scheduler, priced, pricer, copied, recommender, tmp_path):
    config = shutil.copytree(priced.parent, tmp_path / "salaries", symlinks=True) / priced.name
    new = priced.parent / "new_positions.csv"
    pd.testing.assert_frame_equal(
        recsys.load(configured(config, cluster=scheduler)).score(new, [70_000]), pricer.score(new, [70_000])
    )
    jobs = pd.read_csv(copied.parent / "new_jobs.csv")
    candidates = jobs[["job_id"]].merge(pd.DataFrame({"freelancer_id": range(60), "bid": range(100, 160)}), how="cross")
    scored = recsys.load(configured(copied, cluster=scheduler)).score(jobs, 3, candidates)
    pd.testing.assert_frame_equal(scored, recommender.score(jobs, 3, candidates))


def test_local_starts_its_own_workers(copied, recommender):
    new = copied.parent / "new_jobs.csv"
    pd.testing.assert_frame_equal(recsys.load(configured(copied, cluster="local")).score(new), recommender.score(new))


def test_a_cluster_that_cannot_be_used_says_why(scheduler, copied, capsys, monkeypatch):
    def refusal(*arguments):
        status, _, err = command(capsys, *arguments)
        assert status and [each.release for each in recsys.releases(copied)] == ["r1"]
        return err

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    assert "no Dask scheduler answers" in refusal("run", configured(copied, cluster=f"tcp://127.0.0.1:{free_port()}"))
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 30)
    monkeypatch.setattr(socket, "gethostname", lambda: "another")  # in the driver alone
    scoring = (
        "score",
        configured(copied, cluster=scheduler),
        copied.parent / "new_jobs.csv",
        "--out",
        copied.parent / "out.csv",
    )
    assert "SQLite is safe on only one" in refusal(*scoring)
    with tempfile.TemporaryDirectory() as folder:  # a path that means something else to each process
        descriptor = os.open(folder, os.O_RDONLY)
        with (
            pytest.raises(recsys.InputError, match="cannot see"),
            cluster.connected(scheduler, Path(f"/proc/self/fd/{descriptor}"), False),
        ):
            pass
        os.close(descriptor)
