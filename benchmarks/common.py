"""What the benchmarks share."""

import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import TypeVar

import pyarrow.parquet as pq

from recsys.simulate.freelance import simulate

Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def write_market(folder: Path, interactions: int, seed: int = 1) -> Path:
    """The demo's simulated marketplace as Parquet. Returns the config's path."""
    market = simulate(interactions, seed)
    for name in ("jobs", "applications", "freelancers", "new_jobs"):
        pq.write_table(getattr(market, name), folder / f"{name}.parquet")
    config = folder / "recsys.yaml"
    config.write_text(
        resources.files("recsys.simulate").joinpath("freelance.yaml").read_text().replace(".csv", ".parquet")
    )
    return config


def print_ratio(peer: str, peer_seconds: float, ours: str, our_seconds: float, target: float) -> None:
    print(f"{peer:<44}{peer_seconds:>10.2f} s\n{ours:<44}{our_seconds:>10.2f} s")
    print(f"{'Ratio':<44}{peer_seconds / our_seconds:>10.1f}x (target {target:g}x)")
