"""Regressors under Huber's loss, so that no one wild value moves the rest."""

from functools import partial
from typing import Any

import numpy as np
import xgboost as xgb
from scipy import sparse
from scipy.sparse.linalg import lsqr

from recsys.arrays import Floats
from recsys.learning.trees import Part, grow

_TREES: dict[str, Any] = {
    "tree_method": "hist",
    "max_bin": 128,
    "base_score": 0,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "min_child_weight": 10,
    "reg_lambda": 10,
}


def typical_deviation(values: Floats) -> float:
    """The mean distance from the median, with the furthest 2% drawn in. Never zero."""
    distance = np.abs(values - np.median(values))
    return float(np.minimum(distance, np.quantile(distance, 0.98, method="lower")).mean() or distance.mean() or 1)


def fit_ridge(values: sparse.csr_array, target: Floats, weight: Floats, penalty: float, bend: float) -> Floats:
    """Coefficients for a centred target, by reweighted least squares. Errors past `bend` count linearly."""
    errors, columns = target / 2, values.shape[1]
    for _ in range(2):
        root = np.sqrt(weight * bend / np.maximum(np.abs(errors), bend))
        weighted = sparse.diags_array(root) @ values
        scale = (
            np.bincount(weighted.indices, weighted.data**2, columns) + penalty
        ) ** -0.5  # LSQR then needs few steps
        system = sparse.vstack([weighted @ sparse.diags_array(scale), sparse.diags_array(penalty**0.5 * scale)], "csr")
        solution = scale * lsqr(system, np.r_[root * target, np.zeros(columns)], atol=1e-4, btol=1e-4, iter_lim=100)[0]
        errors = target - values @ solution
    return solution


def fit_trees(
    values: Floats, target: Floats, weight: Floats, bend: float, trees: int, **parameters: Any
) -> xgb.Booster:
    """Boosts from zero, with the Hessian of reweighted least squares.

    XGBoost's own Hessian for this loss vanishes on large errors, and its steps then overshoot.
    """
    return grow(_TREES | parameters, Part(values, target, weight).cut(), trees, obj=partial(_huber, bend))


def _huber(bend: float, predicted: Floats, rows: xgb.DMatrix) -> tuple[Floats, Floats]:
    errors = predicted - rows.get_label()
    hessian = rows.get_weight() / np.sqrt(1 + np.square(errors / bend))
    return errors * hessian, hessian
