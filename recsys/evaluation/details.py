"""What a release's page shows beyond the figures."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import Ints, Mask, codes, commonest, times
from recsys.config import Config
from recsys.evaluation.drift import Mix, Shift
from recsys.evaluation.metrics import Estimate
from recsys.schema import Schema
from recsys.tables.new import show_time

MIN_ROWS = 20
"""In a segment or a period."""

_MOST_SEGMENTED, _MOST_SEGMENTS, _MOST_PERIODS = 3, 6, 8


class Slice(BaseModel, frozen=True):
    """The headline figure on some of the test's rows, beside the best baseline's."""

    label: str
    rows: int
    model: Estimate
    baseline: Estimate
    coverage: Estimate | None = None  # of a price's interval


class Breakdown(BaseModel, frozen=True):
    by: str
    kind: Literal["segment", "time"]
    slices: list[Slice]


class Sample(BaseModel, frozen=True):
    request: dict[str, str]
    items: dict[str, list[str]]  # each id, best first, with its reasons


class Evidence(BaseModel, frozen=True):
    """From the test, and so as old as the models."""

    breakdowns: list[Breakdown] = []
    points: list[tuple[float, float, bool]] = []  # a record's actual and tailored value, and whether it was covered


class Exhibits(BaseModel, frozen=True):
    """What the finished release makes of the latest rows."""

    samples: list[Sample] = []
    weights: dict[str, dict[str, float]] = {}  # by context and feedback: the share of what sets candidates apart
    other_weights: dict[str, float] = {}
    deltas: dict[str, float] = {}  # of the owners at either end, as a share of the market unless log is false
    delta_counts: list[tuple[float, int]] = []  # a histogram of all owners, by the middle of each bar
    tenure: list[tuple[float, float]] = []  # offers as a share above the market, and the mean years at each


class Details(BaseModel, frozen=True):
    evidence: Evidence = Evidence()
    exhibits: Exhibits = Exhibits()
    mixes: list[Mix] = []
    drift_since: str | None = None
    drift: list[Shift] = []


def breakdowns(rows: pa.Table, config: Config, judge: Callable[[str, Mask], Slice]) -> list[Breakdown]:
    """By the first few categories and by time, where that makes two slices or more."""
    categories = [each for each in Schema.of(config).given if each.kind == "category"]
    cuts: list[tuple[str, Literal["segment", "time"], Iterator[tuple[str, Mask]]]]
    cuts = [(each.name, "segment", _segments(rows[each.column])) for each in categories[:_MOST_SEGMENTED]]
    if config.asking.time:
        cuts.append((config.asking.time, "time", _periods(times(rows["time"]), config)))
    found = [
        Breakdown(by=by, kind=kind, slices=[judge(label, mask) for label, mask in masks if mask.sum() >= MIN_ROWS])
        for by, kind, masks in cuts
    ]
    return [each for each in found if len(each.slices) > 1]


def _segments(column: pa.ChunkedArray) -> Iterator[tuple[str, Mask]]:
    code = codes(column, values := commonest(column.drop_null(), _MOST_SEGMENTS))
    yield from ((value, code == place) for place, value in enumerate(values.to_pylist()))
    yield "(all others)", code < 0


def _periods(time: Ints, config: Config) -> Iterator[tuple[str, Mask]]:
    number = int(np.clip(len(time) // (3 * MIN_ROWS), 2, _MOST_PERIODS))
    starts = np.unique(np.sort(time)[np.arange(number) * len(time) // number])
    labels, period = [show_time(int(each), config) for each in starts], np.searchsorted(starts, time, side="right") - 1
    width = 10 if len({each[:10] for each in labels}) == len(labels) and config.time_kind == "date" else 19
    return ((label[:width], period == place) for place, label in enumerate(labels))
