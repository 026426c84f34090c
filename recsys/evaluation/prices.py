"""Figures for prices and tenure. One owner's records resemble each other, so intervals count an owner once."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from recsys.arrays import Floats, Ints, Mask
from recsys.evaluation.metrics import Estimate, estimate, mean

MODEL = "tailored"
BASELINES = ("last value", "median")
_MOST_COMPARED = 4_000


class PriceFigures(BaseModel, frozen=True):
    """The last two are None under `log: false`."""

    mae: Estimate
    rmse: Estimate
    percentage: Estimate | None  # the mean absolute error, in percent of the actual value
    log_error: Estimate | None  # the mean absolute error of the logarithm

    @classmethod
    def of(cls, predicted: Floats, actual: Floats, owner: Ints, log: bool) -> "PriceFigures":
        errors = np.abs(predicted - actual)
        squared = mean(errors**2, owner)
        root = squared.value**0.5
        return cls(
            mae=mean(errors, owner),
            rmse=Estimate(value=root, margin=squared.margin and squared.margin / (2 * root)),
            percentage=mean(100 * errors / actual, owner) if log else None,
            log_error=mean(errors_of(predicted, actual, log), owner) if log else None,
        )

    @property
    def error(self) -> float:
        return (self.log_error or self.mae).value


def errors_of(predicted: Floats, actual: Floats, log: bool) -> Floats:
    return np.abs(np.log(predicted / actual) if log else predicted - actual)


class PriceSplit(BaseModel, frozen=True):
    """The layers and their baselines on one set of held-out records."""

    title: str
    records: int
    owners: int
    methods: dict[str, PriceFigures]
    coverage: Estimate  # of the 80% interval
    best_baseline: str
    lift: Estimate  # the share by which the error is below the best baseline's, on the same records

    @classmethod
    def judge(
        cls, title: str, predicted: Mapping[str, Floats], actual: Floats, is_covered: Mask, owner: Ints, log: bool
    ) -> "PriceSplit":
        errors = {name: errors_of(each, actual, log) for name, each in predicted.items()}
        best = min(reversed(BASELINES), key=lambda name: errors[name].mean())
        return cls(
            title=title,
            records=len(actual),
            owners=len(np.unique(owner)),
            methods={name: PriceFigures.of(each, actual, owner, log) for name, each in predicted.items()},
            coverage=mean(is_covered * 1.0, owner),
            best_baseline=best,
            lift=mean((errors[best] - errors[MODEL]) / (errors[best].mean() or 1), owner),
        )

    @property
    def digits(self) -> int:
        """How many decimals an amount is worth."""
        error = self.methods["median"].mae.value
        return 0 if error >= 1_000 else 1 if error >= 10 else 3

    @property
    def verdict(self) -> str:
        change = f"error {-self.lift.value:+.0%}" + ("" if self.lift.margin is None else f" ±{self.lift.margin:.0%}")
        if self.lift.is_above_zero:
            return f"The tailored value beats the best baseline, the {self.best_baseline} ({change})."
        return f"The tailored value is no better than the baseline, the {self.best_baseline} ({change})."


class TenureFindings(BaseModel, frozen=True):
    records: int
    ended: int
    concordance: dict[str, Estimate | None]  # on a held-out fifth of the records; None where no two can be compared
    slope: Estimate  # of log tenure on the level of pay above the market
    stretch: float  # how many times longer the slope makes the best paid stay than the worst

    @property
    def is_associated(self) -> bool:
        return self.slope.is_above_zero and self.stretch >= 1.01

    @property
    def verdict(self) -> str:
        slope = f"slope {self.slope.value:+.3g} ±{self.slope.margin or 0:.2g}"
        if self.is_associated:
            return f"Those paid more stayed longer ({slope}). This is an association, not the effect of an offer."
        return f"The data shows no association between higher pay and longer tenure ({slope})."


def concordance(predicted: Floats, least: Floats, most: Floats, owner: Ints) -> Estimate | None:
    """Of the pairs in which one surely left sooner than the other, the share put in that order. A tie counts half."""
    rows = slice(None, None, len(predicted) // _MOST_COMPARED + 1)
    is_sooner = most[rows, None] <= least[rows]
    if not (pairs := is_sooner.sum()):
        return None
    credit = is_sooner * (np.sign(predicted[rows] - predicted[rows, None]).astype(np.float32) + 1) / 2
    share = float(credit.sum(dtype=float) / pairs)
    surprise = credit - np.float32(share) * is_sooner
    influence = (surprise.sum(axis=0) + surprise.sum(axis=1)) / pairs
    return estimate(share, np.bincount(np.unique(owner[rows], return_inverse=True)[1], influence).astype(float))
