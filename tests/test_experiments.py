"""A/B tests, on the simulated marketplace."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recsys
from recsys.experiments.analysis import compare
from recsys.experiments.exposures import is_treated, unit_of
from recsys.project import Project
from recsys.simulate.freelance import simulate
from recsys.store.state import Experiment
from tests.markets import command
from tests.servers import eventually, served
from tests.test_releases import only_sqlite, statuses


@pytest.fixture(scope="module")
def jobs():
    """Whether each ended in a hire. Clients differ in how often they hire, as real ones do."""
    market, random = simulate(24_000), np.random.default_rng(0)
    jobs, applications = market.jobs.to_pandas(), market.applications.to_pandas()
    keenness = random.beta(1, 1, jobs.client_id.max() + 1)[jobs.client_id]
    hired = jobs.job_id.isin(applications.job_id[applications.hired == 1]) & (random.random(len(jobs)) < keenness)
    return pd.DataFrame({"user": jobs.client_id.astype(str), "request": jobs.job_id.astype(str), "hired": hired})


def trial(jobs, config, number, lift=0.0, lost=0.0):
    experiment = Experiment(name=f"trial {number}", control="r1", release="r2", share=0.3, started_at=datetime.now(UTC))
    units = {user: unit_of(user, None) for user in jobs.user.unique()}
    side = jobs.user.map({user: is_treated(experiment, unit) for user, unit in units.items()})
    hired = jobs.hired | (side & (np.random.default_rng(number).random(len(jobs)) < lift))
    exposures = jobs.assign(unit=jobs.user.map(units), is_treated=side, time=0)[
        ~(side & (jobs.user.astype(int) % 10 < 10 * lost))
    ]
    return compare(experiment, True, pa.table(exposures), pa.table(jobs[hired].assign(time=1, value=1.0)), config)


def test_a_a_tests_are_significant_about_one_time_in_twenty(jobs, trained):
    config = Project.open(trained).config
    reports = [trial(jobs, config, number) for number in range(400)]
    assert 0.025 <= np.mean([each.lifts[0].is_significant for each in reports]) <= 0.08
    assert np.mean([each.is_split_sound for each in reports]) > 0.99
    assert np.mean([each.treatment_users / jobs.user.nunique() for each in reports]) == pytest.approx(0.3, abs=0.005)


def test_a_planted_lift_is_found(jobs, trained):
    lifts = [trial(jobs, Project.open(trained).config, number, lift=0.3).lifts[0] for number in range(20)]
    assert np.mean([each.is_significant for each in lifts]) >= 0.9 and "higher with the treatment" in lifts[0].verdict
    assert np.mean([each.difference.value for each in lifts]) == pytest.approx(0.3 * (1 - jobs.hired.mean()), abs=0.02)


def test_lost_exposures_fail_the_check_of_the_split(jobs, trained):
    assert not trial(jobs, Project.open(trained).config, 0, lost=0.5).is_split_sound


@only_sqlite
def test_an_experiment_from_start_to_report(shop, capsys):
    recsys.materialize(shop, publish=False)
    assert "r2 now answers 50% of users" in command(capsys, "experiment", shop, "start", "r2", "--share", 0.5)[1]
    assert "no exposures" in command(capsys, "experiment", shop, "report")[1]
    new = pd.DataFrame(
        {"job_id": np.arange(240) + 10**6, "client_id": np.arange(240) % 120 + 10**6, "posted_at": "2026-06-01"}
    )
    with served(shop) as one, served(shop) as other:

        def release(client, job, **headers):
            return client.post("/recommend", json={"request": job, "top": 1}, headers=headers).json()["release"]

        new["release"] = [release((one, other)[row // 120], job) for row, job in enumerate(new.to_dict("records"))]
        assert (
            {release(one, {"client_id": user}, **{"X-Recsys-Trial": "1"}) for user in range(10)}
            == {release(one, {})}
            == {"r1"}
        )
        eventually(
            lambda: (
                sum(len(path.read_text().split("\n")) - 1 for path in shop.parent.glob(".recsys/experiments/*/*.jsonl"))
                == 240
            )
        )

        assert recsys.run(shop).held_back == "an experiment is running"
        recsys.materialize(shop)
        assert [name for name, status in statuses(shop).items() if status in ("live", "in experiment")] == ["r4", "r5"]
        eventually(lambda: one.get("/healthz").json()["release"] == "r4")
        again = [release(one, job) for job in new.drop(columns="release")[:20].to_dict("records")]
    assert (
        again == new.release[:20].map({"r1": "r4", "r2": "r5"}).tolist()
        and new.groupby("client_id").release.nunique().max() == 1
    )
    with next(shop.parent.glob(".recsys/experiments/*/*.jsonl")).open("a") as log:
        log.write('\n{"unit": "user 1", "is_tre')  # as a crash would leave it

    new["hired"] = np.arange(240) % 10 < np.where(new.release == "r2", 8, 2)
    hires = new[new.hired].assign(freelancer_id=1, applied_at="2026-06-02", hired_at=f"{datetime.now(UTC):%F}")
    hires = pd.concat(
        [hires, new[~new.hired].assign(freelancer_id=1, applied_at="2026-06-02", hired=True, hired_at="2026-06-03")]
    )  # too early
    for name, rows in (("jobs", new), ("applications", hires)):
        old = pd.read_csv(shop.parent / f"{name}.csv")
        pd.concat([old, rows.filter(old.columns)]).to_csv(shop.parent / f"{name}.csv", index=False)
    command(capsys, "experiment", shop, "stop")
    report = json.loads(command(capsys, "experiment", shop, "report", "--json")[1])
    assert [report["control_users"], report["treatment_users"]] == new.groupby("release").client_id.nunique().tolist()
    assert [report["lifts"][0][side]["value"] for side in ("control", "treatment")] == pytest.approx(
        new.groupby("release").hired.mean().tolist()
    )
    assert "hired for a request: higher with the treatment" in command(capsys, "experiment", shop, "report")[1]


def test_a_price_experiment_counts_the_records_that_follow_a_quote(priced, tmp_path):
    config = shutil.copytree(priced.parent, tmp_path / "salaries", symlinks=True) / priced.name
    experiment = recsys.start_experiment(config, "r1", 0.5)
    owners = [f"company {number}" for number in range(1, 41)]
    with served(config) as client:
        assert all(client.post("/price", json={"record": {"company": each.upper()}}).is_success for each in owners)
    treated = [each for each in owners if is_treated(experiment, unit_of(each, None))]
    later = pd.DataFrame({"company": treated, "filled_at": datetime.now(UTC), "salary": 50_000})
    pd.concat([pd.read_csv(config.parent / "positions.csv"), later]).to_csv(
        config.parent / "positions.csv", index=False
    )
    (lift,) = recsys.experiment_report(config).lifts
    assert (lift.measure, lift.control.value, lift.treatment.value) == ("New records for an owner", 0, 1)


@only_sqlite
def test_mistakes_and_endings(shop, capsys):
    for arguments, message in {
        "start r7": 'no release "r7"',
        "start r1 --share 10": "between 0 and 1",
        "start": "start RELEASE",
        "stop": "No experiment is running",
        "report": "There has been no experiment",
    }.items():
        status, _, err = command(capsys, "experiment", shop, *arguments.split())
        assert status == 2 and message in err
    recsys.start_experiment(shop, recsys.materialize(shop, publish=False).release)
    assert "is running" in command(capsys, "experiment", shop, "start", "r1")[2]
    assert "The experiment is stopped" in command(capsys, "promote", shop, "r2")[2]
    assert not recsys.experiment_report(shop).is_running
