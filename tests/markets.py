"""Small marketplaces, made by hand or at random."""

import sys

import numpy as np
import pandas as pd
import pytest

from recsys import InputError
from recsys.cli import main
from recsys.project import Project
from recsys.simulate import salaries
from recsys.tables.history import read_history

JOBS = "job,posted,work,budget\n1,2024-01-01,Photo,100.5\n2,2024-01-13,Café,1200\n"
APPLICATIONS = "job,person,applied,hired,hired_at\n1,007,2024-01-02,true,2024-01-03\n2,7,2024-01-14,false,2024-01-15\n"
QUICK = {
    "ranker": {"snapshots": 5, "max_trees": 20},
    "embeddings": {"max_epochs": 3, "dimensions": 16},
    "evaluation": {"user_share": 0},
}


def day(number):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(number, "D")


def config_for(jobs, applications, workdir=".recsys", *, context=None, feedback=None, user=None, **rest):
    """Tables have the columns job, posted, person and applied. Feedback defaults to `hired`, known at `hired_at`."""
    feedback = {"hired": {"known_at": "hired_at"}} if feedback is None else feedback
    return {
        "task": "rank",
        "requests": {"source": jobs, "id": "job", "time": "posted", "user": user, "context": context or {}},
        "interactions": {
            "source": applications,
            "request": "job",
            "item": "person",
            "time": "applied",
            "feedback": feedback,
        },
        "target": list(feedback)[:1],
        "workdir": str(workdir),
        **QUICK,
        **rest,
    }


def history_of(config, as_of=None):
    project = Project.open(config)
    return read_history(project.config, project.folder, None if as_of is None else as_of.value // 1_000)


def stored_totals(release):
    rows = pd.read_parquet(release / "totals", partitioning=None)
    return rows.sort_values(["key_code", "item_code", "event_timestamp"], ignore_index=True)


def error_of(config):
    with pytest.raises(InputError) as caught:
        history_of(config)
    return str(caught.value)


def random_market(seed, workdir, jobs=25, people=6, days=12):
    """Whole days make ties common. Values are often empty, feedback is late or undated, and some clocks are wrong."""
    random = np.random.default_rng(seed)

    def some(values, size, empty=0.2):
        return pd.Series(random.choice(values, size)).where(random.random(size) > empty)

    def subsets(size):
        return [list(random.choice(list("wxyz"), random.integers(4), replace=False)) or None for _ in range(size)]

    posted = random.integers(days, size=jobs)
    job_table = pd.DataFrame(
        {
            "job": np.arange(jobs),
            "posted": day(posted),
            "client": some(list("pqrs"), jobs),
            "work": some(["a", "b", "c"], jobs),
            "skills": subsets(jobs),
            "budget": some(np.arange(20) * 10.0, jobs),
            "title": [" ".join(random.choice(list("abcdefghijkl"), 2)) for _ in range(jobs)],
        }
    )
    rows = 4 * jobs
    job = random.integers(jobs, size=rows)
    applied = posted[job] + random.integers(-1, 3, rows)
    hired = random.random(rows) < 0.35
    hired[0] = True
    applications = pd.DataFrame(
        {
            "job": job,
            "person": random.integers(people, size=rows),
            "applied": day(applied),
            "bid": some(np.arange(1, 9) * 10.0, rows),
            "hired": hired,
            "hired_at": pd.Series(day(applied + random.integers(-1, 7, rows))).where(hired),
            "rating": some([0.0, 1.0, 2.5, 5.0], rows, 0.4),
            "rated_at": pd.Series(day(applied + random.integers(6, size=rows))).where(random.random(rows) > 0.2),
        }
    )
    profiles = pd.DataFrame({"person": np.arange(3 * people) % people, "skills": subsets(3 * people)})
    profiles["valid_from"] = day(np.arange(3 * people) // people * (days // 2) - 1)
    config = config_for(
        job_table,
        applications,
        workdir,
        user="client",
        context={"work": "category", "skills": "set", "budget": "number", "title": "text"},
        feedback={
            "hired": {"known_at": "hired_at", "settles_after": "4d"},
            "rating": {"known_at": "rated_at", "delay": "1d"},
        },
        items={"source": profiles, "id": "person", "time": "valid_from", "attributes": {"skills": "set"}},
    )
    config["requests"]["crosses"] = [["work", "budget"], ["skills", "client"]]
    config["interactions"]["attributes"] = {"bid": "number"}
    return config


def hires(rows):
    return salaries.simulate(rows).positions.to_pandas()


def price_config(frame, workdir=".recsys", *, records=None, **rest):
    context = {"title": "text", "city": "category", "years": "number"}
    roles = {"source": frame, "owner": "company", "time": "filled_at", "value": "salary", "context": context}
    quick = {"embeddings": False, "layers": {"folds": 3}}
    return {"task": "price", "records": roles | (records or {}), "workdir": str(workdir), **quick, **rest}


def command(capsys, *arguments):
    """Runs the command line in this process. Returns its exit status, standard output and standard error."""
    before, sys.argv = sys.argv, ["recsys", *map(str, arguments)]
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0, *capsys.readouterr()
    finally:
        sys.argv = before
