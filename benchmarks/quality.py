"""NDCG@10 on a run's own time split, beside implicit's ALS and LightFM on the same lists."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.contest import Contest
from recsys import pipeline
from recsys.config import RankConfig
from recsys.project import Project


def measure(path: Path, folder: Path) -> dict[str, float]:
    given = Project.open(path)
    settings = given.config.model_dump() | {"workdir": str(folder / "work"), "store": {"named": False}}
    settings["evaluation"] |= {"user_share": 0}
    project = Project(RankConfig.model_validate(settings), given.path, given.folder)
    contest, later = Contest.of(project, folder), pipeline.run(project).splits["later"]
    figures = {name: each.ndcg.value for name, each in later.methods.items()}
    return figures | {"implicit ALS": contest.best_of("als"), "LightFM": contest.best_of("lightfm")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, nargs="+")
    for path in parser.parse_args().configs:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(path, Path(folder))
        print(f"{path.parent.name}: {', '.join(f'{name} {value:.3f}' for name, value in figures.items())}", flush=True)


if __name__ == "__main__":
    main()
