"""What a release that is open for scoring has, whatever its task."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic

import duckdb

from recsys.config import AnyConfig, Config
from recsys.errors import InputError, RecsysError
from recsys.store.releases import Release, Workdir
from recsys.store.repository import readers
from recsys.tables.intake import now


class Loaded(Generic[AnyConfig]):
    """It reads the workdir and never the sources."""

    def __init__(self, workdir: Workdir, release: Release[AnyConfig], spelled_as: Config) -> None:
        """`spelled_as` is the config as it stands now, which says how dates and numbers in new files are written."""
        self._release = release
        self.config: AnyConfig = release.manifest.config.with_sources_of(spelled_as)  # type: ignore[assignment]
        self._offline, self._online = readers(workdir, release)

    @property
    def release(self) -> str:
        return self._release.name

    def recommend(self, *arguments: Any, **options: Any) -> Any:
        raise InputError("recommend needs task: rank. This release prices records: call price or score.")

    def price(self, *arguments: Any, **options: Any) -> Any:
        raise InputError("price needs task: price. This release ranks items: call recommend or score.")

    @property
    def _present(self) -> int:
        cutoff = self._release.manifest.cutoff
        return max(now(), cutoff) if self.config.time_kind == "date" else cutoff

    @contextmanager
    def _still_stored(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, duckdb.IOException, FileNotFoundError) as error:
            if self._release.folder.exists():
                raise RecsysError(
                    f"Cannot read the store ({error}). To rebuild it: recsys materialize CONFIG"
                ) from None
            raise RecsysError(
                f"Release {self.release} has been retired. Call recsys.load again for the live one."
            ) from None
