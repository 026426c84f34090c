"""Turns totals into the model's matrix. Training, batch scoring and online scoring all come through here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recsys.arrays import Floats, slices
from recsys.config import DAY
from recsys.features.gather import Cells, keys_per_context
from recsys.features.keys import Batch, Pairs
from recsys.features.measures import AGE, Measures
from recsys.schema import Schema

PRIOR_WEIGHT = 5.0
"""How many observations a mean needs before it counts as much as the broader mean that it is shrunk towards."""

_SHARES = ("interactions", "successes", "interactions_long", "successes_long", "interactions_short")
_PAIRS_AT_ONCE = 3_000  # what fits the processor's cache; at a power of two, the columns would evict each other

Columns = dict[str, Floats]


def history_matrix(schema: Schema, measures: Measures, batch: Batch, pairs: Pairs, cells: Cells) -> Iterator[Columns]:
    """Named columns, for one run of pairs after another. A column depends on its own request and item alone.

    A name starts with a context's slug or else, here and elsewhere, with an underscore, which no slug does.
    """
    view = _View.of(measures, batch, cells)
    for run in slices(len(pairs), _PAIRS_AT_ONCE):
        request = pairs.request[run]
        sums = dict(zip(view.names, cells.summed(view.values, run), strict=True))
        age = cells.least(view.age, run) - view.idle[request]
        grid = _context_columns(measures, view, sums, age, request)
        columns = {
            f"{context.slug}.{name}": values[place]
            for name, values in grid.items()
            for place, context in enumerate(schema.contexts)
        }
        yield columns | _summary_columns(grid, sums, view.success_rate[request])


@dataclass(frozen=True)
class _View:
    """What is worked out once for each cell or request, rather than for each pair."""

    names: list[str]
    values: Floats  # (cells, names), to be added up over a context's keys
    age: Floats  # (cells,)
    success_rate: Floats  # (requests,): over the whole market
    idle: Floats  # (requests,): days from the last interaction of all to the time that history is read as of
    market: Floats  # (requests, measures): the totals of everything
    keys: Floats  # (contexts, requests): how many keys each has, and at least 1
    support: Floats  # (contexts, requests): how many interactions those keys have seen

    @classmethod
    def of(cls, measures: Measures, batch: Batch, cells: Cells) -> "_View":
        market = cells.key_totals[batch.overall_key]
        # The cutoff can trail the last interaction by weeks, while feedback comes in. The model's clock stops there.
        idle = np.nan_to_num(market[:, measures[AGE]], posinf=0)
        key_idle = np.zeros(len(batch.keys), np.float32)
        key_idle[batch.slot_key] = idle[batch.slot_request]

        values = {name: cells.totals[:, measures[name]] for name in measures.sums if name not in measures.decayed}
        for name in _SHARES:
            one = (
                np.exp2(-np.minimum(key_idle * (DAY / measures.half_life(name)), 60)) if name in measures.decayed else 1
            )
            values[f"{name}_share"] = (
                cells.totals[:, measures[name]] / (cells.key_totals[:, measures[name]] + one)[cells.key]
            )
        # Naive Bayes: how much more often the item met this key than its overall share would have it.
        expected = PRIOR_WEIGHT * values["interactions_share"][cells.overall] + np.float32(1e-9)
        values["lift"] = np.log1p(values["interactions"] / expected)

        keys = keys_per_context(batch, cells.contexts)
        seen = cells.key_totals[batch.slot_key, measures["interactions"]]
        support = np.bincount(batch.slot_request * cells.contexts + batch.slot_context, seen, keys.size)
        return cls(
            names=list(values),
            values=np.stack(list(values.values()), axis=1),
            age=np.ascontiguousarray(cells.totals[:, measures[AGE]]),
            success_rate=market[:, measures["successes"]] / np.maximum(market[:, measures["interactions"]], 1),
            idle=idle,
            market=market,
            keys=np.maximum(keys.T, 1).astype(np.float32),
            support=support.reshape(keys.shape).T.astype(np.float32),
        )


def _context_columns(measures: Measures, view: _View, sums: Columns, age: Floats, request: np.ndarray) -> Columns:
    """Each of shape (contexts, pairs). Row 0 is the overall context."""
    keys = view.keys[:, request]
    grid = {
        "interactions": sums["interactions"],
        "successes": sums["successes"],
        **{f"{name}_share": sums[f"{name}_share"] / keys for name in _SHARES},
        "specialisation": sums["interactions"] / keys / (sums["interactions"][0] + 1),
        "lift": sums["lift"],
        "days_since": np.minimum(age, 1e6),
        "support": view.support[:, request],
    }
    for mean, (summed, counted) in measures.means.items():
        total, count = sums[summed], sums[counted]
        market = view.market[:, measures[summed]] / np.maximum(view.market[:, measures[counted]], 1)
        overall = _shrunk(total[0], count[0], market[request])
        grid[mean] = np.vstack([overall, _shrunk(total[1:], count[1:], overall)])
    return grid


def _shrunk(total: Floats, count: Floats, prior: Floats, caution: float = 1) -> Floats:
    return (total + caution * PRIOR_WEIGHT * prior) / (count + caution * PRIOR_WEIGHT)


def _summary_columns(grid: Columns, sums: Columns, market_rate: Floats) -> Columns:
    """Sums, products and ratios, which trees are slow to find for themselves."""
    shares = {name: sum(grid[f"{name}_share"]) for name in _SHARES}
    rate = _shrunk(sums["successes"][0], sums["interactions"][0], market_rate, 2)
    recent, support = grid["interactions_long_share"], grid["support"][1:]
    presence = recent[0] + np.float32(1e-9)
    affinity = sum(np.log(_shrunk(recent[1:] * support, support, presence, 4) / presence), np.zeros_like(rate))
    return {
        **{f"_all.{name}_share": share for name, share in shares.items()},
        "_all.lift": sum(grid["lift"]),
        "_all.contexts_matched": (sums["interactions"] > 0).sum(axis=0),
        "_all.success_rate": rate,
        "_all.trend": grid["interactions_short_share"][0] / (grid["interactions_share"][0] + np.float32(1e-9)),
        "_all.affinity": affinity,
        "_all.log_odds": affinity / len(recent) ** 0.5 + np.log(presence * rate + np.float32(1e-12)),
        **{f"_all.expected_{span}": shares[f"interactions_{span}"] * rate for span in ("long", "short")},
        **{f"overall.expected_{span}": grid[f"interactions_{span}_share"][0] * rate for span in ("long", "short")},
    }
