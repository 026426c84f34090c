"""Layer two: how far from the market this owner will be, and how sure that is."""

from dataclasses import dataclass

import numpy as np
import xgboost as xgb
from pydantic import BaseModel

from recsys.arrays import Floats, Ints
from recsys.config import PriceConfig
from recsys.learning.boosting import choose_device
from recsys.learning.regression import fit_trees
from recsys.price.evidence import Evidence

MIN_RECORDS = 200
"""With fewer records that have a history to learn from, an owner's shrunk mean residual stands in for the trees."""

COVERAGE = 0.8
MIN_ERRORS = 30
BEND = 0.08
TREES = 200


@dataclass(frozen=True)
class Tailor:
    """Symmetric: a history as far below the market as another is above gets the opposite residual.

    The trees can thus learn which evidence to trust, but not that prices fell one winter.
    """

    booster: xgb.Booster | None
    unit: float

    @classmethod
    def fit(cls, evidence: Evidence, residual: Floats, group: Ints, unit: float, config: PriceConfig) -> "Tailor":
        """Every record's owner has a history."""
        if len(residual) < MIN_RECORDS:
            return cls(None, unit)
        target, weight = (residual - evidence.start) / unit, np.bincount(group)[group] ** -0.25
        options = {
            "max_depth": 6,
            "eta": 0.1,
            "device": choose_device(config.device),
            "seed": config.seed,
        }
        weight = np.tile(weight / weight.mean() / 2, 2)
        return cls(fit_trees(_both_ways(evidence), np.r_[target, -target], weight, BEND, TREES, **options), unit)

    def residual(self, evidence: Evidence) -> Floats:
        if self.booster is None or not len(evidence.start):
            return evidence.shrunk
        forward, mirrored = self.booster.inplace_predict(_both_ways(evidence)).reshape(2, -1)
        return evidence.start + self.unit * (forward - mirrored) / 2


def _both_ways(evidence: Evidence) -> Floats:
    return np.block([[evidence.signed, evidence.unsigned], [-evidence.signed, evidence.unsigned]])


class Intervals(BaseModel, frozen=True):
    """Half-widths, as levels: for an owner with no history, a known one, and one that prices the same thing again."""

    new: float
    known: float
    repeat: float

    @classmethod
    def calibrate(cls, market_errors: Floats, errors: Floats, is_repeat: np.ndarray) -> "Intervals":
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
