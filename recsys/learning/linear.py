"""A log-linear ranker.

The chance of winning is close to a product: of being around, of liking this kind of work, of being good at it.
A sum of logarithms learns that from few lists, where trees need many.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from recsys.arrays import Floats, slices
from recsys.learning.lists import GradedLists

MAX_ROWS = 300_000
PENALTY = 30.0  # on the squared weights, in lists' worth of loss
_SAMPLE = 30_000


@dataclass(frozen=True)
class Linear:
    """Shapes (columns,). A column is linear within `unit` of zero and logarithmic beyond."""

    unit: Floats
    weight: Floats

    def predict(self, values: Floats) -> Floats:
        scores = np.empty(len(values), np.float32)
        for run in slices(len(values), 1_024):
            # Not a matrix product, whose rounding would depend on where in the batch a row stands.
            scores[run] = np.einsum("rc,c->r", _compressed(values[run], self.unit), self.weight)
        return scores

    def terms(self, values: Floats) -> Floats:
        return _compressed(values, self.unit) * self.weight


def _compressed(values: Floats, unit: Floats) -> Floats:
    scaled = np.minimum(values, limit := 1e18 * unit)
    np.maximum(scaled, -limit, out=scaled)
    scaled /= unit
    scaled[np.isnan(scaled)] = 0
    return np.arcsinh(scaled, out=scaled)


def _unit(column: Floats) -> float:
    typical = np.abs(column[(column != 0) & np.isfinite(column)])
    return float(np.clip(np.quantile(typical, 0.3), 1e-12, 1e12)) if len(typical) else 1.0


def fit_linear(parts: Sequence[GradedLists]) -> Linear:
    """Softmax cross-entropy over each list, towards the gains of its grades."""
    share = min(MAX_ROWS / sum(len(part.grades) for part in parts), 1)
    kept = [np.floor(np.arange(len(part)) * share) > np.floor(np.arange(-1, len(part) - 1) * share) for part in parts]
    rows = [lists[part.owners] for part, lists in zip(parts, kept, strict=True)]
    sizes = np.concatenate([part.sizes[lists] for part, lists in zip(parts, kept, strict=True)])
    values = np.concatenate([np.asarray(part.values[each]) for part, each in zip(parts, rows, strict=True)])
    gain = np.exp2(np.concatenate([part.grades[each] for part, each in zip(parts, rows, strict=True)])) - 1

    unit = np.array([_unit(column) for column in values[:: len(values) // _SAMPLE + 1].T], np.float32)
    values = _compressed(values, unit)
    values -= values.mean(axis=0, dtype=float).astype(np.float32)
    spread = np.sqrt(np.einsum("rc,rc->c", values, values) / len(values)) + np.float32(0.05)
    values /= spread
    starts = np.cumsum(sizes) - sizes
    target = gain / np.repeat(np.add.reduceat(gain, starts), sizes)

    def loss(weight: Floats) -> tuple[float, Floats]:
        scores = (values @ weight.astype(np.float32)).astype(float)
        scores -= np.repeat(np.maximum.reduceat(scores, starts), sizes)
        scores -= np.repeat(np.log(np.add.reduceat(np.exp(scores), starts)), sizes)
        gradient = (np.exp(scores) - target).astype(np.float32) @ values + PENALTY * weight
        return (PENALTY / 2 * weight @ weight - target @ scores) / len(sizes), gradient / len(sizes)

    best = optimize.minimize(
        loss, np.zeros(len(unit)), jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-6}
    )
    return Linear(unit, (best.x / spread).astype(np.float32))
