"""Where a value falls in a plot."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from recsys.errors import rounded
from recsys.evaluation.metrics import Estimate


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def over(cls, values: Iterable[float | Estimate], is_log: bool = False) -> "Axis":
        """With room for any intervals. An estimate is never below zero."""
        ends = [end for each in values for end in (_ends(each) if isinstance(each, Estimate) else [each])]
        low, high = min(ends), max(ends)
        return cls(low, high if high > low else low + (abs(low) or 1), is_log)

    def __call__(self, value: float) -> float:
        """In percent of the axis."""
        low, high, value = (math.log(each) if self.is_log else each for each in (self.low, self.high, value))
        return round(100 * min(max((value - low) / (high - low), 0), 1), 2)

    def labels(self, form: str = "") -> dict[float, str]:
        return {tick: format(tick, form) if form else rounded(tick) for tick in self.ticks}

    @property
    def ticks(self) -> list[float]:
        if self.is_log and (decades := math.log10(self.high / self.low)) > 0.9:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            marks = [each * 10.0**power for power in powers for each in ((1, 2, 5) if decades < 2.5 else (1,))]
        else:
            rough = (self.high - self.low) / 6
            step = next(
                size for each in (1, 2, 5, 10) if (size := each * 10.0 ** math.floor(math.log10(rough))) >= rough
            )
            marks = [each * step for each in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        slack = (self.high - self.low) * 1e-9
        return [each for each in marks if self.low - slack <= each <= self.high + slack]


def _ends(estimate: Estimate) -> tuple[float, float]:
    return max(estimate.value - (estimate.margin or 0), 0), estimate.value + (estimate.margin or 0)
