"""The workdir, and the immutable releases in it.

releases/r7/       one release: its manifest, models, totals and Feast registry
states/<random>/   which release is live and which are retained, with the Feast registry for all of them
live               a link to the current state. Replacing it is what publishes.
feature_repo/      the Feast repository and the online store
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel

from recsys.config import AnyConfig, PriceConfig
from recsys.errors import InputError, RecsysError
from recsys.features.keys import Vocabulary
from recsys.features.measures import Decay, Measures, PriceMeasures, RankMeasures
from recsys.project import Project
from recsys.schema import Schema
from recsys.tables.sheet import Habits

FORMAT = 1


class Reading(Protocol):
    """What a release takes over from the tables that it was built from."""

    @property
    def start(self) -> int: ...
    @property
    def cutoff(self) -> int: ...
    @property
    def habits(self) -> dict[str, Habits]: ...
    @property
    def integer_ids(self) -> bool: ...


class Manifest(BaseModel, Generic[AnyConfig], frozen=True):
    """All that is needed, beside the release's files, to compute its features again."""

    format: int = FORMAT
    created_at: datetime
    trained_in: str  # the release whose run made the models
    trained_until: int
    cutoff: int
    config: AnyConfig
    vocabulary: Vocabulary
    decay: Decay
    habits: dict[str, Habits]
    integer_ids: bool

    @staticmethod
    def of(
        folder: Path, config: AnyConfig, read: Reading, vocabulary: Vocabulary, decay: Decay
    ) -> "Manifest[AnyConfig]":
        return Manifest(
            created_at=datetime.now(UTC),
            trained_in=folder.name,
            trained_until=read.cutoff,
            cutoff=read.cutoff,
            config=config,
            vocabulary=vocabulary,
            decay=decay.centred(read.start, read.cutoff),
            habits=read.habits,
            integer_ids=read.integer_ids,
        )

    def refreshed(self, folder: Path, config: AnyConfig, read: Reading) -> "Manifest[AnyConfig]":
        """For newer tables under the same models."""
        fresh = Manifest.of(folder, config, read, self.vocabulary, self.decay)
        return fresh.model_copy(update={"trained_in": self.trained_in, "trained_until": self.trained_until})


@dataclass(frozen=True)
class Release(Generic[AnyConfig]):
    folder: Path
    manifest: Manifest[AnyConfig]

    @staticmethod
    def open(folder: Path) -> "Release":
        return Release(folder, Manifest.model_validate(_read_stamped(folder / "release.json")))

    def save(self) -> None:
        (self.folder / "release.json").write_text(self.manifest.model_dump_json(), "utf-8")

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def vector_kinds(self) -> dict[str, bool]:
        """Whose vectors it has, and whether each kind is online."""
        config = self.manifest.config
        kinds = {"owner": True} if isinstance(config, PriceConfig) else {"item": config.store.named, "user": True}
        return kinds if (self.folder / "vectors").is_dir() else {}

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.manifest.config)

    @cached_property
    def measures(self) -> Measures:
        if isinstance(self.manifest.config, PriceConfig):
            return PriceMeasures(self.manifest.decay)
        return RankMeasures(self.schema.feedback, self.manifest.decay)


class State(BaseModel, frozen=True):
    format: int = FORMAT
    live: str
    retained: list[str]  # oldest first


def _read_stamped(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RecsysError(f"Cannot read {path}: {error}") from None
    if stored["format"] > FORMAT:
        raise RecsysError(
            f"{path} has format {stored['format']}, from a newer recsys. Upgrade context-recsys to read it."
        )
    return stored


@dataclass(frozen=True)
class Workdir:
    root: Path

    @classmethod
    def of(cls, project: Project) -> "Workdir":
        stamp = project.workdir / "workdir.json"
        if stamp.exists() and (owner := _read_stamped(stamp)["config"]) != project.identity:
            raise InputError(
                f"The workdir {project.workdir} belongs to {owner}.\n"
                f'Give this config its own with "workdir:", or delete {stamp} if the config was only renamed.'
            )
        return cls(project.workdir)

    @property
    def feature_repo(self) -> Path:
        return self.root / "feature_repo"

    @property
    def state(self) -> State | None:
        link = self.root / "live"
        return State.model_validate(_read_stamped(link / "state.json")) if link.is_symlink() or link.exists() else None

    @property
    def retained(self) -> list[str]:
        return state.retained if (state := self.state) else []

    def release(self, name: str) -> Release:
        return Release.open(self.root / "releases" / name)

    def live(self) -> Release:
        if (state := self.state) is None:
            raise InputError(f"There is no release in {self.root} yet. Make one with: recsys run CONFIG")
        return self.release(state.live)

    @contextmanager
    def locked(self, project: Project) -> Iterator[None]:
        """Claims the workdir for this config, and keeps other writers out."""
        self.root.mkdir(parents=True, exist_ok=True)
        if not (self.root / "lock").exists() and any(self.root.iterdir()) and self.state is None:
            raise InputError(f"The workdir {self.root} holds other files. Name an empty or a new folder in workdir.")
        lock = FileLock(self.root / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise RecsysError(f"Another recsys command is writing to {self.root}. Wait for it to end.") from None
        try:
            if not (stamp := self.root / "workdir.json").exists():
                replace_text(stamp, json.dumps({"format": FORMAT, "config": project.identity}))
            yield
        finally:
            lock.release()

    def new_release_folder(self) -> Path:
        numbers = [int(name[1:]) for name in self.retained]
        folder = self.root / "releases" / f"r{max(numbers, default=0) + 1}"
        folder.mkdir(parents=True)
        return folder

    def new_state_folder(self, state: State) -> Path:
        folder = self.root / "states" / uuid4().hex
        folder.mkdir(parents=True)
        (folder / "state.json").write_text(state.model_dump_json(), "utf-8")
        return folder

    def switch_to(self, state_folder: Path) -> None:
        link = state_folder.with_suffix(".link")
        link.symlink_to(state_folder.relative_to(self.root), target_is_directory=True)
        link.replace(self.root / "live")

    def remove_unretained(self) -> None:
        """Removes retired releases, and whatever a failed run left."""
        retained, current = self.retained, (self.root / "live").resolve()
        for path in [*self.root.glob("releases/r*"), *self.root.glob("states/*")]:
            if path.is_symlink():
                path.unlink()
            elif path.name not in retained and path.resolve() != current:
                shutil.rmtree(path)


def replace_text(path: Path, text: str) -> None:
    """Readers see the old text or the new, never part of one."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, "utf-8")
    partial.replace(path)
