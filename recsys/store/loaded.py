"""What a release that is open for scoring has, whatever its task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, Generic

import duckdb
import pyarrow as pa

from recsys.arrays import Ints
from recsys.config import AnyConfig, Config
from recsys.errors import InputError, StoreError
from recsys.spreading import Result, only_one, reached, spread
from recsys.store.lookup import Features, lookup
from recsys.store.releases import Manifest, Release
from recsys.store.repository import readers
from recsys.store.workdir import Workdir
from recsys.tables.intake import now
from recsys.tables.new import read_ids
from recsys.tables.raw import fold


class Loaded(ABC, Generic[AnyConfig]):
    """It reads the workdir and never the sources. Several threads may use it at once."""

    noun: ClassVar[str]  # for what its totals are kept by

    def __init__(self, workdir: Workdir, release: Release[AnyConfig], spelled_as: Config) -> None:
        """`spelled_as` is the config as it stands now, which says how dates and numbers in new files are written."""
        self._workdir, self._release, self._cluster = workdir, release, spelled_as.cluster
        self.config: AnyConfig = release.manifest.config.with_sources_of(spelled_as)  # type: ignore[assignment]
        self._offline, self._online = readers(workdir, release)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens the release for itself, once."""
        return _reopened, (type(self), self._workdir, self.release, self.manifest.created_at)

    def _spread(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """On the config's cluster or this machine's cores, unless there is only one."""
        is_alone, tasks = only_one(tasks)
        reads_sqlite = self._workdir.address_of(self._release).url is None
        with reached(None if is_alone else self._cluster, self._workdir.root, reads_sqlite) as workers:
            yield from workers.spread(tasks) if workers else spread(tasks, is_light=True)

    @property
    def release(self) -> str:
        return self._release.name

    @property
    def manifest(self) -> Manifest[AnyConfig]:
        return self._release.manifest

    def check(self) -> None:
        """Raises StoreError unless the online store answers, and has this release."""
        with self._still_stored():
            self._online.check()

    def identify(self, fields: Mapping[str, Any]) -> tuple[str | None, str | None]:
        """Who asks and for what, as the sources would spell them."""
        given = {fold(name): value for name, value in fields.items()}
        user, request = (
            next(iter(read_ids(given.get(fold(name)), name).to_pylist()), None) if name else None
            for name in self.config.identifiers
        )
        return user, request

    def common_values(self, most: int) -> dict[str, list[str]]:
        """For each category and set, by name."""
        contexts = [each for each in self._release.schema.given if each.kind in ("category", "set")]
        with self._still_stored():
            return {each.name: self._offline.common_values(each, most) for each in contexts}

    def lookup(self, id: Any, context: Mapping[str, Any] | None = None) -> Features:
        """An item's or an owner's online features, overall and under each of the given context values."""
        if (found := next(iter(self.lookups([id], context).values()), None)) is None:
            raise InputError(f'Release {self.release} has no {self.noun} "{id}".')
        return found

    def lookups(self, ids: Sequence[Any], context: Mapping[str, Any] | None = None) -> dict[str, Features | None]:
        """The same for several, with None for an id that the release does not have."""
        names = read_ids(ids, "ids").unique()
        code = self._codes(names)
        with self._still_stored():
            found = self._features(code[code >= 0], context or {})
        return dict.fromkeys(names.to_pylist()) | dict(zip(names.filter(code >= 0).to_pylist(), found, strict=True))

    @abstractmethod
    def warm_up(self) -> None:
        """Answers an empty request, which loads what is loaded lazily and shows that the release works."""

    @abstractmethod
    def _codes(self, ids: pa.Array) -> Ints: ...

    def _features(self, code: Ints, context: Mapping[str, Any]) -> list[Features]:
        return lookup(self._release, self._online, code, context)

    def recommend(self, *arguments: Any, **options: Any) -> Any:
        raise InputError("recommend needs task: rank. This release prices records: call price or score.")

    def price(self, *arguments: Any, **options: Any) -> Any:
        raise InputError("price needs task: price. This release ranks items: call recommend or score.")

    @property
    def present(self) -> int:
        cutoff = self._release.manifest.cutoff
        return max(now(), cutoff) if self.config.time_kind == "date" else cutoff

    @contextmanager
    def _still_stored(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, duckdb.IOException, FileNotFoundError) as error:
            if not self._release.folder.exists():
                raise StoreError(
                    f"Release {self.release} has been retired. Restart the server, or call recsys.load again."
                ) from None
            if isinstance(error, StoreError):
                raise
            raise StoreError(f"Cannot read the release ({error}). To rebuild it: recsys materialize CONFIG") from None


@lru_cache(2)
def _reopened(kind: type[Loaded], workdir: Workdir, name: str, built: datetime) -> Loaded:
    """`built` tells the release from one of the same name in a workdir that has since been deleted."""
    return kind(workdir, release := workdir.release(name), release.manifest.config)
