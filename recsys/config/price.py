"""The options of `task: price`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from recsys.config.common import Kind, Name, Section, TableWithContext, Task


class RecordsTable(TableWithContext):
    value: Name
    id: Name | None = None
    owner: Name | None = None
    time: Name | None = None

    @property
    def kinds(self) -> dict[str, Kind | Literal["id"]]:
        return super().kinds | ({self.id: "id"} if self.id else {})

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        for role in ("value", "owner", "id"):
            if (name := getattr(self, role)) in self.context:
                raise ValueError(f'"{name}" is the {role}, which the market must not see. Remove it from context')
        return self


class LayerSettings(Section):
    shorthand = "scheme"

    scheme: Literal["crossfit", "holdout"] = "crossfit"
    folds: int = Field(default=5, ge=2, le=20)
    shares: tuple[float, float, float] = (0.8, 0.16, 0.04)
    snapshots: int = Field(default=12, ge=2, le=200)
    max_rows: int = Field(default=100_000, ge=1_000)

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if min(self.shares[:2]) <= 0 or self.shares[2] < 0 or not abs(sum(self.shares) - 1) < 1e-6:
            raise ValueError("shares are the market's, the second layer's and the test's, such as [0.8, 0.16, 0.04]")
        return self


class TenureColumns(Section):
    at_least: Name
    at_most: Name


class PriceEvaluation(Section):
    later_share: float = Field(default=0.1, ge=0, le=0.5)
    owner_share: float = Field(default=0.2, ge=0, le=0.5)


class PriceConfig(Task):
    sections = ("records",)

    task: Literal["price"]
    records: RecordsTable
    log: bool = True
    layers: LayerSettings = LayerSettings()
    tenure: TenureColumns | None = None
    time_kind: Literal["date", "step"] = "date"
    evaluation: PriceEvaluation = PriceEvaluation()

    @property
    def asking(self) -> RecordsTable:
        return self.records

    @property
    def identifiers(self) -> tuple[str | None, str | None]:
        """The columns that say who asks, and for what."""
        return self.records.owner, self.records.id

    @property
    def subject(self) -> str:
        return self.records.value

    @property
    def model_inputs(self) -> dict[str, object]:
        """What cannot change under a trained model, unlike the source, its filter and the store."""
        records = self.records
        return {
            "id, owner, time or value": (records.id, records.owner, records.time, records.value),
            "context": (list(records.context.items()), records.crosses),
            **{key: getattr(self, key) for key in ("log", "layers", "tenure", "time_kind", "features", "embeddings")},
        }
