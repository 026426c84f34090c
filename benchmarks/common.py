"""What the benchmarks share."""

import argparse
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow.parquet as pq
import yaml

import recsys
from recsys.simulate.demo import FREELANCE
from recsys.simulate.freelance import simulate

Result = TypeVar("Result")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def dask_cluster(workers: int, *options: str) -> Iterator[str]:
    """The address of a scheduler on loopback, with worker processes of one thread each."""
    from distributed import Client

    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        [*dask, "scheduler", "--port", address.rpartition(":")[2], *common],
        [*dask, "worker", address, "--nworkers", str(workers), "--nthreads", "1", *common, *options],
    ]
    processes = [subprocess.Popen(each, stderr=subprocess.DEVNULL) for each in commands]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def write_market(folder: Path, interactions: int, items: int | None = None, **settings: object) -> Path:
    """The demo's simulated marketplace as Parquet. Returns the config's path."""
    market = simulate(interactions, 1, items)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("jobs", "applications", "freelancers", "new_jobs"):
        pq.write_table(getattr(market, name), folder / f"{name}.parquet")
    config, demo = folder / "recsys.yaml", yaml.safe_load(FREELANCE.settings.replace(b".csv", b".parquet"))
    config.write_text(yaml.safe_dump(demo | settings, sort_keys=False))
    return config


@dataclass(frozen=True)
class Market:
    """A simulated marketplace with a live release, which later benchmarks in the same folder reuse."""

    folder: Path
    interactions: int
    items: int

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Market":
        return cls(
            arguments.folder / f"{arguments.interactions}-{arguments.items}", arguments.interactions, arguments.items
        )

    def released(self) -> Path:
        """Returns the config's path."""
        if not (self.folder / ".recsys" / "live").exists():
            settings = {"ranker": {"candidates": 100}, "evaluation": {"user_share": 0}}
            recsys.run(write_market(self.folder, self.interactions, self.items, **settings))
        return self.folder / "recsys.yaml"


def market_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="where the marketplace is kept")
    parser.add_argument("--interactions", type=int, default=400_000)
    parser.add_argument("--items", type=int, default=100_000)
    return parser


def print_ratio(
    first: str, first_seconds: float, second: str, second_seconds: float, target: float, at_most: bool = False
) -> None:
    ratio, (scale, unit) = first_seconds / second_seconds, (1, "s") if first_seconds >= 1 else (1_000, "ms")
    verdict = "met" if (ratio <= target if at_most else ratio >= target) else "NOT MET"
    for name, seconds in ((first, first_seconds), (second, second_seconds)):
        print(f"{name:<48}{scale * seconds:>10.2f} {unit}")
    print(f"{'Ratio':<48}{ratio:>10.1f}x (target {'at most ' * at_most}{target:g}x: {verdict})", flush=True)
