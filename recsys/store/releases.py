"""A release: one immutable folder of models, totals and vectors."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Generic, Protocol

from pydantic import BaseModel

from recsys.config import AnyConfig, PriceConfig
from recsys.features.keys import Vocabulary
from recsys.features.measures import Decay, Measures, PriceMeasures, RankMeasures
from recsys.schema import Schema
from recsys.store.stamped import FORMAT, read_stamped, replace_text
from recsys.tables.sheet import Habits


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
        return Release(folder, Manifest.model_validate(read_stamped(folder / "release.json")))

    def save(self) -> None:
        replace_text(self.folder / "release.json", self.manifest.model_dump_json())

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
