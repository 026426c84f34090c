"""Fills a release's folder for `task: rank`."""

import shutil
from dataclasses import replace
from pathlib import Path

from recsys.collaborative.archive import Archive
from recsys.collaborative.vintages import fit_times, open_lexicon, write_vintages
from recsys.config import RankConfig
from recsys.errors import InputError
from recsys.evaluation.details import Details
from recsys.evaluation.drift import Mix, latest
from recsys.evaluation.report import Built, RankReport
from recsys.features.catalogue import Catalogue
from recsys.features.keys import Vocabulary
from recsys.features.measures import Decay
from recsys.features.totals import with_recent, write_totals
from recsys.progress import stage
from recsys.project import Project
from recsys.rank import training
from recsys.rank.models import Models
from recsys.rank.timeline import Timeline
from recsys.store.releases import Manifest, Release
from recsys.store.workdir import Workdir
from recsys.tables.history import History, read_history
from recsys.tables.new import show_time


def train(project: Project[RankConfig], as_of: int | None, workdir: Workdir, folder: Path) -> Built:
    config = project.config
    with stage("Reading the sources"):
        history = read_history(config, project.folder, as_of)
    timeline = Timeline(config, history)
    if not timeline.has_success.any():
        raise InputError("\n".join([_no_success(config), *history.notes]))
    vocabulary = Vocabulary.fit(timeline.schema.given, timeline.earlier_requests(), config.features)
    decay = Decay.fit(history.request_times[timeline.is_earlier], history.cutoff, config.features)
    release = _with_totals(
        Release(folder, Manifest.of(folder, config, history, vocabulary, decay)), history, timeline.checkpoints
    )
    return _finish(release, history, *training.train(timeline, workdir, release))


def refresh(project: Project[RankConfig], as_of: int | None, live: Release, folder: Path) -> Built:
    """The live towers see today's profiles and each user's latest items."""
    with stage("Reading the sources"):
        history = read_history(project.config, project.folder, as_of)
    history = replace(history, cutoff=max(history.cutoff, live.manifest.trained_until))  # rows may have been lost
    release = _with_totals(Release(folder, live.manifest.refreshed(folder, project.config, history)), history, [])
    if len(fit_times(live.folder)):
        with stage("Computing vectors"):
            shutil.copytree(live.folder / "models" / "towers", folder / "models" / "towers")
            archive = Archive(project.config, history, open_lexicon(release), release.manifest.decay.long)
            write_vintages(archive, folder, history.cutoff)
    return _finish(release, history, Models.open(live.folder), training.Findings())


def history_of(release: Release, config: RankConfig, folder: Path) -> History:
    """What the sources say that the release's totals should hold."""
    return read_history(config, folder, release.manifest.cutoff)


def _with_totals(release: Release, history: History, for_training: list[int]) -> Release:
    manifest = release.manifest
    with stage("Building running totals"):
        checkpoints = with_recent(for_training, history.request_times)
        write_totals(history, release.schema, manifest.vocabulary, release.measures, release.folder, checkpoints, True)
    return release


def _finish(release: Release, history: History, models: Models, findings: training.Findings) -> Built:
    catalogue = Catalogue(history.item_ids, history.profiles)
    models.save(release.folder)
    catalogue.save(release.folder)
    report = RankReport(
        release=release.name,
        trained_in=release.name,
        sources=history.accounts,
        cutoff=show_time(history.cutoff, release.manifest.config),
        requests=len(history.requests),
        interactions=len(history.interactions),
        items=len(catalogue.listed),
        splits=findings.splits,
        notes=history.notes + findings.notes,
        details=Details(evidence=findings.evidence, mixes=_mixes(release, history)),
    )
    return Built(release, report, latest(history.requests))


def _mixes(release: Release, history: History) -> list[Mix]:
    values = history.interactions.select(["request", *(f"{slug}_value" for slug in release.schema.feedback)])
    requests, interactions = latest(history.requests), latest(values)
    feedback = zip(release.manifest.config.interactions.feedback, release.schema.feedback, strict=True)
    return [
        *(Mix.of(each.name, requests[each.column], each.kind) for each in release.schema.given),
        *(Mix.of(name, interactions[f"{slug}_value"], "number") for name, slug in feedback),
    ]


def _no_success(config: RankConfig) -> str:
    target = config.target[0]
    known_at = config.interactions.feedback[target].known_at
    return f'No interaction has a true "{target}" with a "{known_at}" before the cutoff, so there is nothing to learn.'
