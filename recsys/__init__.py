"""Context-aware ranking and pricing for marketplaces.

A config is the path of a YAML file, or the same settings as a mapping, in which a source may be a DataFrame.
Feast and XGBoost take seconds to import, so each call checks the config first and imports them after.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from recsys.errors import InputError, RecsysError

if TYPE_CHECKING:
    from recsys.evaluation.report import Report
    from recsys.price.pricer import Pricer
    from recsys.project import ConfigLike, Project
    from recsys.rank.recommender import Recommender
    from recsys.tables.new import TimeLike
    from recsys.verification import Comparison

__all__ = ["InputError", "RecsysError", "load", "materialize", "run", "verify"]


def run(config: ConfigLike, *, as_of: TimeLike | None = None) -> Report:
    """Builds features, trains, evaluates, refits and publishes a release, from what was known before `as_of`."""
    project = _open(config)
    from recsys import pipeline

    return pipeline.run(project, as_of)


def materialize(config: ConfigLike, *, as_of: TimeLike | None = None) -> Report:
    """Publishes a release with fresh features under the live models."""
    project = _open(config)
    from recsys import pipeline

    return pipeline.materialize(project, as_of)


def load(config: ConfigLike) -> Recommender | Pricer:
    """The live release, ready to score."""
    project = _open(config)
    from recsys.store.releases import Workdir

    workdir = Workdir.of(project)
    release = workdir.live()
    from recsys.loading import open_release

    return open_release(workdir, release, project.config)


def verify(config: ConfigLike, *, sample: int = 2_000) -> list[Comparison]:
    """Compares the CASE query, the offline store and the online store for the live release."""
    project = _open(config)
    from recsys import verification

    return verification.verify(project, sample)


def _open(config: ConfigLike) -> Project:
    from recsys.project import Project

    return Project.open(config)
