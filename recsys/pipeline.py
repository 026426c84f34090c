"""The jobs that make a release. What differs between the tasks is in `rank/building.py` and `price/building.py`."""

from types import ModuleType

from recsys.config import Config, PriceConfig
from recsys.errors import InputError
from recsys.evaluation.report import Report
from recsys.learning import boosting
from recsys.price import building as pricing
from recsys.progress import stage
from recsys.project import Project
from recsys.rank import building as ranking
from recsys.store import repository
from recsys.store.releases import Release, Workdir
from recsys.tables.new import TimeLike, read_time, show_time


def run(project: Project, as_of: TimeLike | None = None) -> Report:
    cutoff = _cutoff(project.config, as_of)
    boosting.choose_device(project.config.device)
    with repository.building(project) as (workdir, folder):
        return _finish(workdir, *builder(project.config).train(project, cutoff, workdir, folder))


def materialize(project: Project, as_of: TimeLike | None = None) -> Report:
    config, cutoff = project.config, _cutoff(project.config, as_of)
    Workdir.of(project).live()
    with repository.building(project) as (workdir, folder):
        live = workdir.live()
        _require_same_inputs(live, config)
        if cutoff is not None and cutoff < live.manifest.trained_until:
            raise InputError(
                f"The live models learnt from data up to {show_time(live.manifest.trained_until, config)}, "
                "after --as-of.\nFor a release that knows nothing later, use: recsys run CONFIG --as-of TIME"
            )
        release, report = builder(config).refresh(project, cutoff, live, folder)
        notes = [*report.notes, f"The models are those trained in {live.manifest.trained_in}."]
        return _finish(workdir, release, report.model_copy(update={"notes": notes}))


def builder(config: Config) -> ModuleType:
    return pricing if isinstance(config, PriceConfig) else ranking


def _cutoff(config: Config, as_of: TimeLike | None) -> int | None:
    return None if as_of is None else read_time(as_of, config, "--as-of")


def _finish(workdir: Workdir, release: Release, report: Report) -> Report:
    (release.folder / "report.json").write_text(report.model_dump_json(indent=2), "utf-8")
    with stage("Materializing to the online store"):
        repository.materialize(workdir, release)
    repository.publish(workdir, release)
    return report


def _require_same_inputs(live: Release, config: Config) -> None:
    trained = live.manifest.config
    if trained.task != config.task:
        changed = ["task"]
    else:
        changed = [name for name, setting in config.model_inputs.items() if setting != trained.model_inputs[name]]
    if changed:
        raise InputError(
            f"The config changed in {' and '.join(changed)} since {live.manifest.trained_in} was trained.\n"
            "Train a model on the new features with: recsys run CONFIG"
        )
