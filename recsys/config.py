"""Every option, declared once. `docs/config.md` is the reference for users."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from recsys.errors import suggest

Kind = Literal["category", "set", "number", "text"]
Name = Annotated[str, StringConstraints(min_length=1)]

# Every time is held in microseconds. A step is a millisecond, which leaves room for fractions and for Unix times.
STEP = 1_000
DAY = 86_400_000_000
_UNITS = {"": STEP, "s": DAY // 86_400, "m": DAY // 1_440, "h": DAY // 24, "d": DAY, "w": 7 * DAY}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([smhdw]?)")

MAX_CONTEXTS = 64
MAX_FEEDBACK = 32
MAX_TARGETS = 8


def microseconds(duration: str) -> int:
    """The length of `30d`, `12h` or a plain number of steps."""
    match = _DURATION.fullmatch(duration.strip())
    if match is None or (length := round(float(match[1]) * _UNITS[match[2]])) > 36_500 * DAY:
        raise ValueError(f'"{duration}" is not a duration of up to 100 years. Write it like 45s, 30m, 12h, 7d or 2w')
    return length


def _checked_duration(duration: str) -> str:
    microseconds(duration)
    return duration.strip()


Duration = Annotated[str, AfterValidator(_checked_duration)]
Names = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Section(BaseModel):
    """A mapping in the config. One with a `shorthand` may be written as the value of that key alone."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
    shorthand: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {cls.shorthand: given} if cls.shorthand and not isinstance(given, cls) else given
        known = [name for name, field in cls.model_fields.items() if not field.exclude]
        for key in given.keys() - cls.model_fields.keys():
            raise ValueError(f'unknown key "{key}". {suggest(str(key), known, "keys here")}')
        return {key: value for key, value in given.items() if value is not None}


class Source(Section):
    """A file and how to read it, or, from Python, a DataFrame."""

    path: Name = "DataFrame"
    frame: Any = Field(default=None, exclude=True, repr=False)
    encoding: str = "utf-8"
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    missing: Names = []

    @model_validator(mode="before")
    @classmethod
    def _accept_path_or_frame(cls, given: Any) -> Any:
        if isinstance(given, str) or hasattr(given, "__fspath__"):
            return {"path": str(given)}
        if hasattr(given, "columns"):
            return {"frame": given}
        if isinstance(given, dict) and not {"path", "frame"} & given.keys():
            raise ValueError('"path" is required')
        return given


class Column(Section):
    """A context or an attribute: the column of its name, or else the result of `sql`."""

    shorthand = "kind"

    kind: Kind
    sql: Name | None = None


class Feedback(Section):
    known_at: Name
    sql: Name | None = None
    delay: Duration | None = None
    settles_after: Duration | None = None


class Table(Section):
    source: Source
    where: Name | None = None


class TableWithContext(Table):
    time: Name
    user: Name | None = None
    context: dict[Name, Column] = Field(default={}, max_length=MAX_CONTEXTS)
    crosses: list[Annotated[list[Name], Field(min_length=2, max_length=4)]] = Field(default=[], max_length=MAX_CONTEXTS)

    @model_validator(mode="after")
    def _check_crosses(self) -> Self:
        if self.user in self.context:
            raise ValueError(f'"{self.user}" is the user, which already counts as a context. Remove it from context')
        known = [*self.context, *filter(None, [self.user])]
        for cross in self.crosses:
            if len(set(cross)) < len(cross) or self.crosses.count(cross) > 1:
                raise ValueError(f"crosses repeats {', '.join(cross)}")
            for name in set(cross) - set(known):
                raise ValueError(f'crosses names "{name}", which is not a context. {suggest(name, known, "contexts")}')
        return self


class Requests(TableWithContext):
    id: Name


class Interactions(TableWithContext):
    item: Name
    request: Name | None = None
    attributes: dict[Name, Column] = Field(default={}, max_length=MAX_CONTEXTS)
    feedback: dict[Name, Feedback] = Field(default={}, max_length=MAX_FEEDBACK)


class Items(Table):
    id: Name
    time: Name | None = None
    attributes: dict[Name, Column] = Field(default={}, max_length=MAX_CONTEXTS)


class Features(Section):
    bins: int = Field(default=8, ge=2, le=256)
    terms: int = Field(default=8, ge=1, le=64)
    half_lives: tuple[Duration, Duration] | None = None


class Ranker(Section):
    shorthand = "enabled"

    enabled: bool = True
    candidates: int = Field(default=150, ge=10, le=2_000)
    snapshots: int = Field(default=12, ge=2, le=200)
    max_lists: int = Field(default=20_000, ge=100)
    max_trees: int = Field(default=400, ge=1, le=10_000)
    depth: int = Field(default=5, ge=1, le=12)
    learning_rate: float = Field(default=0.07, gt=0, le=1)


class Embeddings(Section):
    shorthand = "enabled"

    enabled: bool = True
    dimensions: int = Field(default=64, ge=8, le=1_024, multiple_of=2)
    window: int = Field(default=100, ge=2, le=1_000)
    layers: int = Field(default=2, ge=1, le=12)
    dropout: float | None = Field(default=None, ge=0, lt=1)
    normalise: bool = False
    negatives: Literal["popular", "uniform", "in_batch"] = "popular"
    negative_count: int = Field(default=512, ge=1, le=65_536)
    weights: dict[Name, Annotated[float, Field(gt=0, le=1_000)]] = {}
    min_interactions: int = Field(default=5, ge=1)
    max_epochs: int | None = Field(default=None, ge=1, le=1_000)
    batch: int | None = Field(default=None, ge=16, le=1_000_000)
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    text_encoder: Name | None = None


class Evaluation(Section):
    top: int = Field(default=10, ge=1, le=1_000)
    later_share: float = Field(default=0.15, gt=0, le=0.5)
    user_share: float = Field(default=0.2, ge=0, le=0.5)
    max_lists: int = Field(default=4_000, ge=10)


class Store(Section):
    keep: int = Field(default=3, ge=2)
    named: bool = True


class Config(Section):
    task: Literal["rank"]
    requests: Requests | None = None
    interactions: Interactions
    items: Items | None = None
    target: Names = Field(default=[], max_length=MAX_TARGETS)
    eligible: Name | None = None
    exclude_seen: bool = False
    time_kind: Literal["date", "step", "position"] = "date"
    features: Features = Features()
    embeddings: Embeddings = Embeddings()
    ranker: Ranker = Ranker()
    evaluation: Evaluation = Evaluation()
    store: Store = Store()
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seed: int = Field(default=0, ge=0, lt=2**31)
    workdir: Name = ".recsys"

    @property
    def asking(self) -> TableWithContext:
        """The table whose rows are requests: in an event log, the interactions themselves."""
        return self.requests or self.interactions

    @property
    def request_id(self) -> str:
        """The column that identifies a request in new files and in results."""
        return self.requests.id if self.requests else str(self.interactions.user)

    def with_sources_of(self, other: "Config") -> "Config":
        sections = {name: (getattr(self, name), getattr(other, name)) for name in ("requests", "interactions", "items")}
        changed = {
            name: own.model_copy(update={"source": new.source}) for name, (own, new) in sections.items() if own and new
        }
        return self.model_copy(update=changed)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        acted = self.interactions
        if self.requests is None:
            if acted.request or not acted.user:
                raise ValueError("add a requests section or, for an event log, give interactions.user and no request")
            if acted.attributes:
                raise ValueError("interactions.attributes rank a request's applicants, and an event log has none")
        elif acted.request is None:
            raise ValueError("interactions.request is required: the column that holds the request's id")
        elif acted.user or acted.context or acted.crosses:
            raise ValueError("move user, context and crosses from interactions to requests")
        if self.exclude_seen and not self.asking.user:
            raise ValueError("exclude_seen needs requests.user, to know who has seen what")
        if self.request_id == acted.item:
            raise ValueError(f'"{acted.item}" names both the request and the item. Rename one of the columns')
        return self

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        feedback = self.interactions.feedback
        for name in self.target:
            if name not in feedback:
                raise ValueError(f'target "{name}" is not a feedback. {suggest(name, feedback, "feedback names")}')
            if self.target.count(name) > 1:
                raise ValueError(f'target names "{name}" twice')
        return self

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        feedback = self.interactions.feedback
        if not self.ranker.enabled and not self.embeddings.enabled:
            raise ValueError("with both ranker and embeddings false, there is nothing to rank by")
        for name in self.embeddings.weights.keys() - feedback.keys():
            raise ValueError(
                f'embeddings.weights: "{name}" is not a feedback. {suggest(name, feedback, "feedback names")}'
            )
        if self.time_kind == "position":
            if self.requests or self.ranker.enabled:
                raise ValueError(
                    "time_kind: position orders one user's events only. It needs an event log, and ranker: false"
                )
            waits = [
                each.delay or each.settles_after or each.known_at != self.interactions.time
                for each in feedback.values()
            ]
            if any(waits) or (self.items and self.items.time):
                raise ValueError(
                    "with time_kind: position, feedback is known at the event's own position, and items have no time"
                )
        return self

    @model_validator(mode="after")
    def _check_durations(self) -> Self:
        waits = [wait for each in self.interactions.feedback.values() for wait in (each.delay, each.settles_after)]
        for duration in filter(None, [*waits, *(self.features.half_lives or ())]):
            if self.time_kind == "date" and duration[-1].isdigit() and microseconds(duration):
                raise ValueError(f'the duration "{duration}" needs a unit, such as {duration}d or {duration}h')
            if self.time_kind != "date" and not duration[-1].isdigit():
                raise ValueError(f'with time_kind: {self.time_kind}, write "{duration}" as a plain number of steps')
        return self
