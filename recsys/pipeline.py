"""The jobs that make a release."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from recsys.arrays import times
from recsys.collaborative.archive import Archive
from recsys.collaborative.vintages import fit_times, open_lexicon, write_vintages
from recsys.config import Config
from recsys.errors import InputError
from recsys.evaluation.report import Report
from recsys.features.catalogue import Catalogue
from recsys.features.keys import Vocabulary
from recsys.features.totals import Decay, write_totals
from recsys.learning import boosting
from recsys.progress import stage
from recsys.project import Project
from recsys.rank.models import Models
from recsys.rank.timeline import Timeline
from recsys.rank.training import Findings, train
from recsys.store import repository
from recsys.store.releases import Manifest, Release, Workdir
from recsys.tables.history import History, read_history
from recsys.tables.new import TimeLike, read_time, show_time


def run(project: Project, as_of: TimeLike | None = None) -> Report:
    config = project.config
    boosting.choose_device(config.device)
    with repository.building(project) as (workdir, folder):
        history = _read(project, as_of)
        timeline = Timeline(config, history)
        if not timeline.has_success.any():
            raise InputError("\n".join([_no_success(config), *history.notes]))
        with stage("Building running totals"):
            earlier = timeline.earlier_requests()
            vocabulary = Vocabulary.fit(timeline.schema.given, earlier, config.features)
            decay = Decay.fit(times(earlier["time"]), history.cutoff, config.features)
            release = _start_release(folder, config, history, vocabulary, decay, None)
        models, findings = train(timeline, workdir, release)
        return _finish_release(workdir, release, history, models, findings)


def materialize(project: Project, as_of: TimeLike | None = None) -> Report:
    config = project.config
    Workdir.of(project).live()
    with repository.building(project) as (workdir, folder):
        live = workdir.live()
        _require_same_features(live, config)
        old = live.manifest
        if as_of is not None and read_time(as_of, config, "--as-of") < old.trained_until:
            raise InputError(
                f"The live models learnt from data up to {show_time(old.trained_until, config)}, after --as-of.\n"
                "For a release that knows nothing later, use: recsys run CONFIG --as-of TIME"
            )
        history = _read(project, as_of)
        history = replace(history, cutoff=max(history.cutoff, old.trained_until))  # the sources may have lost rows
        with stage("Building running totals"):
            release = _start_release(folder, config, history, old.vocabulary, old.decay, old)
        if len(fit_times(live.folder)):
            with stage("Computing vectors"):
                _refresh_vectors(live, release, history)
        findings = Findings(notes=[f"The models are those trained in {old.trained_in}."])
        return _finish_release(workdir, release, history, Models.open(live.folder), findings)


def _refresh_vectors(live: Release, release: Release, history: History) -> None:
    """The live towers see today's profiles and each user's latest items."""
    shutil.copytree(live.folder / "models" / "towers", release.folder / "models" / "towers")
    manifest = release.manifest
    archive = Archive(manifest.config, history, open_lexicon(release), manifest.decay.long)
    write_vintages(archive, release.folder, history.cutoff)


def _read(project: Project, as_of: TimeLike | None) -> History:
    cutoff = None if as_of is None else read_time(as_of, project.config, "--as-of")
    with stage("Reading the sources"):
        return read_history(project.config, project.folder, cutoff)


def _start_release(
    folder: Path, config: Config, history: History, vocabulary: Vocabulary, decay: Decay, trained: Manifest | None
) -> Release:
    manifest = Manifest(
        created_at=datetime.now(UTC),
        trained_in=trained.trained_in if trained else folder.name,
        trained_until=trained.trained_until if trained else history.cutoff,
        cutoff=history.cutoff,
        config=config,
        vocabulary=vocabulary,
        decay=decay.centred(int(times(history.requests["time"])[0]), history.cutoff),
        habits=history.habits,
        integer_ids=history.integer_ids,
    )
    release = Release(folder, manifest)
    write_totals(history, release.schema, vocabulary, release.measures, folder)
    return release


def _finish_release(workdir: Workdir, release: Release, history: History, models: Models, findings: Findings) -> Report:
    catalogue = Catalogue(history.item_ids, history.profiles)
    report = Report(
        release=release.name,
        cutoff=show_time(history.cutoff, release.manifest.config),
        requests=len(history.requests),
        interactions=len(history.interactions),
        items=len(catalogue.listed),
        splits=findings.splits,
        notes=history.notes + findings.notes,
    )
    models.save(release.folder)
    catalogue.save(release.folder)
    (release.folder / "report.json").write_text(report.model_dump_json(indent=2), "utf-8")
    with stage("Materializing to the online store"):
        repository.materialize(workdir, release)
    repository.publish(workdir, release)
    return report


def _no_success(config: Config) -> str:
    target = config.target[0]
    known_at = config.interactions.feedback[target].known_at
    return f'No interaction has a true "{target}" with a "{known_at}" before the cutoff, so there is nothing to learn.'


def _require_same_features(live: Release, config: Config) -> None:
    """Sources, filters, criteria and the store may change under a trained model. What it reads may not."""

    def features(config: Config) -> dict[str, object]:
        asking, acted = config.asking, config.interactions
        return {
            "the ids": (config.request_id, asking.user, acted.item),
            "context": (list(asking.context.items()), asking.crosses),
            "feedback": list(acted.feedback.items()),
            "attributes": (
                list(acted.attributes.items()),
                list(config.items.attributes.items()) if config.items else [],
            ),
            "target": config.target,
            "time_kind": config.time_kind,
            "features": config.features,
            "embeddings": config.embeddings,
            "ranker": config.ranker.enabled,
            "exclude_seen": config.exclude_seen,
        }

    trained = features(live.manifest.config)
    if changed := [name for name, setting in features(config).items() if setting != trained[name]]:
        raise InputError(
            f"The config changed in {' and '.join(changed)} since {live.manifest.trained_in} was trained.\n"
            "Train a model on the new features with: recsys run CONFIG"
        )
