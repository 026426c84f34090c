"""Ranks held-out lists with the rankers and with the baselines."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from recsys.arrays import Floats, Ints, Mask, best_in_lists, slices
from recsys.evaluation.details import Breakdown, Slice, breakdowns
from recsys.evaluation.metrics import Ranking, mean
from recsys.evaluation.report import MODEL, Split
from recsys.features.keys import Pairs
from recsys.learning.boosting import BoostedRanker
from recsys.rank.lists import ListMaker, applicants
from recsys.rank.matcher import Asked, Ranker, activity
from recsys.rank.retrieval import first_allowed
from recsys.rank.timeline import Window

_POPULARITY = {"recent popularity": "successes_short", "popularity": "successes"}
_RETRIEVAL = "retrieval alone"
_LISTS_AT_ONCE = 1_000


@dataclass
class Tally:
    """Ranked lists and their winners, gathered window by window. Lists are numbered as they come."""

    maker: ListMaker
    _parts: dict[str, list[Pairs]] = field(default_factory=lambda: defaultdict(list))
    _requests: list[Ints] = field(default_factory=list)

    def add(self, requests: Ints, ranked: Mapping[str, Pairs]) -> None:
        before = sum(map(len, self._requests))
        for name, pairs in ranked.items():
            self._parts[name].append(Pairs(before + pairs.request, pairs.item))
        self._requests.append(requests)

    @property
    def requests(self) -> Ints:
        return np.concatenate(self._requests)

    @property
    def winners(self) -> Pairs:
        return Pairs.joined(self._parts["winners"])

    def split(self, title: str, published: str = MODEL, counted: Mask | None = None) -> Split | None:
        """Judges the lists that have one of the `counted` winners, by those winners alone."""
        if not self._requests or not len(winners := self.winners if counted is None else self.winners[counted]):
            return None
        lists, ranking = np.unique(winners.request), partial(self._ranking, winners)
        names = [name for name in self._parts if name != "winners" and not name.endswith("candidates")]
        candidates = ranking(name) if (name := f"{published} candidates") in self._parts else None
        matcher, user = self.maker.matcher, self.maker.timeline.user[self.requests[lists]]
        rankings = {name: ranking(name) for name in names}
        return Split.judge(
            title, rankings, published, candidates, user, matcher.config.evaluation.top, len(matcher.catalogue.listed)
        )

    def breakdowns(self, model: str, baseline: str) -> list[Breakdown]:
        timeline, requests = self.maker.timeline, self.requests[np.unique(self.winners.request)]
        ndcg = [self._ranking(self.winners, name).ndcg(timeline.config.evaluation.top) for name in (model, baseline)]

        def judge(label: str, lists: Mask) -> Slice:
            ours, theirs = (mean(each[lists], timeline.user[requests[lists]]) for each in ndcg)
            return Slice(label=label, rows=lists.sum(), model=ours, baseline=theirs)

        return breakdowns(timeline.history.requests.take(requests), timeline.config, judge)

    def _ranking(self, winners: Pairs, name: str) -> Ranking:
        lists, pairs = np.unique(winners.request), Pairs.joined(self._parts[name])
        pairs = pairs[np.isin(pairs.request, lists)]
        owners = [np.searchsorted(lists, each.request) for each in (pairs, winners)]
        return Ranking(owners[0], pairs.item, owners[1], winners.item, len(lists))


def judge(
    maker: ListMaker, rankers: Mapping[str, Ranker], windows: list[Window], known_before: int, among: Mask | None = None
) -> Tally:
    """Every item competes, and a winner that was not retrieved is a miss."""
    matcher, tally = maker.matcher, Tally(maker)
    top, most = matcher.config.evaluation.top, max(matcher.config.ranker.candidates, matcher.config.evaluation.top)
    for window in windows:
        outcomes = maker.timeline.outcomes(window, -(-matcher.config.evaluation.max_lists // len(windows)), among)
        winners = outcomes.winners(known_before)
        popularity: dict[str, Floats] = {}
        for run in slices(len(outcomes), _LISTS_AT_ONCE):
            asked = maker.ask(window, outcomes.request[run], most)
            popularity, ranked = popularity or _popularity(maker, asked), {}
            for name, ranker in rankers.items():
                candidates = ranked[f"{name} candidates"] = asked.candidates(ranker.method)
                ranked[name] = _best(candidates, matcher.scores(asked, candidates, ranker).values, top)
            ranked[_RETRIEVAL] = asked.retrieved
            for name, successes in popularity.items():
                ranked[name] = first_allowed(
                    asked, np.arange(len(asked.batch)), np.argsort(-successes, kind="stable"), top
                )
            own = winners[(winners.request >= run.start) & (winners.request < run.stop)]
            tally.add(outcomes.request[run], ranked | {"winners": Pairs(own.request - run.start, own.item)})
    return tally


def judge_applicants(maker: ListMaker, model: BoostedRanker, window: Window) -> Tally:
    """Only lists with both a winner and a loser say anything."""
    config, tally = maker.matcher.config, Tally(maker)
    outcomes = maker.timeline.outcomes(window, config.evaluation.max_lists)
    asked = maker.ask(window, outcomes.request)
    pairs, applications = applicants(asked, outcomes, maker.timeline.applications)
    if len(pairs):
        matrix = maker.matcher.matrix(asked, pairs, applications=applications)
        scores = {MODEL: model.predict(matrix.values), _RETRIEVAL: activity(matrix)}
        scores |= {name: successes[pairs.item] for name, successes in _popularity(maker, asked).items()}
        won = np.isin(pairs.codes, outcomes.winners(maker.timeline.history.cutoff).codes)
        ranked = {name: _best(pairs, score, config.evaluation.top) for name, score in scores.items()}
        tally.add(outcomes.request, ranked | {"winners": pairs[won & np.isin(pairs.request, pairs.request[~won])]})
    return tally


def _best(pairs: Pairs, scores: Floats, top: int) -> Pairs:
    return Pairs(*best_in_lists(pairs.request, pairs.item, scores, pairs.request.max(initial=0) + 1, top)[:2])


def _popularity(maker: ListMaker, asked: Asked) -> dict[str, Floats]:
    """Every item's successes as of the window's start, recent and all-time."""
    items = np.arange(len(asked.catalogue.ids))
    totals = maker.reader.read(asked.batch.keys, np.full(len(items), asked.batch.overall_key[0]), items)
    return {name: totals[:, maker.matcher.measures[measure]] for name, measure in _POPULARITY.items()}
