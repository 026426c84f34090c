"""What an operator does between runs. None of it waits for a run, or needs the sources."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel

from recsys.errors import InputError, StoreError
from recsys.evaluation.report import Headline, read_report
from recsys.progress import log, stage
from recsys.project import Project
from recsys.store.stamped import replace_text
from recsys.store.state import Experiment, State
from recsys.store.workdir import Workdir
from recsys.tables.new import read_ids

MAX_BLOCKED = 1_000_000

Status = Literal["live", "in experiment", "held back", "retained"]


class ReleaseSummary(BaseModel, frozen=True):
    release: str
    status: Status
    created_at: datetime
    trained_in: str
    cutoff: str
    sizes: dict[str, int]
    headline: Headline | None
    held_back: str | None


def releases(project: Project) -> list[ReleaseSummary]:
    workdir = Workdir.of(project)
    state = workdir.sound_state()

    def summary(name: str) -> ReleaseSummary:
        release = workdir.release(name)
        report = read_report(release.folder)
        return ReleaseSummary(
            release=name,
            status=_status(name, state, bool(report.held_back)),
            created_at=release.manifest.created_at,
            trained_in=release.manifest.trained_in,
            cutoff=report.cutoff,
            sizes=report.sizes,
            headline=report.headline,
            held_back=report.held_back,
        )

    return [summary(name) for name in state.retained]


def _status(name: str, state: State, was_held: bool) -> Status:
    if name in state.served:
        return "live" if name == state.live else "in experiment"
    return "held back" if was_held and name not in state.earlier else "retained"


def promote(project: Project, release: str) -> str:
    return _make_live(project, lambda state: state.with_live(release))


def rollback(project: Project) -> str:
    return _make_live(project, State.rolled_back)


def _make_live(project: Project, change: Callable[[State], State]) -> str:
    def ending_any_experiment(state: State) -> State:
        if (changed := change(state)).live == state.live or not state.experiment:
            return changed
        log.warning("The experiment is stopped, since its control is no longer live.")
        return changed.with_experiment(None)

    return str(_change(project, ending_any_experiment).live)


def start_experiment(project: Project, release: str, share: float) -> Experiment:
    if not 0 < share < 1:
        raise InputError(f"The share must be between 0 and 1, such as 0.1, not {share:g}.")
    workdir, now = Workdir.of(project), datetime.now(UTC)
    live = workdir.live()
    if workdir.retained(release).manifest.config.identifiers != live.manifest.config.identifiers:
        raise InputError(f"{release} and {live.name} differ in their task or their ids, so they cannot share requests.")
    if not any(live.manifest.config.identifiers):
        raise InputError("An experiment splits by records.owner or records.id, and the config has neither.")
    name = f"{now:%Y%m%dT%H%M%S.%f}-{uuid4().hex[:6]}"
    experiment = Experiment(name=name, control=live.name, release=release, share=share, started_at=now)

    def start(state: State) -> State:
        if state.experiment:
            raise InputError("An experiment is running. End it with: recsys experiment CONFIG stop")
        state.require(release)
        (folder := workdir.root / "experiments" / name).mkdir(parents=True)
        replace_text(folder / "experiment.json", experiment.model_dump_json())
        return state.with_experiment(experiment)

    _change(project, start)
    return experiment


def stop_experiment(project: Project) -> None:
    def stop(state: State) -> State:
        if not state.experiment:
            raise InputError("No experiment is running.")
        return state.with_experiment(None)

    _change(project, stop)


def _change(project: Project, change: Callable[[State], State]) -> State:
    """What is about to be served is first put back in the online store, if that has lost it, and tried."""
    from recsys.loading import open_release
    from recsys.store import repository

    workdir = Workdir.of(project)
    if not workdir.state.retained:
        workdir.live()
    with workdir.changing(sound_only=True) as before:
        state = change(before)
        for name in state.served:
            try:
                repository.readers(workdir, workdir.release(name))[1].check()
            except StoreError:
                with stage(f"Materializing {name} again"):
                    repository.materialize(workdir, workdir.release(name))
            if name not in before.served:
                open_release(workdir, workdir.release(name), project.config).warm_up()
        repository.switch(workdir, state)
    return state


def block(project: Project, ids: Any, is_blocked: bool) -> list[str]:
    """Returns all that are blocked afterwards."""
    from recsys.features.catalogue import read_item_ids

    workdir, given = Workdir.of(project), set(read_ids(ids, "an item").to_pylist())
    if (live := workdir.live()).manifest.config.task != "rank":
        raise InputError("Blocking bars items from recommendations, and this config's task is price.")
    with workdir.changing():
        before = set(workdir.blocked)
        if len(after := before | given if is_blocked else before - given) > MAX_BLOCKED:
            raise InputError(f"At most {MAX_BLOCKED:,} items can be blocked. Leave the rest out of items.")
        workdir.write_blocked(after)
    if is_blocked and (unknown := given - set(read_item_ids(live.folder).to_pylist())):
        log.warning("Blocked, though %s has no such item: %s", live.name, ", ".join(sorted(unknown)[:20]))
    if not is_blocked and given - before:
        log.warning("Was not blocked: %s", ", ".join(sorted(given - before)[:20]))
    return sorted(after)
