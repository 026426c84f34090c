"""The options that both tasks have."""

import os
import re
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_serializer,
    field_validator,
    model_validator,
)

from recsys.errors import InputError, suggest

Kind = Literal["category", "set", "number", "text"]
Name = Annotated[str, StringConstraints(min_length=1)]
Given = TypeVar("Given")
Result = TypeVar("Result")

# Every time is held in microseconds. A step is a millisecond, which leaves room for fractions and for Unix times.
STEP = 1_000
DAY = 86_400_000_000
_UNITS = {"": STEP, "s": DAY // 86_400, "m": DAY // 1_440, "h": DAY // 24, "d": DAY, "w": 7 * DAY}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([smhdw]?)")

MAX_CONTEXTS = 64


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


def per_config(work: Callable[[Given], Result]) -> Callable[[Given], Result]:
    """Remembers a result for as long as its config lives, since every request would otherwise pay for it."""
    results: dict[int, Result] = {}

    @wraps(work)
    def remembered(config: Given) -> Result:
        if id(config) not in results:
            results[id(config)] = work(config)
            weakref.finalize(config, results.pop, id(config), None)
        return results[id(config)]

    return remembered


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


def expanded(text: str, key: str) -> str:
    """With each ${VARIABLE} taken from the environment."""
    try:
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], text)
    except KeyError as missing:
        raise InputError(f"{key} needs the environment variable {missing.args[0]}, which is not set.") from None


_SECRET = ("url", "query")


class Source(Section):
    """Files, a database's table or query or, from Python, a DataFrame; and how its values are written."""

    path: Name = "DataFrame"
    frame: Any = Field(default=None, exclude=True, repr=False)
    url: Name | None = Field(default=None, repr=False)
    table: Name | None = None
    query: Name | None = None
    sheet: Name | None = None
    encoding: str = "utf-8"
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    missing: Names = []

    @property
    def label(self) -> str:
        return self.path if self.url is None else f"the table {self.table}" if self.table else "the query"

    @model_validator(mode="before")
    @classmethod
    def _accept_path_or_frame(cls, given: Any) -> Any:
        if isinstance(given, str) or hasattr(given, "__fspath__"):
            return {"path": str(given)}
        if hasattr(given, "columns"):
            return {"frame": given}
        if isinstance(given, dict) and not {"path", "frame", "url"} & given.keys():
            raise ValueError('"path" or "url" is required')
        return given

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if "://" in self.path:
            raise ValueError("a path is a local file. For a database, write {url: ..., table: ...}")
        if bool(self.table) + bool(self.query) != bool(self.url) or (self.url and self.path != "DataFrame"):
            raise ValueError('give "path" alone, or "url" with one of "table" and "query"')
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets its rows from the workdir, and so needs no DataFrame and no password."""
        withheld: dict[str, Any] = {name: self._withheld(getattr(self, name)) for name in _SECRET}
        withheld |= {"frame": None if self.frame is None else ()}
        return (state := super().__getstate__()) | {"__dict__": state["__dict__"] | withheld}

    @field_serializer(*_SECRET)
    def _withheld(self, text: str | None) -> str | None:
        """A release needs neither, and either may hold a secret."""
        return text and "(withheld)"


class Column(Section):
    """A context or an attribute: the column of its name, or else the result of `sql`."""

    shorthand = "kind"

    kind: Kind
    sql: Name | None = None


class Table(Section):
    source: Source
    where: Name | None = None


class TableWithContext(Table):
    context: dict[Name, Column] = Field(default={}, max_length=MAX_CONTEXTS)
    crosses: list[Annotated[list[Name], Field(min_length=2, max_length=4)]] = Field(default=[], max_length=MAX_CONTEXTS)

    @property
    def kinds(self) -> dict[str, Kind | Literal["id"]]:
        """Every context that comes straight from a column."""
        return {name: column.kind for name, column in self.context.items()}

    @model_validator(mode="after")
    def _check_crosses(self) -> Self:
        known = list(self.kinds)
        for cross in self.crosses:
            if len(set(cross)) < len(cross) or self.crosses.count(cross) > 1:
                raise ValueError(f"crosses repeats {', '.join(cross)}")
            for name in set(cross) - set(known):
                raise ValueError(f'crosses names "{name}", which is not a context. {suggest(name, known, "contexts")}')
        return self


class Features(Section):
    bins: int = Field(default=8, ge=2, le=256)
    terms: int = Field(default=8, ge=1, le=64)
    half_lives: tuple[Duration, Duration] | None = None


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


class Store(Section):
    online: Name | None = Field(default=None, repr=False)
    keep: int = Field(default=3, ge=2)
    named: bool = True
    hold_back: float = Field(default=0.3, gt=0, le=1)

    @field_validator("online")
    @classmethod
    def _check_scheme(cls, url: str) -> str | None:
        if url != "sqlite" and not url.startswith(("redis://", "rediss://", "${")):
            raise ValueError("write it like redis://localhost:6379 or ${REDIS_URL}, or leave it out for SQLite")
        return None if url == "sqlite" else url

    @field_serializer("online")
    def _without_credentials(self, url: str | None) -> str | None:
        return url and re.sub(r"://.*@", "://", url).partition("?")[0]


class Task(Section):
    """The top level of a config."""

    sections: ClassVar[tuple[str, ...]]  # the keys of its tables

    time_kind: Literal["date", "step", "position"] = "date"
    features: Features = Features()
    embeddings: Embeddings = Embeddings()
    store: Store = Store()
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cluster: Name | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    workdir: Name = ".recsys"

    @property
    def tables(self) -> dict[str, Table]:
        return {name: table for name in self.sections if (table := getattr(self, name))}

    @property
    def durations(self) -> list[str]:
        return list(self.features.half_lives or ())

    def with_sources_of(self, other: "Task") -> Self:
        changed = {
            name: own.model_copy(update={"source": other.tables[name].source})
            for name, own in self.tables.items()
            if name in other.tables
        }
        return self.model_copy(update=changed)

    @model_validator(mode="after")
    def _check_durations(self) -> Self:
        for duration in self.durations:
            if self.time_kind == "date" and duration[-1].isdigit() and microseconds(duration):
                raise ValueError(f'the duration "{duration}" needs a unit, such as {duration}d or {duration}h')
            if self.time_kind != "date" and not duration[-1].isdigit():
                raise ValueError(f'with time_kind: {self.time_kind}, write "{duration}" as a plain number of steps')
        return self
