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
    "max_bin": 64,
    "base_score": 0,
    "colsample_bytree": 0.5,
    "min_child_weight": 10,
    "reg_lambda": 10,
}


def typical_deviation(values: Floats) -> float:
    """The mean distance from the median, with the furthest 2% drawn in. Never zero."""
    distance = np.abs(values - np.median(values))
    return float(np.minimum(distance, np.quantile(distance, 0.98, method="lower")).mean() or distance.mean() or 1)


def huber_weights(values: sparse.csr_array, target: Floats, weight: Floats, penalty: float, bend: float) -> Floats:
    """Weights under which a ridge's errors past `bend` count about linearly: two steps of reweighted least squares."""

    def given(errors: Floats) -> Floats:
        return weight * bend / np.maximum(np.abs(errors), bend)

    return given(target - values @ fit_ridge(values, target, given(target / 2), penalty))


def fit_ridge(values: sparse.csr_array, target: Floats, weight: Floats, penalty: float) -> Floats:
    """Coefficients for a centred target."""
    root, columns = np.sqrt(weight), values.shape[1]
    weighted = sparse.diags_array(root) @ values
    scale = (np.bincount(weighted.indices, weighted.data**2, columns) + penalty) ** -0.5  # LSQR then needs few steps
    system = sparse.vstack([weighted @ sparse.diags_array(scale), sparse.diags_array(penalty**0.5 * scale)], "csr")
    return scale * lsqr(system, np.r_[root * target, np.zeros(columns)], atol=1e-4, btol=1e-4, iter_lim=100)[0]


def fit_trees(
    values: Floats, target: Floats, weight: Floats, bend: float, trees: int, **parameters: Any
) -> xgb.Booster:
    """Boosts from zero, with the Hessian of reweighted least squares.

    XGBoost's own Hessian for this loss vanishes on large errors, and its steps then overshoot.
    """
    return grow(
        _TREES | parameters, [Part(values, target, weight)], trees, rows_to_bin_by=5_000, obj=partial(_huber, bend)
    )


def _huber(bend: float, predicted: Floats, rows: xgb.DMatrix) -> tuple[Floats, Floats]:
    errors = predicted - rows.get_label()
    hessian = rows.get_weight() / np.sqrt(1 + np.square(errors / bend))
    return errors * hessian, hessian
