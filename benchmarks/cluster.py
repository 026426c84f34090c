"""One Dask worker against two, of one thread each: reading, training features, and batch scoring."""

import argparse
import tempfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Market, dask_cluster, market_options, print_ratio, timed, write_market
from benchmarks.features import matcher_for
from benchmarks.serving import varied_requests
from recsys.features.totals import write_totals
from recsys.loading import open_release
from recsys.project import Project
from recsys.rank.lists import ListMaker
from recsys.rank.timeline import Timeline
from recsys.spreading import joined
from recsys.store.repository import define_totals
from recsys.store.workdir import Workdir
from recsys.tables.history import read_history

Timings = dict[str, tuple[object, float]]
"""What each piece of work gave, in a form that can be compared, and its seconds."""


def features(address: str, project: Project) -> Timings:
    """The totals, and then the matrix of every training list."""
    with tempfile.TemporaryDirectory() as name, joined(address, Path(name)):
        history, reading = timed(lambda: read_history(project.config, project.folder))
        workdir, matcher = Workdir(Path(name)), matcher_for(timeline := Timeline(project.config, history))
        workdir.feature_repo.mkdir()

        def build(folder: Path = workdir.root / "r1"):
            write_totals(history, matcher.schema, matcher.vocabulary, matcher.measures, folder, timeline.checkpoints)
            maker = ListMaker(timeline, matcher, define_totals(workdir, folder, matcher.measures))
            return maker, maker.training_lists(timeline.windows)

        (_maker, windows), seconds = timed(build)
        sums = [np.nansum(each.values, axis=0, dtype=float).tolist() for window in windows for each in window]
        typed = sha256(history.interactions.read().to_pandas().to_records().tobytes()).hexdigest()
    return {"Reading": (typed, reading), "Features": (np.concatenate(sums).astype(np.float32).tolist(), seconds)}


def scoring(address: str, project: Project, requests: pd.DataFrame) -> Timings:
    workdir = Workdir.of(project)
    model = open_release(workdir, workdir.live(), project.config.model_copy(update={"cluster": address}))
    model.score(requests)  # which opens the release on each worker
    scored, seconds = timed(lambda: model.score(requests))
    return {"Scoring": (scored.to_dict("list"), seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[market_options()])
    parser.add_argument("--history", type=int, default=2_000_000, help="the interactions to build features from")
    parser.add_argument("--requests", type=int, default=20_000)
    arguments = parser.parse_args()
    market, timings = Market.of(arguments), []
    released, requests = Project.open(market.released()), pd.DataFrame(varied_requests(market, arguments.requests))
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            Project.open(write_market(Path(folder, name), size))
            for name, size in (("small", 2_000), ("large", arguments.history))
        )
        for workers in (1, 2):
            with dask_cluster(workers) as address:
                features(address, small)  # so that the workers have imported what they need
                timings.append(features(address, large) | scoring(address, released, requests))
    one, two = timings
    for name in one:
        assert one[name][0] == two[name][0], name
        print_ratio(f"{name}, one worker", one[name][1], f"{name}, two workers", two[name][1], 1.7)


if __name__ == "__main__":
    main()
