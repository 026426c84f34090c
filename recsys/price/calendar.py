"""How the market sees time: as a few long periods and, given two years, as a season and a straight trend.

The last period is what later records get. A finer clock would let one odd fortnight set the price for months.
"""

import numpy as np
from pydantic import BaseModel

from recsys.arrays import Floats, Ints
from recsys.config import PriceConfig
from recsys.tables.records import YEAR

PERIODS = 8
"""Into which a history of under two years is cut. A longer one is cut into years."""


class Calendar(BaseModel, frozen=True):
    start: int
    end: int
    period: float | None  # None for undated records
    has_seasons: bool

    @classmethod
    def fit(cls, time: Ints, config: PriceConfig) -> "Calendar":
        span = int(time[-1] - time[0]) + 1
        has_seasons = config.time_kind == "date" and span >= 2 * YEAR
        period = YEAR if has_seasons else span / PERIODS
        return cls(
            start=int(time[0]),
            end=int(time[-1]),
            period=period if config.records.time else None,
            has_seasons=has_seasons,
        )

    def trend(self, time: Ints) -> Floats:
        """In years. It stops at both ends of the history, so that the line is never extended."""
        return (time.clip(self.start, self.end) - self.end) / YEAR * self.has_seasons

    def columns(self, time: Ints) -> Floats:
        """Shape (times, up to 2)."""
        columns = [np.maximum(self.end - time, 0) // self.period] if self.period else []
        columns += [time.astype("datetime64[us]").astype("datetime64[M]").astype(int) % 12] if self.has_seasons else []
        return np.reshape(columns, (len(columns), len(time))).T.astype(float)
