"""Layer two: how far from the market this owner will be, and how sure that is."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xgboost as xgb
from pydantic import BaseModel

from recsys.arrays import Floats, Ints, Mask
from recsys.config import PriceConfig
from recsys.learning.regression import fit_trees
from recsys.learning.trees import choose_device, side_by_side
from recsys.price.evidence import Evidence
from recsys.price.splits import standing

MIN_RECORDS = 200
"""With fewer records that have a history to learn from, an owner's shrunk mean residual stands in for the trees."""

COVERAGE = 0.8
MIN_ERRORS = 30
BEND = 0.08
TREES = 100
_GROWTH = {"max_depth": 6, "eta": 0.18, "max_bin": 64, "subsample": 1}
_PERIOD_PRIOR = 100  # records


@dataclass(frozen=True)
class Lessons:
    """Past records whose owners had a history. Shapes (records,)."""

    evidence: Evidence
    residual: Floats
    group: Ints
    as_of: Ints

    def __getitem__(self, rows: Mask) -> "Lessons":
        return Lessons(self.evidence[rows], self.residual[rows], self.group[rows], self.as_of[rows])

    @property
    def period(self) -> Ints:
        return np.unique(self.as_of, return_inverse=True)[1]


@dataclass(frozen=True)
class Tailor:
    """Trees that learn which evidence to trust, and are kept from learning that prices fell one winter.

    They are symmetric: a history as far below the market as another is above gets the opposite residual. And in
    training they are told how far everyone moved in each period, which is taken to be nothing when they predict.
    """

    booster: xgb.Booster | None
    unit: float

    @classmethod
    def fit(cls, lessons: Lessons, unit: float, config: PriceConfig) -> "Tailor":
        if len(lessons.residual) < MIN_RECORDS:
            return cls(None, unit)
        target, period = (lessons.residual - lessons.evidence.start) / unit, lessons.period
        weight = np.bincount(lessons.group)[lessons.group] ** -0.25
        moved = np.bincount(period, weight * target.clip(-1, 1)) / (np.bincount(period, weight) + _PERIOD_PRIOR)
        values, weight = _both_ways(lessons.evidence, moved[period]), np.tile(weight / weight.mean() / 2, 2)
        options = _GROWTH | {"device": choose_device(config.device), "seed": config.seed}
        return cls(fit_trees(values, np.r_[target, -target], weight, BEND, TREES, **options), unit)

    def residual(self, evidence: Evidence) -> Floats:
        if self.booster is None or not len(evidence.start):
            return evidence.shrunk
        forward, mirrored = self.booster.inplace_predict(_both_ways(evidence, 0 * evidence.start)).reshape(2, -1)
        return evidence.start + self.unit * (forward - mirrored) / 2


def _both_ways(evidence: Evidence, moved: Floats) -> Floats:
    signed = np.c_[moved.astype(np.float32), evidence.signed]
    return np.block([[signed, evidence.unsigned], [-signed, evidence.unsigned]])


def fit_with_errors(lessons: Lessons, unit: float, config: PriceConfig) -> tuple[Tailor, Floats]:
    """The errors are of every other period under a fit on the rest, so that calm and wild ones count.

    With only one period, they are of every other owner.
    """
    errors, period = np.empty(len(lessons.residual)), lessons.period
    half = (period if period.any() else standing(lessons.group, config.seed)) % 2 == 0
    fits = [partial(Tailor.fit, each, unit, config) for each in (lessons, lessons[~half], lessons[half])]
    tailor, *others = side_by_side(fits, config.device)
    for held, other in zip((half, ~half), others, strict=True):
        errors[held] = lessons.residual[held] - other.residual(lessons.evidence[held])
    return tailor, errors


class Intervals(BaseModel, frozen=True):
    """Half-widths, as levels: for an owner with no history, a known one, and one that prices the same thing again."""

    new: float
    known: float
    repeat: float

    @classmethod
    def calibrate(cls, market_errors: Floats, errors: Floats, is_repeat: Mask) -> "Intervals":
        """Split conformal, on the errors of models that had not seen those rows. A rare kind gets a wider interval."""
        new = _conformal(market_errors)
        pooled = min(_conformal(errors), new) if len(errors) >= MIN_ERRORS else new
        known, repeat = (
            min(_conformal(each), new) if len(each) >= MIN_ERRORS else None
            for each in (errors[~is_repeat], errors[is_repeat])
        )
        return cls(new=new, known=new if known is None else known, repeat=pooled if repeat is None else repeat)

    def half_width(self, evidence: Evidence) -> Floats:
        return np.select([evidence.is_repeat, evidence.is_known], [self.repeat, self.known], self.new)


def _conformal(errors: Floats) -> float:
    return float(np.quantile(np.abs(errors), min(COVERAGE * (1 + 1 / len(errors)), 1), method="higher"))
