"""Batch scoring, retrieval and features included, against the floor: `inplace_predict` on the same rows."""

import argparse

import numpy as np
import pandas as pd

import recsys
from benchmarks.common import Market, market_options, print_ratio, timed
from benchmarks.peers.services import matrices, trees_of
from benchmarks.serving import varied_requests
from recsys.project import Project
from recsys.rank.models import Models
from recsys.store.workdir import Workdir


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[market_options()])
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    market = Market.of(arguments)
    config, requests = market.released(), pd.DataFrame(varied_requests(market, arguments.requests))
    rows, model, trees = matrices(config, requests), recsys.load(config), trees_of(config, threads=0)
    model.warm_up()
    scored, seconds = timed(lambda: model.score(requests))
    corrections, floor = timed(lambda: [trees.inplace_predict(each) for each in rows])

    for request in requests[:: len(requests) // 20].to_dict("records"):
        alone, listed = model.recommend(request), scored[scored.job_id == request["job_id"]]
        assert len(listed) == 10 and np.array_equal(alone, listed[alone.columns])
    start = Models.open(Workdir.of(Project.open(config)).live().folder).ranker.model.start
    assert np.isin(
        scored.score, np.concatenate(corrections) + np.concatenate([start.predict(each) for each in rows])
    ).all()
    print(
        f"Simulated: {len(requests):,} requests, {sum(map(len, rows)):,} candidates, {trees.num_boosted_rounds()} trees"
    )
    print_ratio("score", seconds, "inplace_predict", floor, 2, at_most=True)


if __name__ == "__main__":
    main()
