"""One fit of both price layers against CatBoost's default fit, and the error of each on the same later records."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from catboost import CatBoostRegressor

from benchmarks.common import print_ratio, timed
from recsys.arrays import times
from recsys.features.measures import PriceMeasures
from recsys.price.building import manifest_for
from recsys.price.market import levels_of
from recsys.price.splits import start_of_last
from recsys.price.training import fit_layers
from recsys.project import Project
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.simulate.demo import SALARIES
from recsys.store.workdir import Workdir
from recsys.tables.records import read_records


def for_catboost(records: pa.Table, schema: Schema) -> pd.DataFrame:
    """The owner, the time and the contexts. Text is a category, which is CatBoost's quicker way with it."""
    frame = records.select(["owner", *(each.column for each in schema.given)]).to_pandas()
    labels = frame.select_dtypes(object).columns
    return frame.astype(dict.fromkeys(labels, str)).assign(time=times(records["time"]))


def measure(project: Project, folder: Path) -> None:
    config, read, workdir = project.config, read_records(project.config, project.folder), Workdir(folder)
    workdir.feature_repo.mkdir()
    manifest, start = manifest_for(read, config, folder), start_of_last(time := times(read.table["time"]), 0.1)
    seen, later = read.table.filter(time < start), read.table.filter(time >= start)

    def fit(records: Shards, name: str):
        measures = PriceMeasures(manifest.decay)
        return fit_layers(
            records, start, config, manifest.vocabulary, measures, workdir, folder / name, for_any_time=True
        )

    fit(Shards.of(seen.slice(0, min(len(seen), 2_000))), "imports")
    ours, our_seconds = timed(lambda: fit(seen, "fit"))
    seen, later = seen.read(), later.read()
    frame = for_catboost(seen, Schema.of(config))
    peer = CatBoostRegressor(cat_features=list(frame.select_dtypes(object)), verbose=False, allow_writing_files=False)
    peer.copy().set_params(iterations=5).fit(frame[:300], levels_of(seen[:300], config))
    _, peer_seconds = timed(lambda: peer.fit(frame, levels_of(seen, config)))

    guesses = [
        peer.predict(for_catboost(later, Schema.of(config))),
        ours.layers.quote(later, np.full(len(later), start), ours.ledger, ours.reader).tailored,
    ]
    theirs, own = (np.abs(each - levels_of(later, config)).mean() for each in guesses)
    print(f"{len(seen):,} records. The error on later ones: CatBoost {theirs:.3f}, ours {own:.3f}")
    assert own < 1.02 * theirs
    print_ratio("CatBoost's default fit", peer_seconds, "Both layers, with totals, peers and intervals", our_seconds, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, nargs="?", help="by default, simulated salaries")
    parser.add_argument("--records", type=int, default=30_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure(Project.open(arguments.config or SALARIES.write(Path(name, "data"), arguments.records)), Path(name))


if __name__ == "__main__":
    main()
