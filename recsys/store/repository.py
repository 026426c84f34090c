"""Applies definitions to Feast, fills the online store, and publishes."""

import io
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from importlib import resources
from pathlib import Path

import yaml
from feast import FeatureStore, FeatureView, RepoConfig

from recsys.database import identifier
from recsys.feature_repo import definitions
from recsys.features.measures import Measures
from recsys.project import Project
from recsys.schema import Schema
from recsys.store.offline import OfflineTotals
from recsys.store.online import OnlineTotals, write_postings
from recsys.store.releases import Release, State, Workdir, replace_text
from recsys.store.sources import to_datetime
from recsys.store.vectors import StoredVectors

_EARLIEST = -9 * 10**15  # before any time that a table may hold


def _template(name: str) -> str:
    return resources.files("recsys.feature_repo").joinpath(name).read_text("utf-8")


def open_store(workdir: Workdir, folder: Path) -> FeatureStore:
    """The workdir's repository, but with the registry that is in `folder`, which nothing else rewrites."""
    settings = yaml.safe_load(_template("feature_store.yaml"))
    settings["registry"] = {"path": str(folder / "registry.db"), "cache_ttl_seconds": 0}
    return FeatureStore(str(workdir.feature_repo), RepoConfig(**settings, repo_path=workdir.feature_repo))


def define_totals(workdir: Workdir, folder: Path, measures: Measures) -> OfflineTotals:
    """Registers the totals that were just written to `folder`, so that training can read them."""
    view = definitions.totals_view(folder.name, os.path.relpath(folder, workdir.feature_repo), measures)
    store = open_store(workdir, folder)
    store.apply(definitions.with_entities([view]))
    return OfflineTotals(store, view.name, folder, measures)


def define_vectors(workdir: Workdir, folder: Path, schema: Schema, kind: str) -> StoredVectors:
    """The same for the users' or the owners' vectors."""
    view = definitions.vector_view(
        folder.name, os.path.relpath(folder, workdir.feature_repo), schema, kind, online=False
    )
    store = open_store(workdir, folder)
    store.apply(definitions.with_entities([view]))
    return StoredVectors(store, view.name, definitions.vector_key(schema, kind), None)


def stored_vectors(store: FeatureStore, release: Release, kind: str) -> StoredVectors:
    key = definitions.vector_key(release.schema, kind)
    return StoredVectors(store, f"{release.name}_{kind}_embedding", key, release.manifest.cutoff)


def readers(workdir: Workdir, release: Release) -> tuple[OfflineTotals, OnlineTotals]:
    store = open_store(workdir, release.folder)
    offline = OfflineTotals(store, f"{release.name}_totals", release.folder, release.measures)
    return offline, OnlineTotals(store, f"{release.name}_postings", release.measures)


@contextmanager
def building(project: Project) -> Iterator[tuple[Workdir, Path]]:
    """A folder for the next release. Unless that release is published, no trace of it stays."""
    workdir = Workdir.of(project)
    with workdir.locked(project):
        _tidy(workdir)
        try:
            yield workdir, workdir.new_release_folder()
        finally:
            _tidy(workdir)


def _tidy(workdir: Workdir) -> None:
    workdir.remove_unretained()
    retained = workdir.retained
    workdir.feature_repo.mkdir(exist_ok=True)
    with closing(sqlite3.connect(workdir.feature_repo / "online.db", timeout=60)) as online:
        online.execute("PRAGMA journal_mode = WAL")  # or readers wait for the writer
        online.execute("PRAGMA secure_delete = OFF")
        ours = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'recsys_r[0-9]*_*'"
        for (table,) in online.execute(ours).fetchall():
            if table.split("_")[1] not in retained:
                online.execute(f"DROP TABLE {identifier(table)}")


def materialize(workdir: Workdir, release: Release) -> None:
    """Writes the release's online views in full, under names that nothing is reading yet."""
    write_postings(release.folder, release.measures, release.manifest.cutoff)
    store = open_store(workdir, release.folder)
    store.apply(definitions.with_entities(definitions.views(release)))
    with redirect_stdout(io.StringIO()):  # Feast prints each view's name
        store.materialize(to_datetime(_EARLIEST), to_datetime(release.manifest.cutoff))


def publish(workdir: Workdir, release: Release) -> None:
    """Stages a registry for the retained releases, and makes it and the release live in one step."""
    release.save()
    state = State(live=release.name, retained=[*workdir.retained, release.name][-release.manifest.config.store.keep :])
    staged = workdir.new_state_folder(state)
    store, defined = open_store(workdir, staged), definitions.repository(workdir, state)
    store.apply(defined)
    for view in defined:
        if isinstance(view, FeatureView) and view.online:
            cutoff = workdir.release(view.name.split("_")[0]).manifest.cutoff
            store.registry.apply_materialization(view, store.project, to_datetime(0), to_datetime(cutoff), commit=False)
    store.registry.commit()
    for name in ("feature_store.yaml", "repository.py"):
        replace_text(workdir.feature_repo / name, _template(name))
    workdir.switch_to(staged)
