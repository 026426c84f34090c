"""Trains on the earlier lists, judges on held-out ones, and refits on everything."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from recsys.arrays import lottery, times
from recsys.errors import count
from recsys.evaluation.report import MODEL, Split
from recsys.features.attributes import AttributeEncoding
from recsys.features.keys import Vocabulary
from recsys.features.totals import write_totals
from recsys.learning.boosting import BoostedRanker, choose_device, fit_ranker
from recsys.learning.lists import GradedLists
from recsys.progress import stage
from recsys.rank.catalogue import Catalogue
from recsys.rank.judging import judge_applicants, judge_ranker
from recsys.rank.lists import ListMaker, Lists
from recsys.rank.matcher import Encodings, Matcher
from recsys.rank.models import Models
from recsys.rank.timeline import Timeline, Window
from recsys.store.offline import OfflineTotals
from recsys.store.releases import Release, Workdir
from recsys.store.repository import define_totals

MIN_LISTS = 30
MIN_VALIDATION_LISTS = 10
TREES_UNCHECKED = 30  # where too few lists are left to choose the number by
LEAK_MRR = 0.9
BARRED_SHARE = 0.2


@dataclass
class Findings:
    splits: dict[str, Split] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, split: Split | None) -> None:
        if split:
            self.splits[name] = split


def train(timeline: Timeline, workdir: Workdir, release: Release, totals: OfflineTotals) -> tuple[Models, Findings]:
    config, history, findings = timeline.config, timeline.history, Findings()
    catalogue = Catalogue(history.item_ids, history.profiles)
    matcher = Matcher(config, release.manifest.vocabulary, release.measures, fit_encodings(timeline), catalogue)
    maker = ListMaker(timeline, matcher, totals)
    with stage("Building training lists"):
        retrieved, applied = zip(*map(maker.training_lists, timeline.windows), strict=True)

    # The later requests all read the totals as of the test's start, as if the store had not been refreshed since.
    later = Window(timeline.test_start, history.cutoff)
    with stage("Training and judging on later requests"):
        ranker = _fit_before_test(timeline, retrieved)
        findings.add("later", judge_ranker("Later requests", maker, ranker, [later]))
        if applicants := _fit_before_test(timeline, applied):
            findings.add("applicants", judge_applicants("Applicants to later requests", maker, applicants, later))
    with stage("Refitting on all data"):
        models = Models(
            matcher.encodings,
            _fit(timeline, _graded(retrieved, history.cutoff), _trees(ranker)),
            _fit(timeline, _graded(applied, history.cutoff), _trees(applicants)),
        )
    del retrieved, applied
    if timeline.schema.user and config.evaluation.user_share and models.ranker:
        with stage("Training and judging on held-out users"):
            findings.add("new_users", _judge_new_users(maker, workdir, release, _trees(ranker)))
    findings.notes += _cautions(maker, models, findings)
    return models, findings


def fit_encodings(timeline: Timeline) -> Encodings:
    schema, history, requests = timeline.schema, timeline.history, timeline.earlier_requests()
    profiles, interactions = history.profiles, history.interactions
    is_undated = np.asarray(profiles["valid_from"].is_null())
    profiles = profiles.filter(is_undated | (times(profiles["valid_from"]) < timeline.test_start))
    applications = interactions.select([each.column for each in schema.applicant_attributes])
    applications = applications.filter(times(interactions["time"]) < timeline.test_start)
    return Encodings(
        items=AttributeEncoding.fit(schema, schema.item_attributes, profiles, requests),
        applicants=AttributeEncoding.fit(schema, schema.applicant_attributes, applications, requests),
    )


def _graded(lists: Sequence[Lists], known_before: int) -> list[GradedLists]:
    return list(filter(len, (each.graded(known_before) for each in lists if len(each.pairs))))


def _size(parts: Sequence[GradedLists]) -> int:
    return sum(map(len, parts))


def _trees(model: BoostedRanker | None) -> int:
    return model.trees if model else TREES_UNCHECKED


def _fit(
    timeline: Timeline, parts: Sequence[GradedLists], trees: int, validation: Sequence[GradedLists] = ()
) -> BoostedRanker | None:
    if _size(parts) < MIN_LISTS:
        return None
    config = timeline.config
    trees = min(trees, config.ranker.max_trees)
    return fit_ranker(parts, validation, trees, config.ranker, choose_device(config.device), config.seed)


def _fit_before_test(timeline: Timeline, lists: Sequence[Lists]) -> BoostedRanker | None:
    """Knows nothing from the test's start on. The last lists before it choose the number of trees."""
    parts = _graded([each for each in lists if each.window.start < timeline.test_start], timeline.test_start)
    for held_back in range(1, len(parts) // 2 + 1):
        training, validation = parts[:-held_back], parts[-held_back:]
        if _size(validation) >= max(MIN_VALIDATION_LISTS, _size(parts) // 10) and _size(training) >= MIN_LISTS:
            return _fit(timeline, training, timeline.config.ranker.max_trees, validation)
    return _fit(timeline, parts, TREES_UNCHECKED)


def _judge_new_users(maker: ListMaker, workdir: Workdir, release: Release, trees: int) -> Split | None:
    """The held-out users are taken out of the totals too, so that nothing of theirs is seen anywhere."""
    timeline, config = maker.timeline, maker.timeline.config
    hidden = lottery(timeline.user, config.seed) < config.evaluation.user_share
    earlier = timeline.earlier_requests()
    vocabulary = Vocabulary.fit(timeline.schema, earlier.filter(~hidden[: len(earlier)]), config.features)
    folder = release.folder / "without_users"
    history, snapshots = timeline.history.without_requests(hidden), [window.start for window in timeline.windows]
    write_totals(history, timeline.schema, vocabulary, release.measures, folder, snapshots)
    matcher = replace(maker.matcher, vocabulary=vocabulary)
    maker = ListMaker(timeline, matcher, define_totals(workdir, folder, release.measures))

    lists = [maker.training_lists(window, ~hidden)[0] for window in timeline.windows]
    ranker = _fit(timeline, _graded(lists, timeline.history.cutoff), trees)
    recent = timeline.windows[len(timeline.windows) // 2 :]
    split = judge_ranker("Held-out users", maker, ranker, recent, hidden)
    shutil.rmtree(folder)
    return split


def _share_barred(maker: ListMaker) -> float:
    """Of the later winners, those that `eligible` bars or that `items` lacks."""
    timeline = maker.timeline
    if not (timeline.config.eligible or timeline.config.items):
        return 0
    outcomes = timeline.outcomes(Window(timeline.test_start, timeline.history.cutoff), 1_000)
    asked, winners = maker.ask(timeline.windows[-1], outcomes), outcomes.winners(timeline.history.cutoff)
    return float(np.mean(~np.isin(winners.item, asked.catalogue.listed) | ~asked.meet_rule(winners)))


def _cautions(maker: ListMaker, models: Models, findings: Findings) -> list[str]:
    timeline, notes = maker.timeline, []
    if (barred := _share_barred(maker)) > BARRED_SHARE:
        notes.append(
            f"{barred:.0%} of recent winners could not have been recommended. Check eligible, and the ids in items."
        )
    if timeline.config.requests and (unlabelled := int((~timeline.has_success).sum())):
        notes.append(f"{count(unlabelled, 'request')} with no known success gave no training list.")
    if models.ranker is None:
        notes.append(
            f"There are fewer than {MIN_LISTS} lists to learn from, so no ranker was trained. "
            "Items are ranked by their recent activity in the request's contexts."
        )
    elif "new_users" not in findings.splits and timeline.config.evaluation.user_share:
        reason = "there are too few of them" if timeline.schema.user else "the config names no user column"
        notes.append(f"No users were held out, since {reason}.")
    if later := findings.splits.get("later"):
        mrr = {name: figures.mrr.value for name, figures in later.methods.items()}
        if later.lists >= MIN_LISTS and mrr[MODEL] > LEAK_MRR and mrr["popularity"] < mrr[MODEL] / 2:
            notes.append(
                "Likely leak: the winner comes first almost every time. Check that each context and attribute "
                "was known when the request was made."
            )
    return notes
