"""The workdir.

releases/r7/       one release: its manifest, models, totals and Feast registry
states/<random>/   which release is live and which are retained, with the Feast registry for all of them
live               a link to the current state. Replacing it is what publishes.
feature_repo/      the Feast repository, and the online store if it is SQLite
blocked.json       the items that no release may recommend
experiments/       each A/B test's exposures
scratch/           the typed tables, while a release is being built
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from recsys.errors import InputError, RecsysError
from recsys.progress import log
from recsys.project import Project
from recsys.store.address import SQLITE, Address
from recsys.store.releases import Release
from recsys.store.stamped import FORMAT, read_stamped, replace_text
from recsys.store.state import State


@dataclass(frozen=True)
class Workdir:
    root: Path
    redis_url: str | None = field(default=None, repr=False)  # as the config has it now

    @classmethod
    def of(cls, project: Project) -> "Workdir":
        stamp = project.workdir / "workdir.json"
        if stamp.exists() and (owner := read_stamped(stamp)["config"]) != project.identity:
            raise InputError(
                f"The workdir {project.workdir} belongs to {owner}.\n"
                f'Give this config its own with "workdir:", or delete {stamp} if the config was only renamed.'
            )
        return cls(project.workdir, project.config.store.online)

    @property
    def feature_repo(self) -> Path:
        return self.root / "feature_repo"

    @property
    def address(self) -> Address:
        """Where a new release goes."""
        return Address(self._redis_project, self.redis_url) if self.redis_url else SQLITE

    def address_of(self, release: Release) -> Address:
        """A release stays in the kind of store that it was written to. Only the config has Redis's password."""
        written_to = release.manifest.config.store.online
        return Address(self._redis_project, self.redis_url or written_to) if written_to else SQLITE

    @cached_property
    def _redis_project(self) -> str:
        """Of one length, since Feast confuses two projects where one's name ends in the other's."""
        if not (path := self.root / "redis.json").exists():
            replace_text(path, json.dumps({"format": FORMAT, "project": f"recsys_{uuid4().hex[:12]}"}))
        return read_stamped(path)["project"]

    @property
    def state(self) -> State:
        link = self.root / "live"
        if not link.is_symlink() and not link.exists():
            return State()
        folder = link.resolve()
        try:
            return State.model_validate(read_stamped(folder / "state.json"))
        except RecsysError:
            if link.resolve() == folder:
                raise
            return self.state  # it was replaced while being read

    def sound_state(self) -> State:
        """Without any release whose own description is gone or garbled, so that it blocks no way back."""
        state = self.state
        for name in state.retained:
            try:
                for file in ("release.json", "report.json"):
                    json.loads((self.root / "releases" / name / file).read_bytes())
            except (FileNotFoundError, ValueError):
                log.warning("Release %s is damaged, and is passed over.", name)
                state = state.without(name)
        return state

    def release(self, name: str) -> Release:
        return Release.open(self.root / "releases" / name)

    def retained(self, name: str) -> Release:
        self.state.require(name)
        return self.release(name)

    def live(self) -> Release:
        if (state := self.state).live:
            return self.release(state.live)
        if state.retained:
            raise InputError(f"No release is live yet. Publish one with: recsys promote CONFIG {state.retained[-1]}")
        raise InputError(f"There is no release in {self.root} yet. Make one with: recsys run CONFIG")

    @property
    def blocked_path(self) -> Path:
        return self.root / "blocked.json"

    @property
    def blocked(self) -> list[str]:
        return read_stamped(self.blocked_path)["ids"] if self.blocked_path.exists() else []

    def write_blocked(self, ids: Iterable[str]) -> None:
        replace_text(self.blocked_path, json.dumps({"format": FORMAT, "ids": sorted(ids)}))

    @contextmanager
    def building(self, project: Project) -> Iterator[None]:
        """Claims the workdir for this config, and keeps other builders out."""
        self.root.mkdir(parents=True, exist_ok=True)
        if not (self.root / "lock").exists() and any(self.root.iterdir()) and not self.state.retained:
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

    @contextmanager
    def changing(self, sound_only: bool = False) -> Iterator[State]:
        """A short lock of its own for the state, so that a rollback never waits for a run."""
        with FileLock(self.root / "state.lock"):
            yield self.sound_state() if sound_only else self.state

    def new_release_folder(self) -> Path:
        numbers = [
            int(name[1:])
            for name in [*self.state.retained, *(each.name for each in self.root.glob("releases/r[0-9]*"))]
        ]
        folder = self.root / "releases" / f"r{max(numbers, default=0) + 1}"
        folder.mkdir(parents=True)
        return folder

    def new_state_folder(self, state: State) -> Path:
        folder = self.root / "states" / uuid4().hex
        folder.mkdir(parents=True)
        replace_text(folder / "state.json", state.model_dump_json())
        return folder

    def switch_to(self, state_folder: Path) -> None:
        link = state_folder.with_suffix(".link")
        link.symlink_to(state_folder.relative_to(self.root), target_is_directory=True)
        link.replace(self.root / "live")
