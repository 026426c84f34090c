"""Ranks held-out lists with a model and with the baselines."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from recsys.arrays import Floats, Ints, Mask, best_in_lists, slices
from recsys.evaluation.metrics import Ranking
from recsys.evaluation.report import MODEL, Split
from recsys.features.keys import Pairs
from recsys.learning.boosting import BoostedRanker
from recsys.rank.criteria import Criteria
from recsys.rank.lists import ListMaker
from recsys.rank.models import predict
from recsys.rank.retrieval import first_allowed, retrieve
from recsys.rank.timeline import Window

_POPULARITY = {"recent popularity": "successes_short", "popularity": "successes"}
_LISTS_AT_ONCE = 1_500


@dataclass
class _Tally:
    """Ranked lists, gathered window by window."""

    ranked: dict[str, list[Pairs]] = field(default_factory=lambda: defaultdict(list))
    requests: list[Ints] = field(default_factory=list)

    def add(self, requests: Ints, ranked: dict[str, Pairs], kept: Ints) -> None:
        """Only the `kept` lists are judged."""
        before = sum(map(len, self.requests))
        for name, pairs in ranked.items():
            pairs = pairs[np.isin(pairs.request, kept)]
            self.ranked[name].append(Pairs(before + np.searchsorted(kept, pairs.request), pairs.item))
        self.requests.append(requests[kept])

    def split(self, title: str, maker: ListMaker, candidates: str | None) -> Split | None:
        if not sum(map(len, self.requests)):
            return None
        user = maker.timeline.user[np.concatenate(self.requests)]
        joined = {name: Pairs.joined(parts) for name, parts in self.ranked.items()}
        winners = joined.pop("winners")
        rankings = {
            name: Ranking(pairs.request, pairs.item, winners.request, winners.item, len(user))
            for name, pairs in joined.items()
        }
        top, items = maker.matcher.config.evaluation.top, len(maker.matcher.catalogue.listed)
        return Split.judge(title, rankings, rankings[candidates] if candidates else None, user, top, items)


def judge_ranker(
    title: str, maker: ListMaker, model: BoostedRanker | None, windows: list[Window], among: Mask | None = None
) -> Split | None:
    """Every item competes, and a winner that was not retrieved is a miss."""
    config, tally = maker.matcher.config, _Tally()
    top = config.evaluation.top
    for window in windows:
        outcomes = maker.timeline.outcomes(window, -(-config.evaluation.max_lists // len(windows)), among)
        if not len(outcomes):
            continue
        asked, everyone = maker.ask(window, outcomes), np.arange(len(outcomes))
        candidates = retrieve(asked, max(config.ranker.candidates, top))
        scores = [predict(model, maker.matcher.matrix(asked, part)) for part in _in_parts(candidates, len(outcomes))]
        ranked = {MODEL: _best(candidates, np.concatenate([[], *scores]), top), "retrieval alone": candidates}
        for name, popularity in _popularity(maker, asked).items():
            ranked[name] = first_allowed(asked, everyone, np.argsort(-popularity, kind="stable"), top)
        tally.add(outcomes.request, ranked | {"winners": outcomes.winners(maker.timeline.history.cutoff)}, everyone)
    return tally.split(title, maker, "retrieval alone")


def judge_applicants(title: str, maker: ListMaker, model: BoostedRanker, window: Window) -> Split | None:
    """Only lists with both a winner and a loser say anything."""
    config, tally = maker.matcher.config, _Tally()
    outcomes = maker.timeline.outcomes(window, config.evaluation.max_lists)
    asked = maker.ask(window, outcomes)
    pairs, applications = maker.applicants(asked, outcomes)
    if not len(pairs):
        return None
    matrix = maker.matcher.matrix(asked, pairs, applications)
    scores = {MODEL: predict(model, matrix), "retrieval alone": predict(None, matrix)}
    scores |= {name: popularity[pairs.item] for name, popularity in _popularity(maker, asked).items()}
    won = np.isin(pairs.codes, outcomes.winners(maker.timeline.history.cutoff).codes)
    ranked = {name: _best(pairs, score, config.evaluation.top) for name, score in scores.items()}
    tally.add(
        outcomes.request, ranked | {"winners": pairs[won]}, np.intersect1d(pairs.request[won], pairs.request[~won])
    )
    return tally.split(title, maker, None)


def _in_parts(pairs: Pairs, lists: int) -> Iterable[Pairs]:
    parts = (
        pairs[slice(*np.searchsorted(pairs.request, [run.start, run.stop]))] for run in slices(lists, _LISTS_AT_ONCE)
    )
    return filter(len, parts)


def _best(pairs: Pairs, scores: Floats, top: int) -> Pairs:
    return Pairs(*best_in_lists(pairs.request, pairs.item, scores, pairs.request.max(initial=0) + 1, top)[:2])


def _popularity(maker: ListMaker, asked: Criteria) -> dict[str, Floats]:
    """Every item's successes as of the window's start, recent and all-time."""
    items = np.arange(len(asked.catalogue.ids))
    totals = maker.reader.read(asked.batch.keys, np.full(len(items), asked.batch.overall_key[0]), items)
    return {name: totals[:, maker.matcher.measures[measure]] for name, measure in _POPULARITY.items()}
