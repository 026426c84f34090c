"""What a run found."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, TypeAdapter, computed_field

from recsys.arrays import Ints
from recsys.evaluation.details import Details
from recsys.evaluation.drift import shifts
from recsys.evaluation.metrics import Estimate, Figures, Ranking, mean
from recsys.evaluation.prices import PriceSplit, TenureFindings
from recsys.store.releases import Release
from recsys.tables.intake import Account

MODEL = "ranker"
BASELINES = ("retrieval alone", "recent popularity", "popularity")


class Split(BaseModel, frozen=True):
    """The model and its baselines on one set of held-out lists."""

    title: str
    lists: int
    users: int
    top: int
    methods: dict[str, Figures]  # "ranker" is what was published
    published: str  # its other name, where the blend and its parts were compared
    candidate_recall: Estimate | None  # None for lists of applicants, which hold their winners
    best_baseline: str
    lift: Estimate  # NDCG over the best baseline's, on the same lists

    @classmethod
    def judge(
        cls,
        title: str,
        rankings: Mapping[str, Ranking],
        published: str,
        candidates: Ranking | None,
        user: Ints,
        top: int,
        items: int,
    ) -> "Split":
        rankings = {MODEL: rankings[published], **rankings}
        ndcg = {name: ranking.ndcg(top) for name, ranking in rankings.items()}
        best = max((name for name in BASELINES if name in ndcg), key=lambda name: ndcg[name].mean())
        return cls(
            title=title,
            lists=len(user),
            users=len(np.unique(user)),
            top=top,
            published=published,
            methods={name: ranking.figures(top, user, items) for name, ranking in rankings.items()},
            candidate_recall=mean(candidates.recall(len(candidates.item)), user) if candidates else None,
            best_baseline=best,
            lift=mean(ndcg[MODEL] - ndcg[best], user),
        )

    @property
    def rows(self) -> dict[str, Figures]:
        """For a table, with a star on what was published."""
        if self.published == MODEL:
            return self.methods
        return {name + " *" * (name == self.published): each for name, each in self.methods.items() if name != MODEL}

    @property
    def verdict(self) -> str:
        difference = f"NDCG@{self.top} {self.lift.value:+.3f}"
        if self.lift.margin is not None:
            difference += f" ±{self.lift.margin:.3f}"
        if self.lift.is_above_zero:
            return f"The ranker beats the best baseline, {self.best_baseline} ({difference})."
        return f"The ranker is no better than the baseline, {self.best_baseline} ({difference})."


class Headline(BaseModel, frozen=True):
    """The one figure that releases are compared by."""

    name: str
    figure: Estimate
    is_error: bool

    def has_fallen_from(self, before: "Headline", share: float) -> bool:
        """By more than this share, and by more than chance explains."""
        now, then = self.figure, before.figure
        low, high = (then.value, now.value) if self.is_error else (now.value, then.value)
        is_sure = high - low > np.hypot(now.margin or np.inf, then.margin or np.inf)
        return self.name == before.name and low < (1 - share) * high and bool(is_sure)


class _Report(BaseModel, frozen=True):
    """Figures are from the run that trained the models. `held_back` says why the release did not go live."""

    release: str
    trained_in: str
    cutoff: str
    is_live: bool = False
    held_back: str | None = None
    page: str | None = None  # the path of the HTML report
    sources: list[Account]
    notes: list[str] = []
    details: Details = Field(default=Details(), repr=False)

    def with_details(self, **details: Any) -> Self:
        return self.model_copy(update={"details": self.details.model_copy(update=details)})

    def with_drift_since(self, live: "Report") -> Self:
        drift = shifts(live.details.mixes, self.details.mixes)
        notes = [
            f'"{each.name}" has drifted since {live.release}: its {each.what} went from {each.before} to {each.now}.'
            for each in drift
            if each.is_large
        ]
        return self.model_copy(update={"notes": self.notes + notes}).with_details(drift=drift, drift_since=live.release)

    def with_figures_of(self, trained: "Report") -> Self:
        figures = {name: getattr(trained, name) for name in ("trained_in", "splits", "tenure") if hasattr(self, name)}
        return self.model_copy(update=figures).with_details(evidence=trained.details.evidence)


class RankReport(_Report, frozen=True):
    """`splits` has later, later_new_users, later_new_items, applicants and new_users, where the data allows."""

    task: Literal["rank"] = "rank"
    requests: int
    interactions: int
    items: int
    splits: dict[str, Split] = {}

    @property
    def sizes(self) -> dict[str, int]:
        return {"request": self.requests, "interaction": self.interactions, "item": self.items}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> Headline | None:
        if (later := self.splits.get("later")) is None:
            return None
        return Headline(name=f"NDCG@{later.top}", figure=later.methods[MODEL].ndcg, is_error=False)


class PriceReport(_Report, frozen=True):
    """`splits` has later and new_owners, where the data allows."""

    task: Literal["price"] = "price"
    records: int
    owners: int
    values_read: int  # with any absurd ones, so that these two can be checked against the source
    value_sum: float
    splits: dict[str, PriceSplit] = {}
    tenure: TenureFindings | None = None

    @property
    def sizes(self) -> dict[str, int]:
        return {"record": self.records, "owner": self.owners}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> Headline | None:
        if (split := next(iter(self.splits.values()), None)) is None:
            return None
        figures = split.methods["tailored"]
        return Headline(
            name="log error" if figures.log_error else "MAE", figure=figures.log_error or figures.mae, is_error=True
        )


Report = RankReport | PriceReport


@dataclass(frozen=True)
class Built:
    """What a task hands to the pipeline. `latest` are its last requests or records, typed."""

    release: Release
    report: Report
    latest: pa.Table


def read_report(folder: Path) -> Report:
    return TypeAdapter(Report).validate_json((folder / "report.json").read_bytes())


def sharp_falls(report: Report, live: Report, share: float) -> list[str]:
    falls = [
        f"{noun}s fell from {live.sizes[noun]:,} to {number:,}"
        for noun, number in report.sizes.items()
        if number < (1 - share) * live.sizes.get(noun, 0)
    ]
    if (now := report.headline) and (then := live.headline) and now.has_fallen_from(then, share):
        falls.append(f"{now.name} went from {then.figure.value:.4g} to {now.figure.value:.4g}")
    return falls
