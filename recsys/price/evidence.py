"""Turns an owner's totals into the second layer's matrix. Training, batch and online pricing all come through here."""

from dataclasses import dataclass, fields

import numpy as np

from recsys.arrays import Floats, Ints, Mask, floats
from recsys.features.gather import Cells, keys_per_context
from recsys.features.keys import Batch
from recsys.features.measures import Measures
from recsys.schema import Schema

_ALIKE = 1.5
"""Two records whose market levels are within about this many typical deviations are taken for much the same thing."""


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
    """`market` is blind to each record's owner. Locals are of shape (contexts, records), with the overall one first."""
    everyone = slice(0, len(batch))
    own, others = (
        dict(zip(measures.names, cells.summed(totals[:, :-1], everyone).astype(float), strict=False))
        for totals in (cells.totals, cells.key_totals[cells.key] - np.nan_to_num(cells.totals, posinf=0))
    )
    count = np.where(own["records"] > 0, own["records"], np.nan)
    mean_residual, mean_level = own["residual_sum"] / count, own["level_sum"] / count
    recent = (own["residual_long"] + 1e-6 * mean_residual) / (own["records_long"] + 1e-6)
    spread = np.sqrt(np.maximum(own["residual_squares"] / count - mean_residual**2, 0))
    last_level = np.where(count > 0, own["last_level"], np.nan) if is_dated else mean_level
    last_residual = np.where(count > 0, own["last_residual"], np.nan) if is_dated else mean_residual
    gap = last_level - last_residual - market  # how far the market put the last record from this one
    share = count / np.maximum(keys_per_context(batch, cells.contexts).T, 1) / count[0]
    age = np.where(count > 0, cells.least(cells.totals[:, -1], everyone), np.nan) * is_dated

    single = np.flatnonzero([not each.has_members for each in schema.contexts])
    same = [place for place in single.tolist() if _is_same_thing(schema, place)]
    by_preference = np.array([*same, *single[::-1]])
    distance = np.nan_to_num(share + _ALIKE * np.abs(gap) / unit, nan=np.inf)[by_preference]
    nearest = by_preference[distance.argmin(axis=0)], np.arange(len(batch))
    start = np.nan_to_num(last_residual[nearest] + gap[nearest] * np.exp(-np.square(gap[nearest] / unit / _ALIKE)))
    shrunk = own["residual_sum"][0] / (own["records"][0] + 1)

    def closely(at: tuple[Ints, Ints] | int) -> tuple[list[Floats], list[Floats]]:
        guesses = [mean_level[at] - market, last_level[at] - market, last_residual[at], recent[at]]
        guesses.append((own["residual_sum"][at] + shrunk) / (count[at] + 1))
        gaps = [gap[at], mean_level[at] - mean_residual[at] - market]
        return [*(each - start for each in guesses), *gaps], [count[at], share[at], spread[at] / unit, age[at] - age[0]]

    precision = np.nan_to_num((1 - 0.8 * share) / ((spread / unit) ** 2 + 0.06 / count))
    consensus = (precision * np.nan_to_num(recent)).sum(axis=0) / (precision.sum(axis=0) + 1e-9)
    drift = others["residual_long"] / (np.maximum(others["records_long"], 0) + 5)
    (near_signed, near_unsigned), (all_signed, all_unsigned) = closely(nearest), closely(0)
    signed = [start, consensus - start, peers[:, 0], *near_signed, *all_signed, *(recent[1:] - start), *drift]
    signed += [*(last_level[single[1:]] - market - start)]
    numbers = [floats(batch.requests[each.column]) for each in schema.given if each.kind == "number"]
    unsigned = [market, nearest[0], peers[:, 1], *near_unsigned, *all_unsigned, *count[1:], *numbers]

    last = last_level[0]
    for place in reversed(same):
        last = np.where(count[place] > 0, last_level[place], last)
    elsewhere = others["level_sum"] / np.where(others["records"] > 0, others["records"], np.nan)
    return Evidence(
        start=start,
        shrunk=shrunk,
        last=last,
        is_known=count[0] > 0,
        is_repeat=np.nansum(count[same], axis=0) > 0,
        signed=(np.array(signed).T / unit).astype(np.float32),
        unsigned=np.array(unsigned, np.float32).T,
        levels=np.array([last, count[0], *mean_level, *last_level[single], *elsewhere[1:]], np.float32).T,
    )


def _is_same_thing(schema: Schema, place: int) -> bool:
    context, described = schema.contexts[place], [each for each in schema.given if each.kind != "id"]
    return context.kind == "id" or (
        context.kind != "cross" and list(context.parts or [context]) == described and context.kind != "number"
    )
