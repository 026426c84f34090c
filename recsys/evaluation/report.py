"""What a run found."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, TypeAdapter

from recsys.arrays import Ints
from recsys.evaluation.metrics import Estimate, Figures, Ranking, mean
from recsys.evaluation.prices import PriceSplit, TenureFindings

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
    """`headline` is from the run that trained the models. `held_back` says why the release did not go live."""

    release: str
    cutoff: str
    is_live: bool = False
    held_back: str | None = None
    headline: Headline | None = None
    notes: list[str] = []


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

    def own_headline(self) -> Headline | None:
        if (later := self.splits.get("later")) is None:
            return None
        return Headline(name=f"NDCG@{later.top}", figure=later.methods[MODEL].ndcg, is_error=False)


class PriceReport(_Report, frozen=True):
    """`splits` has later and new_owners, where the data allows."""

    task: Literal["price"] = "price"
    records: int
    owners: int
    splits: dict[str, PriceSplit] = {}
    tenure: TenureFindings | None = None

    @property
    def sizes(self) -> dict[str, int]:
        return {"record": self.records, "owner": self.owners}

    def own_headline(self) -> Headline | None:
        if (split := next(iter(self.splits.values()), None)) is None:
            return None
        figures = split.methods["tailored"]
        return Headline(
            name="log error" if figures.log_error else "MAE", figure=figures.log_error or figures.mae, is_error=True
        )


Report = RankReport | PriceReport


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
