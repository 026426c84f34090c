"""How long the towers take on each user's last event, beside three epochs of RecTools' SASRec."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import timed
from benchmarks.contest import Contest
from recsys.collaborative.fitting import Fitter
from recsys.embeddings.towers import open_towers
from recsys.embeddings.training import COOLING
from recsys.embeddings.vectors import item_vectors, user_vectors
from recsys.project import Project


def our_figure(contest: Contest) -> float:
    archive, towers = contest.archive, open_towers(contest.folder / f"{contest.start}.safetensors")
    events, world = archive.events(*archive.spans(contest.start))[0], archive.world(contest.start)
    users, items = archive.user_of_request[contest.outcomes.request], item_vectors(towers, world)
    scores = user_vectors(towers, world, events, items, users) @ items.T
    query = np.full(len(world.user_id), -1)
    query[users] = np.arange(len(users))
    had = events[query[events.user] >= 0]
    scores[query[had.user], had.item] = -np.inf
    return contest.ndcg(np.repeat(np.arange(len(users)), 10), np.argsort(-scores, axis=1)[:, :10].ravel())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="with time_kind: position and exclude_seen")
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    given = Project.open(arguments.config)
    every_user = given.config.evaluation.model_copy(update={"max_lists": 10**9})
    project = Project(given.config.model_copy(update={"evaluation": every_user}), given.path, given.folder)
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest.of(project, Path(folder))
        fitter = Fitter(contest.archive, contest.folder, False, arguments.epochs / (1 + COOLING))
        _, seconds = timed(lambda: fitter.fit([contest.start]))
        print(f"Towers, {arguments.epochs} epochs: NDCG@10 {our_figure(contest):.3f} in {seconds:.0f} s", flush=True)
        figure = contest.best_of("sasrec")
        theirs = json.loads((contest.folder / "sasrec.json").read_text())["seconds"]
    print(
        f"RecTools' SASRec, 3 epochs: NDCG@10 {figure:.3f} in {theirs:.0f} s\nRatio of times: {theirs / seconds:.1f}x"
    )


if __name__ == "__main__":
    main()
