"""How the latest rows of one release differ from those of the release before."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import codes, commonest, floats, members
from recsys.errors import rounded
from recsys.shards import Shards

LARGE = 0.15
"""A shift is large where a share moves by this much more than chance explains."""

_MOST_ROWS, _MOST_VALUES = 50_000, 30


def latest(rows: Shards) -> pa.Table:
    """The last fifth, or the last 500."""
    return rows.slice(max(len(rows) - int(np.clip(len(rows) // 5, 500, _MOST_ROWS)), 0))


class Mix(BaseModel, frozen=True):
    """One column of the latest rows."""

    name: str
    rows: int
    shares: dict[str, float]  # of the rows that are empty, under "", and that hold each common value
    quantiles: list[float] = []  # of a number
    mean: float | None = None

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray, kind: str) -> "Mix":
        owners, values = members(column)
        rows = max(len(column), 1)
        shares = {"": 1 - len(np.unique(owners)) / rows}
        if kind == "number" and len(numbers := floats(values)):
            quantiles = np.quantile(numbers, np.linspace(0, 1, 101), method="lower").tolist()
            return cls(name=name, rows=rows, shares=shares, quantiles=quantiles, mean=numbers.mean())
        if kind in ("category", "set"):
            common = commonest(values, _MOST_VALUES)
            tally = np.bincount(codes(values, common) + 1, minlength=len(common) + 1)[1:] / rows
            shares |= dict(zip(common.to_pylist(), tally.tolist(), strict=True))
        return cls(name=name, rows=rows, shares=shares)


class Shift(BaseModel, frozen=True):
    """The largest change in a column. `size` is by how much a share of its rows moved."""

    name: str
    what: str
    before: str
    now: str
    size: float
    is_large: bool


def shifts(before: Sequence[Mix], now: Sequence[Mix]) -> list[Shift]:
    earlier = {each.name: each for each in before}
    found = [
        max(_changes(earlier[each.name], each), key=lambda shift: shift.size) for each in now if each.name in earlier
    ]
    return sorted(found, key=lambda shift: -shift.size)


def _changes(before: Mix, now: Mix) -> Iterator[Shift]:
    def shift(what: str, then: str, today: str, size: float) -> Shift:
        filled = [max(each.rows * (1 - each.shares[""] * (what == "mean")), 1) for each in (before, now)]
        is_large = size > LARGE + (1 / filled[0] + 1 / filled[1]) ** 0.5
        return Shift(name=now.name, what=what, before=then, now=today, size=size, is_large=is_large)

    if before.mean is not None and now.mean is not None:
        values = before.quantiles + now.quantiles
        below = [np.searchsorted(each.quantiles, values, side="right") / len(each.quantiles) for each in (before, now)]
        yield shift("mean", rounded(before.mean), rounded(now.mean), float(np.abs(below[0] - below[1]).max()))
    for value in sorted(before.shares.keys() | now.shares.keys(), reverse=True):
        then, today = (each.shares.get(value, _at_most(each)) for each in (before, now))
        yield shift(f'share of "{value}"' if value else "share empty", f"{then:.0%}", f"{today:.0%}", abs(today - then))


def _at_most(mix: Mix) -> float:
    """The share of a value that is not among the common ones."""
    return min(share for value, share in mix.shares.items() if value) if len(mix.shares) > _MOST_VALUES else 0
