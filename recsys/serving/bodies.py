"""What goes in and out over HTTP, and the limits on it. Values are then read by the same rules as a file's."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, StrictStr

MAX_BODY_BYTES = 1_000_000
MAX_FIELDS = 500
MAX_TOP = 1_000
MAX_EXPLAINED = 100
MAX_ITEMS = 10_000
MAX_IDS = 1_000

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Id = StrictStr | StrictInt | Number
Scalar = Id | StrictBool | None
Fields = Annotated[dict[str, Scalar | list[Scalar]], Field(max_length=MAX_FIELDS)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RecommendBody(_Body):
    request: Fields
    top: Annotated[StrictInt, Field(ge=1, le=MAX_TOP)] = 10
    candidates: Annotated[list[Id | Fields], Field(max_length=MAX_ITEMS)] | None = Field(
        None, description='Rank only these: ids, or objects with "id" and any attributes of the application.'
    )
    exclude: Annotated[list[Id], Field(max_length=MAX_ITEMS)] = []
    explain: StrictBool = Field(False, description=f"Give reasons, for a top of up to {MAX_EXPLAINED}.")


class Item(BaseModel):
    id: str | int | float
    score: float
    reasons: list[str]


class Recommendation(BaseModel):
    release: str
    items: list[Item]


class PriceBody(_Body):
    record: Fields
    offers: Annotated[list[Id], Field(max_length=200)] = Field([], description="Amounts to give the tenure at.")


class TenureAt(BaseModel):
    offer: float
    years: float


class Price(BaseModel):
    release: str
    market: float
    tailored: float
    delta: float
    low: float
    high: float
    tenure: list[TenureAt] = Field(description="At each offer or, with none, at the market and the tailored value.")


class FeaturesBody(_Body):
    ids: Annotated[list[Id], Field(max_length=MAX_IDS)]
    context: Fields = {}


class FeatureValues(BaseModel):
    release: str
    features: dict[str, dict[str, dict[str, Any]] | None] = Field(description="By id, and null for an unknown one.")


class Health(BaseModel):
    release: str
    is_current: bool = Field(description="False while a newer release cannot be loaded.")


class Problem(BaseModel):
    detail: str
