"""Applies definitions to Feast, fills and empties the online store, and switches the registry."""

import copyreg
import io
import json
import os
import sqlite3
from collections.abc import Collection
from contextlib import closing, redirect_stdout
from importlib import resources
from pathlib import Path
from string import Template

import yaml
from feast import FeatureStore, FeatureView, RepoConfig

from recsys.arrays import BEFORE_ALL
from recsys.database import identifier
from recsys.errors import InputError
from recsys.feature_repo import definitions
from recsys.features.measures import Measures
from recsys.schema import Schema
from recsys.store import bulk
from recsys.store.address import BUILDING_TIMEOUT, SERVING_TIMEOUT, Address, reaching_the_store
from recsys.store.offline import OfflineTotals
from recsys.store.online import WITNESS_FILE, OnlineTotals, write_postings
from recsys.store.releases import Release
from recsys.store.sources import describe, to_datetime
from recsys.store.stamped import replace_text
from recsys.store.vectors import StoredVectors
from recsys.store.workdir import State, Workdir

copyreg.pickle(FeatureStore, lambda store: (FeatureStore, (str(store.repo_path), store.config)))  # for a cluster


def _template(name: str) -> str:
    return resources.files("recsys.feature_repo").joinpath(name).read_text("utf-8")


def _settings(address: Address, online_store: dict[str, str]) -> str:
    return Template(_template("feature_store.yaml")).substitute(
        project=address.project, online_store=json.dumps(online_store)
    )


def open_store(workdir: Workdir, folder: Path, address: Address, timeout: float = SERVING_TIMEOUT) -> FeatureStore:
    """The workdir's repository, but with the registry that is in `folder`, which nothing else rewrites."""
    settings = yaml.safe_load(_settings(address, address.settings(timeout)))
    settings["registry"] = {"path": str(folder / "registry.db"), "cache_ttl_seconds": 0}
    return FeatureStore(str(workdir.feature_repo), RepoConfig(**settings, repo_path=workdir.feature_repo))


def define_totals(workdir: Workdir, folder: Path, measures: Measures) -> OfflineTotals:
    """Registers the totals that were just written to `folder`, so that training can read them."""
    view = definitions.totals_view(folder.name, os.path.relpath(folder, workdir.feature_repo), measures)
    store = open_store(workdir, folder, workdir.address)
    store.apply(definitions.with_entities([view]))
    return OfflineTotals(store, view.name, folder, measures)


def define_vectors(workdir: Workdir, folder: Path, schema: Schema, kind: str) -> StoredVectors:
    """The same for the users' or the owners' vectors."""
    view = definitions.vector_view(
        folder.name, os.path.relpath(folder, workdir.feature_repo), schema, kind, online=False
    )
    store = open_store(workdir, folder, workdir.address)
    store.apply(definitions.with_entities([view]))
    return StoredVectors(store, view.name, definitions.vector_key(schema, kind), None)


def stored_vectors(store: FeatureStore, release: Release, kind: str) -> StoredVectors:
    key = definitions.vector_key(release.schema, kind)
    return StoredVectors(store, f"{release.name}_{kind}_embedding", key, release.manifest.cutoff)


def readers(workdir: Workdir, release: Release) -> tuple[OfflineTotals, OnlineTotals]:
    store = open_store(workdir, release.folder, workdir.address_of(release))
    offline = OfflineTotals(store, f"{release.name}_totals", release.folder, release.measures)
    return offline, OnlineTotals(store, f"{release.name}_postings", release.measures)


def materialize(workdir: Workdir, release: Release) -> None:
    """Writes the release's online views in full. Either nothing is reading them yet, or they get the same values."""
    if not (release.folder / "postings").exists():
        write_postings(release.folder, release.measures, release.manifest.cutoff)
    address, views = workdir.address_of(release), definitions.views(release)
    store = open_store(workdir, release.folder, address, BUILDING_TIMEOUT)
    with reaching_the_store(), redirect_stdout(io.StringIO()):  # Feast prints each view's name
        if address.url and not _claim(address, release):
            raise InputError(
                f"Redis holds a different {release.name}, from a copy of this workdir.\n"
                "Give each copy a database of its own, such as redis://localhost:6379/1."
            )
        store.apply(definitions.with_entities(views))
        online = [each.name for each in views if each.online]
        for name in sorted(
            online, key=lambda name: name == f"{release.name}_postings"
        ):  # whose witness vouches for them all
            store.materialize(to_datetime(BEFORE_ALL), to_datetime(release.manifest.cutoff), [name])


def _claim(address: Address, release: Release) -> bool:
    """Whether the release's name is its own in Redis, which a copied workdir may be using too."""
    client, key, ours = address.client(), f"{address.project}:{release.name}", release.manifest.created_at.isoformat()
    return bool(client.set(key, ours, nx=True)) or client.get(key) == ours.encode()


def delete_from_redis(workdir: Workdir, release: Release) -> None:
    address, cutoff = workdir.address_of(release), release.manifest.cutoff
    if not (release.folder / "postings" / WITNESS_FILE).exists():  # it was killed before it wrote anything online
        return
    with reaching_the_store():
        if _claim(address, release):
            config, client = open_store(workdir, release.folder, address).config, address.client()
            for view in (each for each in definitions.views(release) if each.online):
                for rows in bulk.latest_rows(describe(config, view, []), BEFORE_ALL, cutoff):
                    bulk.delete_from_redis(client, address.project, view, rows)
            client.delete(f"{address.project}:{release.name}")


def delete_from_sqlite(workdir: Workdir, retained: Collection[str]) -> None:
    workdir.feature_repo.mkdir(exist_ok=True)
    with closing(sqlite3.connect(workdir.feature_repo / "online.db", timeout=60)) as online:
        online.execute("PRAGMA journal_mode = WAL")  # or readers wait for the writer
        online.execute("PRAGMA secure_delete = OFF")
        ours = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'recsys_r[0-9]*_*'"
        for (table,) in online.execute(ours).fetchall():
            if table.split("_")[1] not in retained:
                online.execute(f"DROP TABLE {identifier(table)}")


def switch(workdir: Workdir, state: State) -> None:
    """Stages a registry for the state's releases, and makes both current in one step."""
    staged, defined = workdir.new_state_folder(state), definitions.repository(workdir, state)
    address = workdir.address_of(workdir.release(state.live or state.retained[-1]))
    store = open_store(workdir, staged, address)
    store.apply(defined)
    for view in defined:
        if isinstance(view, FeatureView) and view.online:
            cutoff = workdir.release(view.name.split("_")[0]).manifest.cutoff
            store.registry.apply_materialization(view, store.project, to_datetime(0), to_datetime(cutoff), commit=False)
    store.registry.commit()
    replace_text(workdir.feature_repo / "feature_store.yaml", _settings(address, address.shareable))
    replace_text(workdir.feature_repo / "repository.py", _template("repository.py"))
    workdir.switch_to(staged)
