"""The jobs that make a release. What differs between the tasks is in `rank/building.py` and `price/building.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType

import numpy as np

from recsys.arrays import timestamps
from recsys.config import Config, PriceConfig
from recsys.errors import InputError
from recsys.evaluation.report import Built, Report, read_report, sharp_falls
from recsys.learning.trees import choose_device
from recsys.loading import open_release
from recsys.price import building as pricing
from recsys.progress import stage
from recsys.project import Project
from recsys.rank import building as ranking
from recsys.reporting.page import render_page
from recsys.spreading import joined
from recsys.store import repository
from recsys.store.address import reaching_the_store
from recsys.store.releases import Release
from recsys.store.retention import tidy
from recsys.store.stamped import replace_text
from recsys.store.state import State
from recsys.store.workdir import Workdir
from recsys.tables.new import TimeLike, read_time, show_time


def run(project: Project, as_of: TimeLike | None = None, publish: bool = True) -> Report:
    config, cutoff = project.config, _cutoff(project.config, as_of)
    choose_device(config.device)
    with _building(project) as workdir:
        report = _finish(workdir, builder(config).train(project, cutoff, workdir, workdir.new_release_folder()))
        with workdir.changing(sound_only=True) as state:
            reason = "an experiment is running" if state.experiment else _fall(workdir, state, report, config)
            return _retain(workdir, state, [report], config, publish, reason)


def materialize(project: Project, as_of: TimeLike | None = None, publish: bool = True) -> Report:
    """In an experiment both sides are refreshed, so that neither wins by being the fresher."""
    config, cutoff = project.config, _cutoff(project.config, as_of)
    Workdir.of(project).live()
    with _building(project) as workdir:
        before = workdir.state
        bases = [workdir.release(name) for name in before.served[: 2 if publish else 1]]
        if all(_changes(base, config) for base in bases):
            raise InputError(
                f"The config changed in {' and '.join(_changes(bases[0], config))} since "
                f"{bases[0].manifest.trained_in} was trained.\n"
                "Train a model on the new features with: recsys run CONFIG"
            )
        reports = [_refresh(project, cutoff, workdir, base) for base in bases]
        with workdir.changing(sound_only=True) as state:
            reason = _fall(workdir, state, reports[0], config)
            if (state.live, state.experiment) != (before.live, before.experiment):
                reason = "the live release or the experiment was changed while it was being built"
            return _retain(workdir, state, reports, config, publish, reason)


def builder(config: Config) -> ModuleType:
    return pricing if isinstance(config, PriceConfig) else ranking


@contextmanager
def _building(project: Project) -> Iterator[Workdir]:
    """Unless a release is retained, no trace of it stays."""
    workdir = Workdir.of(project)
    with workdir.building(project):
        if workdir.redis_url:
            with reaching_the_store():  # now, and not after an hour of training
                workdir.address.client().ping()
        tidy(workdir)
        try:
            with joined(project.config.cluster, workdir.root):
                yield workdir
        finally:
            tidy(workdir)


def _cutoff(config: Config, as_of: TimeLike | None) -> int | None:
    return None if as_of is None else read_time(as_of, config, "--as-of")


def _changes(base: Release, config: Config) -> list[str]:
    trained = base.manifest.config
    if trained.task != config.task:
        return ["task"]
    return [name for name, setting in config.model_inputs.items() if setting != trained.model_inputs[name]]


def _refresh(project: Project, cutoff: int | None, workdir: Workdir, base: Release) -> Report:
    config, trained = project.config, base.manifest
    if cutoff is not None and cutoff < trained.trained_until:
        raise InputError(
            f"The models learnt from data up to {show_time(trained.trained_until, config)}, after --as-of.\n"
            "For a release that knows nothing later, use: recsys run CONFIG --as-of TIME"
        )
    if _changes(base, config):  # the config describes the experiment's other side
        project = replace(
            project, config=trained.config.with_sources_of(config).model_copy(update={"store": config.store})
        )
    built = builder(config).refresh(project, cutoff, base, workdir.new_release_folder())
    return _finish(workdir, built).with_figures_of(read_report(base.folder))


def _finish(workdir: Workdir, built: Built) -> Report:
    """Fills the online store, and tries the release on the latest rows."""
    release, report = built.release, built.report
    release.save()
    with stage("Materializing to the online store"):
        repository.materialize(workdir, release)
    with stage("Trying the release on the latest rows"):
        model = open_release(workdir, release, release.manifest.config)
        now = timestamps(np.full(len(built.latest), model.present))
        report = report.with_details(
            exhibits=model.exhibits(built.latest.drop_columns("time").append_column("time", now))
        )
    if live := workdir.sound_state().live:
        report = report.with_drift_since(read_report(workdir.release(live).folder))
    return report


def _fall(workdir: Workdir, state: State, report: Report, config: Config) -> str | None:
    live = state.live and read_report(workdir.release(state.live).folder)
    falls = sharp_falls(report, live, config.store.hold_back) if live else []
    return f"against {state.live}, {', and '.join(falls)}" if falls else None


def _retain(
    workdir: Workdir, before: State, reports: list[Report], config: Config, publish: bool, reason: str | None
) -> Report:
    """The first is to go live, and the last to take over any experiment. Returns the first's report."""
    is_live, held_back, state = publish and not reason, reason if publish else None, before
    reports = [each.model_copy(update={"held_back": held_back}) for each in (reports if is_live else reports[:1])]
    for report in reports:
        release = workdir.release(report.release)
        replace_text(release.folder / "report.json", report.model_dump_json(exclude={"is_live", "page"}))
        replace_text(release.folder / "report.html", render_page(report, release.manifest))
        state = state.with_release(report.release)
    if is_live:
        experiment = state.experiment and state.experiment.model_copy(update={"release": reports[-1].release})
        state = state.with_live(reports[0].release).with_experiment(experiment)
    repository.switch(workdir, state.pruned(config.store.keep, before))
    page = workdir.release(reports[0].release).folder / "report.html"
    return reports[0].model_copy(update={"is_live": is_live, "page": str(page)})
