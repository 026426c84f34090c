"""Times all that a user can call, from the command line, Python and HTTP, on simulated data of any size or shape."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import recsys
from benchmarks.common import print_ratio, timed, write_market
from benchmarks.serving import running
from benchmarks.shapes import SHAPES, write_shaped
from recsys.simulate.demo import SALARIES

SCORED, CALLS = 2_000, 200


@dataclass(frozen=True)
class Task:
    sources: str  # a pattern
    asking: str  # the file that requests are drawn from
    time: str
    id: str
    context: tuple[str, str]
    path: str
    body: str


TASKS = {
    "rank": Task(
        "[jaf]*.parquet", "jobs.parquet", "posted_at", "17", ("type_of_work", "photography"), "/recommend", "request"
    ),
    "price": Task("positions.csv", "positions.csv", "filled_at", "company 1", ("city", "austin"), "/price", "record"),
}


def show(name: str, text: str) -> None:
    print(f"  {name:<58}{text}", flush=True)


def command(*arguments: object) -> float:
    """Shows its time, its peak memory and any stages."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([sys.executable, "-m", "recsys", *map(str, arguments)], stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, _, text = time.perf_counter() - start, said.seek(0), said.read()
    assert status == 0, text
    show(f"recsys {arguments[0]}", f"{seconds:8.1f} s {usage.ru_maxrss / 1e6:6.2f} GB")
    for title, took in re.findall(r"^(.*): ([\d.]+) s$", text, re.MULTILINE) if arguments[0] == "run" else []:
        show(f"    {title}", f"{float(took):8.1f} s")
    return seconds


def calls(name: str, call: Callable[[dict], object], requests: list[dict]) -> None:
    """The first call finds the caches cold."""
    first, *rest = (1_000 * timed(lambda each=each: call(each))[1] for each in requests)
    show(name, f"{np.median(rest):8.1f} ms; p99 {np.quantile(rest, 0.99):.1f}, first {first:.1f}")


def write(folder: Path, task: str, size: int, shape: str | None) -> None:
    if task == "price":
        SALARIES.write(folder, size)
    else:
        write_shaped(folder, size, shape) if shape else write_market(folder, size)
    path = folder / TASKS[task].asking
    asked = pd.read_csv(path) if task == "price" else pd.read_parquet(path)
    asked = asked.sample(SCORED, replace=True, random_state=0).drop(columns=TASKS[task].time)
    asked.assign(job_id=np.arange(SCORED)).to_parquet(folder / "new.parquet", index=False)


def interactive(config: Path, name: str) -> None:
    task, new = TASKS[name], pd.read_parquet(config.parent / "new.parquet")
    requests, context = json.loads(new[:CALLS].to_json(orient="records")), dict([task.context])
    model = recsys.load(config)
    model.warm_up()
    calls(f"Python {task.path[1:]}", getattr(model, task.path[1:]), requests)
    calls("Python lookup", lambda _: model.lookup(task.id, context), requests)
    scored, seconds = timed(lambda: model.score(config.parent / "new.parquet"))
    figure = "score" if name == "rank" else "tailored"
    np.testing.assert_allclose(scored[figure], pd.read_parquet(config.parent / "scored.parquet")[figure], 1e-4, 1e-4)
    show(f"Python score, {SCORED:,} rows", f"{seconds:8.1f} s")
    start = time.perf_counter()
    with running("recsys", "serve", config) as client:
        show("recsys serve, until it answers", f"{time.perf_counter() - start:8.1f} s")
        calls(f"POST {task.path}", lambda each: client.post(task.path, {task.body: each}), requests)
        if name == "rank":
            calls(
                "POST /recommend, explain",
                lambda each: client.post(task.path, {"request": each, "explain": True}),
                requests[:50],
            )
        calls("POST /features", lambda _: client.post("/features", {"ids": [task.id], "context": context}), requests)


def apart(work: Callable[..., None], *arguments: object) -> None:
    """In a process of its own. A command's peak memory starts from that of the process that starts it."""
    process = get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def measure(name: str, size: int, shape: str | None, skipped: list[str]) -> float:
    """Returns the seconds that `run` took."""
    print(f"\n{name}, {size:,} rows{f', {shape}' if shape else ''}", flush=True)
    with tempfile.TemporaryDirectory() as path:
        apart(write, folder := Path(path), name, size, shape)
        task, config = TASKS[name], folder / "recsys.yaml"
        seconds = command("run", config)
        for arguments in (
            ("init", *folder.glob(task.sources), "--out", folder / "draft.yaml"),
            ("score", config, folder / "new.parquet", "--out", folder / "scored.parquet"),
            ("lookup", config, task.id, "=".join(task.context)),
            ("verify", config),
            ("materialize", config),
            ("--help",),
        ):
            if arguments[0] not in skipped:
                command(*arguments)
            if arguments[0] == "score":
                apart(interactive, config, name)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=[None], help="for ranking")
    parser.add_argument("--skip", nargs="+", default=[], choices=["init", "verify", "materialize"])
    arguments = parser.parse_args()
    for task in arguments.tasks:
        for shape in arguments.shapes if task == "rank" else [None]:
            seconds = {size: measure(task, size, shape, arguments.skip) for size in sorted(arguments.sizes)}
            for small, large in pairwise(seconds):
                print_ratio(
                    f"run, {large:,} rows",
                    seconds[large],
                    f"run, {small:,} rows",
                    seconds[small],
                    1.2 * large / small,
                    at_most=True,
                )


if __name__ == "__main__":
    main()
