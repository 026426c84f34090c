"""Turns an owner's totals into the second layer's matrix. Training, batch and online pricing all come through here."""

from dataclasses import dataclass, fields

import numpy as np

from recsys.arrays import Floats, Ints, Mask, floats
from recsys.features.gather import Cells, keys_per_context
from recsys.features.keys import Batch
from recsys.features.measures import Measures
from recsys.schema import Context, Schema

_ALIKE = 1.5
"""Two records whose market levels are within about this many typical deviations are taken for much the same thing."""

_SLIP = 4.0  # deviations from what an owner with more than this many records usually does
_SLIP_RECORDS = 3
_OTHERS_PRIOR = 5.0  # records
_FADED = 1e-6  # the weight below which decayed sums give way to plain ones

_Place = tuple[Ints, Ints] | int  # one context for each record, or the same for all


@dataclass(frozen=True)
class Evidence:
    """What history says about each record. The first five are of shape (records,).

    start     a first guess at the residual, from the owner's nearest past record
    shrunk    the owner's mean residual, drawn towards zero
    last      the owner's last level for the same thing, else for anything; NaN where there is none
    is_known  whether the owner has any history
    is_repeat whether that history has the same id, or every context the same
    signed    (records, columns): differences of levels, in typical deviations. They change sign with the residual
    unsigned  (records, columns): counts, spreads and contexts, which do not
    levels    (records, columns): the history with no market in it, for a single model to compare with
    """

    start: Floats
    shrunk: Floats
    last: Floats
    is_known: Mask
    is_repeat: Mask
    signed: Floats
    unsigned: Floats
    levels: Floats

    def __getitem__(self, rows: Ints | Mask) -> "Evidence":
        return Evidence(*(getattr(self, each.name)[rows] for each in fields(self)))

    @classmethod
    def joined(cls, parts: list["Evidence"]) -> "Evidence":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))


@dataclass(frozen=True)
class _Matches:
    """The owner's past records that match each record, as levels. Shapes (contexts, records); NaN where there is none.

    Row 0 is the overall context. A `gap` is how far the market put those records from this one.
    """

    count: Floats
    share: Floats  # of the owner's records
    mean_level: Floats
    mean_residual: Floats
    recent_residual: Floats
    last_level: Floats
    last_residual: Floats
    spread: Floats
    age: Floats
    market: Floats  # (records,)

    @classmethod
    def of(cls, own: dict[str, Floats], keys: Ints, age: Floats, market: Floats, is_dated: bool) -> "_Matches":
        """Undated records have no last one, so their mean stands in for it."""
        count = np.where(own["records"] > 0, own["records"], np.nan)
        mean_level, mean_residual, blank = own["level_sum"] / count, own["residual_sum"] / count, 0 * count
        return cls(
            count=count,
            share=count / np.maximum(keys, 1) / count[0],
            mean_level=mean_level,
            mean_residual=mean_residual,
            recent_residual=(own["residual_long"] + _FADED * mean_residual) / (own["records_long"] + _FADED),
            last_level=own["last_level"] + blank if is_dated else mean_level,
            last_residual=own["last_residual"] + blank if is_dated else mean_residual,
            spread=np.sqrt(np.maximum(own["residual_squares"] / count - mean_residual**2, 0)),
            age=age + blank if is_dated else blank,
            market=market,
        )

    @property
    def gap(self) -> Floats:
        return self.last_level - self.last_residual - self.market

    @property
    def shrunk(self) -> Floats:
        return np.nan_to_num(self.mean_residual[0] * self.count[0] / (self.count[0] + 1))

    def nearest(self, by_preference: list[int], unit: float) -> tuple[Ints, Ints]:
        """The context that singles out the fewest records, and the most alike."""
        distance = np.nan_to_num(self.share + _ALIKE * np.abs(self.gap) / unit, nan=np.inf)[by_preference]
        return np.array(by_preference)[distance.argmin(axis=0)], np.arange(len(self.market))

    def start(self, nearest: _Place, unit: float) -> Floats:
        """The last value if that was for much the same thing, else its residual. A lone leap is taken for a slip."""
        gap, residual, count = self.gap[nearest], self.last_residual[nearest], self.count[0]
        rest = np.maximum(count - 1, 1)
        usual = (count * self.mean_residual[0] - residual) / rest
        scatter = np.sqrt(
            np.maximum((count * (self.spread[0] ** 2 + self.mean_residual[0] ** 2) - residual**2) / rest - usual**2, 0)
        )
        is_slip = (count > _SLIP_RECORDS) & (np.abs(residual - usual) > _SLIP * np.maximum(scatter, unit))
        return np.nan_to_num(np.where(is_slip, usual, residual + gap * np.exp(-np.square(gap / unit / _ALIKE))))

    def consensus(self, unit: float) -> Floats:
        """The contexts' recent residuals, with more weight on those that are narrow and consistent."""
        weight = np.nan_to_num((1 - 0.8 * self.share) / ((self.spread / unit) ** 2 + 0.06 / self.count))
        return (weight * np.nan_to_num(self.recent_residual)).sum(axis=0) / (weight.sum(axis=0) + 1e-9)

    def signed(self, at: _Place, start: Floats) -> list[Floats]:
        mean, shrunk = (
            self.mean_level[at] - self.market,
            (self.count[at] * self.mean_residual[at] + self.shrunk) / (self.count[at] + 1),
        )
        guesses = [mean, self.last_level[at] - self.market, self.last_residual[at], self.recent_residual[at], shrunk]
        return [*(each - start for each in guesses), self.gap[at], mean - self.mean_residual[at]]

    def unsigned(self, at: _Place, unit: float) -> list[Floats]:
        return [self.count[at], self.share[at], self.spread[at] / unit, self.age[at] - self.age[0]]


def weigh(
    schema: Schema,
    measures: Measures,
    batch: Batch,
    cells: Cells,
    market: Floats,
    peers: Floats,
    unit: float,
    is_dated: bool,
) -> Evidence:
    """`market` is blind to each record's owner, and `peers` is of shape (records, PEER_FEATURES)."""
    rows, mine = slice(0, len(batch)), cells.totals[:, :-1]
    own, others = (
        dict(zip(measures.names, cells.summed(totals, rows).astype(float), strict=False))
        for totals in (mine, cells.key_totals[cells.key, :-1] - mine)
    )
    keys = keys_per_context(batch, cells.contexts).T
    past = _Matches.of(own, keys, cells.least(cells.totals[:, -1], rows), market, is_dated)
    single = [place for place, context in enumerate(schema.contexts) if not context.has_members]
    same = [place for place in single if _identifies(schema.contexts[place], schema)]
    nearest = past.nearest([*same, *reversed(single)], unit)
    start = past.start(nearest, unit)

    signed = [start, past.consensus(unit) - start, peers[:, 0], *past.signed(nearest, start), *past.signed(0, start)]
    signed += [*(past.recent_residual[1:] - start), *(past.last_level[single[1:]] - market - start)]
    signed += [*(others["residual_long"] / (np.maximum(others["records_long"], 0) + _OTHERS_PRIOR))]
    unsigned = [
        market,
        nearest[0],
        peers[:, 1],
        *past.unsigned(nearest, unit),
        *past.unsigned(0, unit),
        *past.count[1:],
    ]
    unsigned += [floats(batch.requests[each.column]) for each in schema.given if each.kind == "number"]

    last = past.last_level[0]
    for place in reversed(same):
        last = np.where(past.count[place] > 0, past.last_level[place], last)
    elsewhere = others["level_sum"] / np.where(others["records"] > 0, others["records"], np.nan)
    return Evidence(
        start=start,
        shrunk=past.shrunk,
        last=last,
        is_known=past.count[0] > 0,
        is_repeat=np.nansum(past.count[same], axis=0) > 0,
        signed=(np.array(signed).T / unit).astype(np.float32),
        unsigned=np.array(unsigned, np.float32).T,
        levels=np.array(
            [last, past.count[0], *past.mean_level, *past.last_level[single], *elsewhere[1:]], np.float32
        ).T,
    )


def _identifies(context: Context, schema: Schema) -> bool:
    """Whether a match on it means the same thing: it is the id, or it takes in every context exactly."""
    exactly = {"exact": context.parts, "category": (context,)}.get(context.kind)
    return context.kind == "id" or exactly == tuple(each for each in schema.given if each.kind != "id")
