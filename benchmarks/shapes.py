"""Simulated marketplaces bent into shapes that nothing was tuned on. Each changes the tables and the config."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.common import write_market

Tables = dict[str, pd.DataFrame]
_RANDOM = np.random.default_rng(0)


def _add_context(tables: Tables, config: dict, name: str, kind: str, values: Callable[[int], object]) -> None:
    config["requests"]["context"][name] = kind
    for jobs in (tables["jobs"], tables["new_jobs"]):
        jobs[name] = values(len(jobs))


def _words(rows: int, each: int, known: int) -> list[list[str]]:
    return np.char.add("w", (known * _RANDOM.random((rows, each)) ** 2).astype(int).astype(str)).tolist()


def one_busy_item(tables: Tables, config: dict) -> None:
    """It has half of the history, since it applies for every job, and every job has one other applicant."""
    rows, jobs = tables["applications"], tables["jobs"]
    copy = rows.groupby("job_id").cumcount()
    rows["job_id"] = rows.job_id * 100 + copy
    rows = rows.sample(frac=0.5, random_state=0)
    tables["jobs"] = jobs.set_index("job_id").loc[rows.job_id // 100].set_axis(rows.job_id).reset_index()
    tables["applications"] = pd.concat([rows, rows.assign(freelancer_id=0, hired=False)])


def many_values(tables: Tables, config: dict) -> None:
    """One context with 500,000 values, each met once."""
    members = max(500_000 // len(tables["jobs"]), 1)
    _add_context(
        tables, config, "code", "set", lambda rows: list(np.arange(rows * members).reshape(rows, members).astype(str))
    )


def thirty_contexts(tables: Tables, config: dict) -> None:
    for number in range(30 - len(config["requests"]["context"])):
        _add_context(
            tables, config, f"extra_{number}", "category", lambda rows, n=number: _RANDOM.integers(3 + 4 * n, size=rows)
        )


def sets_of_fifty(tables: Tables, config: dict) -> None:
    _add_context(tables, config, "tags", "set", lambda rows: _words(rows, 50, 2_000))


def long_text(tables: Tables, config: dict) -> None:
    _add_context(tables, config, "description", "text", lambda rows: list(map(" ".join, _words(rows, 1_000, 30_000))))


def million_items(tables: Tables, config: dict) -> None:
    people = tables["freelancers"]
    idle = people.sample(1_000_000 - len(people), replace=True, random_state=0)
    tables["freelancers"] = pd.concat([people, idle]).assign(freelancer_id=np.arange(1_000_000))


SHAPES = {
    each.__name__: each
    for each in (one_busy_item, many_values, thirty_contexts, sets_of_fifty, long_text, million_items)
}


def write_shaped(folder: Path, interactions: int, shape: str) -> Path:
    path = write_market(folder, interactions)
    config, tables = (
        yaml.safe_load(path.read_text()),
        {each.stem: pd.read_parquet(each) for each in folder.glob("*.parquet")},
    )
    SHAPES[shape](tables, config)
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path
