"""One data set, cut at the time split's start, in the form that the peers read, with a common way of scoring."""

import json
import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.collaborative.archive import Archive
from recsys.collaborative.lexicon import Lexicon
from recsys.embeddings.data import Descriptions
from recsys.evaluation.metrics import Ranking
from recsys.features.keys import Vocabulary
from recsys.project import Project
from recsys.rank.timeline import Outcomes, Timeline
from recsys.tables.history import read_history

PEERS_PYTHON = os.environ.get("RECSYS_PEERS", ".venv-peers/bin/python")


@dataclass(frozen=True)
class Contest:
    archive: Archive
    start: int
    outcomes: Outcomes
    folder: Path

    @classmethod
    def of(cls, project: Project, folder: Path) -> "Contest":
        """Its lists are those of a run's own "later" split, given the same `evaluation.max_lists`."""
        config, history = project.config, read_history(project.config, project.folder)
        timeline = Timeline(config, history)
        vocabulary = Vocabulary.fit(timeline.schema.given, timeline.earlier_requests(), config.features)
        lexicon = Lexicon.fit(
            config, vocabulary, history.requests, history.item_ids, history.profiles, timeline.earlier_profiles()
        )
        outcomes = timeline.outcomes(timeline.later, config.evaluation.max_lists)
        contest = cls(Archive(config, history, lexicon, half_life=2**62), timeline.test_start, outcomes, folder)
        contest._write()
        return contest

    def _write(self) -> None:
        archive, lexicon = self.archive, self.archive.lexicon
        (events, time), world = archive.events(*archive.spans(self.start)), archive.world(self.start)
        world = replace(world, requests=lexicon.requests.describe(archive.history.requests.read()))
        step = np.unique(time, return_inverse=True)[1]
        frame = pd.DataFrame(
            {"user": events.user, "row": events.row, "item": events.item, "weight": events.weight, "time": step}
        )
        frame.to_parquet(self.folder / "events.parquet")
        user = archive.user_of_request[self.outcomes.request]
        known = np.where(np.isin(user, events.user), user, -1)
        pd.DataFrame({"query": range(len(user)), "user": known}).to_parquet(self.folder / "asked.parquet")

        rows, first = np.unique(events.row, return_index=True)
        items = np.arange(events.item.max() + 1)
        users_from = len(lexicon.requests.tokens) + len(lexicon.profiles.tokens) + 2
        items_from = users_from + len(world.user_id) + 1
        seen_id = np.where(np.isin(items, events.item), items_from + items, -1)
        parts = [
            _tokens("row", rows, world.requests[events.request[first]], 0, users_from + 1 + events.user[first]),
            _tokens(
                "query",
                np.arange(len(user)),
                world.requests[self.outcomes.request],
                0,
                np.where(known < 0, -1, users_from + 1 + known),
            ),
            _tokens("item", items, world.items[items], len(lexicon.requests.tokens) + 1, seen_id),
        ]
        pd.concat(parts).to_parquet(self.folder / "tokens.parquet")
        (self.folder / "settings.json").write_text(json.dumps({"exclude_seen": archive.config.exclude_seen}))

    def best_of(self, peer: str) -> float:
        """NDCG@10 of the peer's best setting, as judged on the test lists themselves, which favours it."""
        subprocess.run([PEERS_PYTHON, Path(__file__).parent / "peers/fit.py", peer, self.folder], check=True)
        lists = (pd.read_parquet(path).sort_values(["query", "rank"]) for path in self.folder.glob(f"{peer}-*.parquet"))
        return max(self.ndcg(each["query"].to_numpy(), each["item"].to_numpy()) for each in lists)

    def ndcg(self, query: np.ndarray, item: np.ndarray) -> float:
        winners = self.outcomes.winners(self.archive.history.cutoff)
        return float(Ranking(query, item, winners.request, winners.item, len(self.outcomes)).ndcg(10).mean())


def _tokens(kind: str, ids: np.ndarray, described: Descriptions, offset: int, own: np.ndarray) -> pd.DataFrame:
    """The same tokens that our towers get, and the id's own unless it is -1."""
    row, column = np.nonzero(described.tokens)
    token = np.r_[described.tokens[row, column] + offset, own[own >= 0]]
    return pd.DataFrame({"kind": kind, "id": np.r_[ids[row], ids[own >= 0]], "token": token})
