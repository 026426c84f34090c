"""Two layers beside one model, under both ways of splitting the owners: the mean squared error of the logarithm."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from recsys.evaluation.metrics import mean
from recsys.features.measures import PriceMeasures
from recsys.price.building import manifest_for
from recsys.price.judging import Trial
from recsys.price.ledger import soundness
from recsys.price.market import levels_of
from recsys.project import Project
from recsys.shards import Shards
from recsys.store.workdir import Workdir
from recsys.tables.records import read_records


def squared_errors(project: Project, scheme: str, seed: int) -> dict[str, tuple[np.ndarray, ...]]:
    """For each split: the layers' errors, the single model's, and the owners. Both schemes hold out the same 4%."""
    given = project.config
    config = given.model_copy(
        update={
            "seed": seed,
            "layers": given.layers.model_copy(update={"scheme": scheme}),
            "evaluation": given.evaluation.model_copy(update={"owner_share": given.layers.shares[2]}),
        }
    )
    read, errors = read_records(config, project.folder), {}
    with tempfile.TemporaryDirectory() as name:
        workdir = Workdir(Path(name))
        workdir.feature_repo.mkdir()
        measures = PriceMeasures(manifest_for(read, config, workdir.root).decay)
        trial = Trial.run(read, config, measures, workdir, workdir.root / "trial")
        for split, rows in trial.held_out.items():
            (levels, quotes), records = trial.levels(rows), read.table.take(rows)
            actual = levels_of(records, config)
            kept = soundness(Shards.of(records), actual - quotes.blind, trial.fit.layers.absurd_beyond)
            squared = [((levels[method] - actual) ** 2)[kept] for method in ("tailored", "single model")]
            errors[split] = *squared, trial.group[rows[kept]]
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    project = Project.open(arguments.config)
    print(f"{'':<22}{'layers':>8}{'single':>8}  Ratio")
    for scheme in ("holdout", "crossfit"):
        runs = [squared_errors(project, scheme, seed) for seed in range(arguments.seeds)]
        for split in runs[0]:
            layered, single, owner = (np.concatenate(each) for each in zip(*(run[split] for run in runs), strict=True))
            ratio = layered.mean() / single.mean()
            margin = mean((layered - ratio * single) / single.mean(), owner).margin
            print(f"{scheme:<10}{split:<12}{layered.mean():>8.4f}{single.mean():>8.4f}  {ratio:.2f} ±{margin:.2f}")


if __name__ == "__main__":
    main()
