"""Trains on the earlier lists, chooses on the last of them, judges on held-out ones, and refits on everything."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from recsys.arrays import lottery, times
from recsys.evaluation.details import Evidence
from recsys.evaluation.report import MODEL, Split
from recsys.features.attributes import AttributeEncoding
from recsys.features.catalogue import Catalogue
from recsys.features.keys import Vocabulary
from recsys.features.totals import write_totals
from recsys.learning.boosting import BoostedRanker, fit_ranker
from recsys.learning.trees import choose_device
from recsys.progress import stage
from recsys.rank.cautions import cautions
from recsys.rank.judging import Tally, judge, judge_applicants
from recsys.rank.lists import MIN_LISTS, ListMaker, Lists
from recsys.rank.matcher import Encodings, Matcher, Method, Ranker
from recsys.rank.models import Models
from recsys.rank.timeline import Timeline, Window
from recsys.rank.towers import TowerSchedule
from recsys.store.releases import Release
from recsys.store.repository import define_totals
from recsys.store.workdir import Workdir

MIN_VALIDATION_LISTS = 10
TREES_UNCHECKED = 50  # where too few lists are left to choose the number by


@dataclass
class Findings:
    splits: dict[str, Split] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)

    def add(self, name: str, split: Split | None) -> None:
        if split:
            self.splits[name] = split


def train(timeline: Timeline, workdir: Workdir, release: Release) -> tuple[Models, Findings]:
    config, history, findings = timeline.config, timeline.history, Findings()
    catalogue, towers = Catalogue(history.item_ids, history.profiles), TowerSchedule(timeline, workdir)
    matcher = Matcher(config, release.manifest.vocabulary, release.measures, fit_encodings(timeline), catalogue)
    if config.embeddings.enabled:
        matcher = towers.for_release(matcher, release.folder)
    maker = ListMaker(timeline, matcher, define_totals(workdir, release.folder, release.measures))

    if config.ranker.enabled:
        models = _train_rankers(maker, findings)
        if timeline.schema.user and config.evaluation.user_share and models.ranker != Ranker("context only"):
            with stage("Training and judging on held-out users"):
                findings.add("new_users", _judge_new_users(maker, towers, release.folder / "held_out", models.ranker))
    else:
        models = Models(matcher.encodings, Ranker("collaborative only"), None)
        with stage("Judging on later requests"):
            _add_later(findings, judge(maker, {MODEL: models.ranker}, [timeline.later], history.cutoff), MODEL)
    findings.notes += cautions(maker, models.ranker, findings.splits)
    return models, findings


def fit_encodings(timeline: Timeline) -> Encodings:
    schema, interactions, requests = timeline.schema, timeline.history.interactions, timeline.earlier_requests()
    is_earlier = interactions.mask("time", lambda time: times(time) < timeline.test_start)
    applications = timeline.applications.sample(is_earlier)
    return Encodings(
        items=AttributeEncoding.fit(schema, schema.item_attributes, timeline.earlier_profiles(), requests),
        applicants=AttributeEncoding.fit(schema, schema.applicant_attributes, applications, requests),
    )


def _train_rankers(maker: ListMaker, findings: Findings) -> Models:
    timeline, cutoff = maker.timeline, maker.timeline.history.cutoff
    with stage("Building training lists"):
        retrieved, applied = zip(*maker.training_lists(timeline.windows), strict=True)

    with stage("Training and judging on later requests"):
        rankers, method = _fit_and_choose(maker, retrieved)
        published = method if len(rankers) > 1 else MODEL
        named = {name if len(rankers) > 1 else MODEL: ranker for name, ranker in rankers.items()}
        _add_later(findings, judge(maker, named, [timeline.later], cutoff), published)
        if applicants := _fit_before_test(timeline, applied, _validation_windows(timeline, applied)):
            findings.add(
                "applicants", judge_applicants(maker, applicants, timeline.later).split("Applicants to later requests")
            )

    with stage("Refitting on all data"):
        return Models(
            maker.matcher.encodings,
            _refit(timeline, retrieved, rankers[method]),
            _fit(timeline, applied, cutoff, _trees(applicants)),
        )


def _fit_and_choose(maker: ListMaker, lists: Sequence[Lists]) -> tuple[dict[Method, Ranker], Method]:
    """The blend and its two parts, and whichever does best on the last lists before the test."""
    timeline = maker.timeline
    validation = _validation_windows(timeline, lists)
    context = _fit_before_test(timeline, [each.context_only() for each in lists], validation)
    if maker.matcher.vintages is None or context is None or not validation:
        return {"context only": Ranker("context only", context)}, "context only"
    rankers: dict[Method, Ranker] = {
        "blend": Ranker("blend", _fit_before_test(timeline, lists, validation)),
        "context only": Ranker("context only", context),
        "collaborative only": Ranker("collaborative only"),
    }
    split = judge(maker, {str(name): each for name, each in rankers.items()}, validation, timeline.test_start).split(
        "", "blend"
    )
    return rankers, max(rankers, key=lambda name: split.methods[name].ndcg.value if split else 0)


def _validation_windows(timeline: Timeline, lists: Sequence[Lists]) -> list[Window]:
    """The fewest last windows before the test that hold enough lists, if that leaves enough to train on."""
    earlier = [each for each in lists if each.window.start < timeline.test_start]
    sizes = [each.count(timeline.test_start) for each in earlier]
    for first in range(len(earlier) - 1, (len(earlier) - 1) // 2, -1):
        if sum(sizes[first:]) >= max(MIN_VALIDATION_LISTS, sum(sizes) // 10) and sum(sizes[:first]) >= MIN_LISTS:
            return [each.window for each in earlier[first:]]
    return []


def _fit_before_test(timeline: Timeline, lists: Sequence[Lists], validation: list[Window]) -> BoostedRanker | None:
    """Knows nothing from the test's start on."""
    training = [each for each in lists if each.window.start < timeline.test_start and each.window not in validation]
    watched = [each for each in lists if each.window in validation]
    return _fit(timeline, training, timeline.test_start, timeline.config.ranker.max_trees, watched)


def _fit(
    timeline: Timeline, lists: Sequence[Lists], known_before: int, trees: int, validation: Sequence[Lists] | None = None
) -> BoostedRanker | None:
    config = timeline.config
    parts, watched = (
        [each.graded(known_before) for each in group if each.count(known_before)] for group in (lists, validation or [])
    )
    if sum(map(len, parts)) < MIN_LISTS:
        return None
    trees = min(TREES_UNCHECKED if validation is not None and not watched else trees, config.ranker.max_trees)
    return fit_ranker(parts, watched, trees, config.ranker, choose_device(config.device), config.seed)


def _trees(model: BoostedRanker | None) -> int:
    return model.trees if model else TREES_UNCHECKED


def _refit(timeline: Timeline, lists: Sequence[Lists], like: Ranker) -> Ranker:
    if like.method == "collaborative only":
        return like
    lists = lists if like.method == "blend" else [each.context_only() for each in lists]
    model = _fit(timeline, lists, timeline.history.cutoff, _trees(like.model))
    return Ranker(like.method if model else "context only", model)


def _add_later(findings: Findings, tally: Tally, published: str) -> None:
    """The time split, and its two cold starts."""
    findings.add("later", tally.split("Later requests", published))
    if later := findings.splits.get("later"):
        findings.evidence = Evidence(breakdowns=tally.breakdowns(published, later.best_baseline))
        timeline, winners = tally.maker.timeline, tally.winners
        is_old_user, is_old_item = timeline.before_the_test()
        if timeline.schema.user:
            is_new = ~is_old_user[timeline.user[tally.requests[winners.request]]]
            findings.add("later_new_users", tally.split("Later requests from new users", published, is_new))
        is_new = ~is_old_item[winners.item]
        findings.add("later_new_items", tally.split("Later requests won by new items", published, is_new))


def _judge_new_users(maker: ListMaker, towers: TowerSchedule, folder: Path, like: Ranker) -> Split | None:
    """The held-out users are taken out of the totals and the towers too, so that nothing of theirs is seen anywhere."""
    timeline, config, measures = maker.timeline, maker.timeline.config, maker.matcher.measures
    hidden = lottery(timeline.user, config.seed) < config.evaluation.user_share
    history = timeline.history.without_requests(hidden)
    earlier = history.requests.sample(timeline.is_earlier & ~hidden)
    vocabulary = Vocabulary.fit(timeline.schema.given, earlier, config.features)
    write_totals(history, timeline.schema, vocabulary, measures, folder, timeline.checkpoints)
    matcher = replace(maker.matcher, vocabulary=vocabulary, vintages=None)
    if like.method != "context only":
        matcher = towers.without_users(matcher, history, folder)
    maker = ListMaker(timeline, matcher, define_totals(towers.workdir, folder, measures))

    windows = [] if like.method == "collaborative only" else timeline.windows
    ranker = _refit(timeline, [retrieved for retrieved, _ in maker.training_lists(windows, ~hidden)], like)
    recent = timeline.windows[len(timeline.windows) // 2 :]
    split = judge(maker, {MODEL: ranker}, recent, history.cutoff, hidden).split("Held-out users")
    shutil.rmtree(folder)
    return split
