"""Accelerated failure time: a duration is log-normal around a prediction, and is seen only within bounds."""

from dataclasses import dataclass

import numpy as np
import xgboost as xgb
from scipy import optimize, sparse, special

from recsys.arrays import Floats, Ints, Mask
from recsys.learning.trees import Part, grow

PENALTY = 20.0
MAX_TREES = 300
_SHORTEST = 1 / 365.25


@dataclass(frozen=True)
class Spells:
    """Bounds on each duration. `most` is infinite for one that has not ended."""

    least: Floats
    most: Floats

    @classmethod
    def of(cls, least: Floats, most: Floats) -> "Spells":
        """An exact duration becomes a narrow interval, so that one likelihood serves all."""
        most = np.maximum(most, _SHORTEST)
        return cls(np.minimum(least, most * 0.99), most)

    def __getitem__(self, rows: Ints | Mask) -> "Spells":
        return Spells(self.least[rows], self.most[rows])


@dataclass(frozen=True)
class LogLinear:
    intercept: float
    slope: float  # on the one column that is not penalised
    log_spread: float
    coefficients: Floats


def fit_log_linear(values: sparse.csr_array, lever: Floats, spells: Spells, near: LogLinear | None = None) -> LogLinear:
    """Maximum likelihood, with a ridge on `values` and none on the `lever`. The search starts from `near`."""
    lower, upper = np.log(np.maximum(spells.least, 1e-30)), np.log(np.minimum(spells.most, 1e30))
    curvature = np.r_[len(lever), lever @ lever + 1, len(lever), values.power(2).sum(axis=0) + PENALTY]
    scale, transposed = np.sqrt(len(lever) / curvature), values.T.tocsr()

    def loss(scaled: Floats) -> tuple[float, Floats]:
        (intercept, slope, log_spread), coefficients = (scaled * scale)[:3], (scaled * scale)[3:]
        spread, centre = np.exp(log_spread), intercept + slope * lever + values @ coefficients
        low, high = (lower - centre) / spread, (upper - centre) / spread
        log_chance = _log_between(low, high)
        at_low, at_high = (np.exp(-(z**2) / 2 - log_chance) / np.sqrt(2 * np.pi) for z in (low, high))
        pull = (at_high - at_low) / spread
        gradient = np.r_[
            pull.sum(), pull @ lever, high @ at_high - low @ at_low, transposed @ pull + PENALTY * coefficients
        ]
        return (PENALTY / 2 * coefficients @ coefficients - log_chance.sum()) / len(lever), gradient * scale / len(
            lever
        )

    typical = np.median(np.log(np.where(np.isfinite(spells.most), spells.most, np.maximum(spells.least, _SHORTEST))))
    near = near or LogLinear(float(typical), 0, 0, np.zeros(values.shape[1]))
    start = np.r_[near.intercept, near.slope, near.log_spread, near.coefficients] / scale
    bounds = [(-20, 20), (None, None), (-3, 2), *[(None, None)] * values.shape[1]]
    best = (
        optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200}).x * scale
    )
    return LogLinear(float(best[0]), float(best[1]), float(best[2]), best[3:])


def _log_between(low: Floats, high: Floats) -> Floats:
    """log(Φ(high) - Φ(low)), worked out in the left tail, where Φ keeps its precision."""
    low, high = np.where(low + high > 0, [-high, -low], [low, high])
    outer = special.log_ndtr(high)
    return outer + np.log(-np.expm1(np.minimum(special.log_ndtr(low) - outer, -1e-12)))


def fit_survival_trees(
    values: Floats, start: Floats, spells: Spells, log_spread: float, is_held: Mask, device: str, seed: int
) -> xgb.Booster:
    """XGBoost's AFT from `start`, never falling in the first column. The held rows choose the number of trees."""
    parameters = {
        "objective": "survival:aft",
        "aft_loss_distribution_scale": np.exp(log_spread),
        "monotone_constraints": (1, *[0] * (values.shape[1] - 1)),
        "tree_method": "hist",
        "max_bin": 256,
        "max_depth": 4,
        "eta": 0.05,
        "subsample": 0.8,
        "min_child_weight": 20,
        "reg_lambda": 20,
        "device": device,
        "seed": seed,
    }

    def parts(rows: Mask) -> list[Part]:
        least, most = spells.least[rows], spells.most[rows]
        return Part(values[rows], least, base_margin=start[rows], label_lower_bound=least, label_upper_bound=most).cut()

    trial = grow(parameters, parts(~is_held), MAX_TREES, parts(is_held), early_stopping_rounds=20)
    return grow(parameters, parts(np.ones_like(is_held)), trial.best_iteration + 1)
