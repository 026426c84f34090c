"""One Dask worker against two, of one thread each: building the totals, and batch scoring."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from benchmarks.common import Market, dask_cluster, market_options, print_ratio, timed
from benchmarks.serving import varied_requests
from recsys.features.totals import write_totals
from recsys.loading import open_release
from recsys.project import Project
from recsys.rank.timeline import Timeline
from recsys.spreading import joined
from recsys.store.workdir import Workdir
from recsys.tables.history import read_history


def measure(project: Project, requests: pd.DataFrame, workers: int) -> dict[str, tuple[pd.DataFrame, float]]:
    """Each is done twice, and timed the second time, when the workers have imported what they need."""
    workdir, history = Workdir.of(project), read_history(project.config, project.folder)
    release, checkpoints = workdir.live(), Timeline(project.config, history).checkpoints
    described = history, release.schema, release.manifest.vocabulary, release.measures
    with dask_cluster(workers) as address, tempfile.TemporaryDirectory() as folder:
        model = open_release(workdir, release, project.config.model_copy(update={"cluster": address}))
        for attempt in (Path(folder, "first"), Path(folder, "second")):
            with joined(address, workdir.root):
                _, seconds = timed(lambda at=attempt: write_totals(*described, at, checkpoints, True))
            scoring = timed(lambda: model.score(requests))
        totals = pq.read_table(attempt / "totals", partitioning=None).to_pandas()
    return {
        "Totals": (totals.sort_values(["key_code", "item_code", "event_timestamp"], ignore_index=True), seconds),
        "Scoring": scoring,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[market_options()])
    parser.add_argument("--requests", type=int, default=20_000)
    arguments = parser.parse_args()
    market = Market.of(arguments)
    project, requests = Project.open(market.released()), pd.DataFrame(varied_requests(market, arguments.requests))
    one, two = (measure(project, requests, workers) for workers in (1, 2))
    for name in one:
        pd.testing.assert_frame_equal(one[name][0], two[name][0])
        print_ratio(f"{name}, one worker", one[name][1], f"{name}, two workers", two[name][1], 1.7)


if __name__ == "__main__":
    main()
