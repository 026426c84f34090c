"""The options of `task: rank`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from recsys.config.common import (
    MAX_CONTEXTS,
    Column,
    Duration,
    Kind,
    Name,
    Names,
    Section,
    Table,
    TableWithContext,
    Task,
)
from recsys.errors import suggest

MAX_FEEDBACK = 32
MAX_TARGETS = 8


class Feedback(Section):
    known_at: Name
    sql: Name | None = None
    delay: Duration | None = None
    settles_after: Duration | None = None


class Asking(TableWithContext):
    time: Name
    user: Name | None = None

    @property
    def kinds(self) -> dict[str, Kind | Literal["id"]]:
        return super().kinds | ({self.user: "id"} if self.user else {})

    @model_validator(mode="after")
    def _check_user(self) -> Self:
        if self.user in self.context:
            raise ValueError(f'"{self.user}" is the user, which already counts as a context. Remove it from context')
        return self


class Requests(Asking):
    id: Name


class Interactions(Asking):
    item: Name
    request: Name | None = None
    attributes: dict[Name, Column] = Field(default={}, max_length=MAX_CONTEXTS)
    feedback: dict[Name, Feedback] = Field(default={}, max_length=MAX_FEEDBACK)


class Items(Table):
    id: Name
    time: Name | None = None
    attributes: dict[Name, Column] = Field(default={}, max_length=MAX_CONTEXTS)


class RankerSettings(Section):
    shorthand = "enabled"

    enabled: bool = True
    candidates: int = Field(default=150, ge=10, le=2_000)
    snapshots: int = Field(default=12, ge=2, le=200)
    max_lists: int = Field(default=20_000, ge=100)
    max_trees: int = Field(default=400, ge=1, le=10_000)
    depth: int = Field(default=5, ge=1, le=12)
    learning_rate: float = Field(default=0.07, gt=0, le=1)


class RankEvaluation(Section):
    top: int = Field(default=10, ge=1, le=1_000)
    later_share: float = Field(default=0.15, gt=0, le=0.5)
    user_share: float = Field(default=0.2, ge=0, le=0.5)
    max_lists: int = Field(default=4_000, ge=10)


class RankConfig(Task):
    sections = ("requests", "interactions", "items")

    task: Literal["rank"]
    requests: Requests | None = None
    interactions: Interactions
    items: Items | None = None
    target: Names = Field(default=[], max_length=MAX_TARGETS)
    eligible: Name | None = None
    exclude_seen: bool = False
    ranker: RankerSettings = RankerSettings()
    evaluation: RankEvaluation = RankEvaluation()

    @property
    def asking(self) -> Asking:
        """The table whose rows are requests: in an event log, the interactions themselves."""
        return self.requests or self.interactions

    @property
    def request_id(self) -> str:
        """The column that identifies a request in new files and in results."""
        return self.requests.id if self.requests else str(self.interactions.user)

    @property
    def identifiers(self) -> tuple[str | None, str | None]:
        """The columns that say who asks, and for what."""
        return self.asking.user, self.requests.id if self.requests else None

    @property
    def subject(self) -> str:
        return f"{self.request_id} and {self.interactions.item}"

    @property
    def durations(self) -> list[str]:
        waits = [wait for each in self.interactions.feedback.values() for wait in (each.delay, each.settles_after)]
        return [*filter(None, waits), *super().durations]

    @property
    def model_inputs(self) -> dict[str, object]:
        """What cannot change under a trained model, unlike sources, filters, criteria and the store."""
        asking, acted = self.asking, self.interactions
        return {
            "the ids": (self.request_id, asking.user, acted.item),
            "context": (list(asking.context.items()), asking.crosses),
            "feedback": list(acted.feedback.items()),
            "attributes": (list(acted.attributes.items()), list(self.items.attributes.items()) if self.items else []),
            "target": self.target,
            "time_kind": self.time_kind,
            "features": self.features,
            "embeddings": self.embeddings,
            "ranker": self.ranker.enabled,
            "exclude_seen": self.exclude_seen,
        }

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
