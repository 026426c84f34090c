"""Context-aware ranking and pricing for marketplaces.

A config is the path of a YAML file, or the same settings as a mapping, in which a source may be a DataFrame.
Feast and XGBoost take seconds to import, so each call checks the config first and imports them after.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from recsys.errors import InputError, RecsysError, StoreError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from recsys.evaluation.report import Report
    from recsys.experiments.analysis import ExperimentReport
    from recsys.operations import ReleaseSummary
    from recsys.price.pricer import Pricer
    from recsys.project import ConfigLike, Project
    from recsys.rank.recommender import Recommender
    from recsys.store.state import Experiment
    from recsys.tables.new import TimeLike
    from recsys.verification import Comparison

__all__ = [
    "InputError",
    "RecsysError",
    "StoreError",
    "block",
    "experiment_report",
    "load",
    "materialize",
    "promote",
    "releases",
    "rollback",
    "run",
    "start_experiment",
    "stop_experiment",
    "unblock",
    "verify",
]


def run(config: ConfigLike, *, as_of: TimeLike | None = None, publish: bool = True) -> Report:
    """Builds features, trains, evaluates, refits and publishes a release, from what was known before `as_of`."""
    project = _open(config)
    from recsys import pipeline

    return pipeline.run(project, as_of, publish)


def materialize(config: ConfigLike, *, as_of: TimeLike | None = None, publish: bool = True) -> Report:
    """Publishes a release with fresh features under the live models."""
    project = _open(config)
    from recsys import pipeline

    return pipeline.materialize(project, as_of, publish)


def load(config: ConfigLike, release: str | None = None) -> Recommender | Pricer:
    """The live release, or the one named, ready to score."""
    project = _open(config)
    from recsys.store.workdir import Workdir

    workdir = Workdir.of(project)
    opened = workdir.retained(release) if release else workdir.live()
    from recsys.loading import open_release

    return open_release(workdir, opened, project.config)


def verify(config: ConfigLike, *, sample: int = 2_000) -> list[Comparison]:
    """Compares the CASE query, the offline store and the online store for the live release."""
    project = _open(config)
    from recsys import verification

    return verification.verify(project, sample)


def releases(config: ConfigLike) -> list[ReleaseSummary]:
    """Those retained, oldest first."""
    project = _open(config)
    from recsys import operations

    return operations.releases(project)


def promote(config: ConfigLike, release: str) -> str:
    """Makes a retained release live, and returns its name."""
    project = _open(config)
    from recsys import operations

    return operations.promote(project, release)


def rollback(config: ConfigLike) -> str:
    """Goes back to the release that was live before, and returns its name."""
    project = _open(config)
    from recsys import operations

    return operations.rollback(project)


def block(config: ConfigLike, ids: Sequence[Any]) -> list[str]:
    """Bars items under every release, and returns all that are barred."""
    project = _open(config)
    from recsys import operations

    return operations.block(project, ids, True)


def unblock(config: ConfigLike, ids: Sequence[Any]) -> list[str]:
    """Lets items back in, and returns those that are still barred."""
    project = _open(config)
    from recsys import operations

    return operations.block(project, ids, False)


def start_experiment(config: ConfigLike, release: str, share: float = 0.1) -> Experiment:
    """Has servers answer this share of the users with this release."""
    project = _open(config)
    from recsys import operations

    return operations.start_experiment(project, release, share)


def stop_experiment(config: ConfigLike) -> None:
    project = _open(config)
    from recsys import operations

    operations.stop_experiment(project)


def experiment_report(config: ConfigLike) -> ExperimentReport:
    """The lift of the running experiment, or else of the last, by the outcomes in the sources."""
    project = _open(config)
    from recsys.experiments import analysis

    return analysis.report(project)


def _open(config: ConfigLike) -> Project:
    from recsys.project import Project

    return Project.open(config)
