"""Which owners and which times each model may learn from."""

from dataclasses import dataclass

import numpy as np

from recsys.arrays import Floats, Ints, Mask, lottery
from recsys.config import PriceConfig
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables.records import groups

EVENNESS = 0.4
"""An owner with n records counts as n to the power of 1 - this, so that the largest do not become the market."""

MIN_GROUPS_TO_TEST = 5
NO_FOLD = -1


def group_of(records: Shards, schema: Schema) -> Ints:
    """What a split keeps together: an owner's records; without an owner, those of one id; else each record alone.

    A name that every record has cannot be split by, and counts as none.
    """
    names = ["owner", *([schema.user.column] if schema.user else [])]
    while not (group := groups(records, *names)).any() and names:
        del names[0]
    return group


def has_one_owner(records: Shards) -> bool:
    names, owner = records.coded("owner")
    return len(names) == 1 and not owner.any()


def standing(group: Ints, seed: int) -> Ints:
    """Each row's group's place, from 0, in a seeded shuffle of the groups."""
    distinct, place = np.unique(group, return_inverse=True)
    return np.argsort(np.argsort(lottery(np.arange(len(distinct)), seed)))[place]


def first_share(group: Ints, share: float, seed: int) -> Mask:
    """The rows of about this share of the groups: at least one group, and never all."""
    place = standing(group, seed)
    return place < np.clip(round(share * (place.max() + 1)), 1, place.max())


def held_out_owners(group: Ints, config: PriceConfig) -> Mask:
    share = config.layers.shares[2] if config.layers.scheme == "holdout" else config.evaluation.owner_share
    if not share or group.max() + 1 < MIN_GROUPS_TO_TEST:
        return np.zeros(len(group), bool)
    return first_share(group, share, config.seed + 2)


@dataclass(frozen=True)
class Division:
    """Each record's fold among the market's owners, or NO_FOLD; and whether the second layer may learn from it."""

    fold: Ints
    is_tailored: Mask

    @classmethod
    def of(cls, group: Ints, config: PriceConfig) -> "Division":
        settings, fold = config.layers, np.full(len(group), NO_FOLD)
        is_tailored = is_market = np.ones(len(group), bool)
        if settings.scheme == "holdout" and group.max() >= 2:
            is_tailored = first_share(group, settings.shares[1] / sum(settings.shares[:2]), config.seed + 3)
            is_market = ~is_tailored
            assert_apart(group[is_market], group[is_tailored])
        fold[is_market] = standing(group[is_market], config.seed) % settings.folds
        return cls(fold, is_tailored)


def assert_apart(learnt_from: Ints, judged_on: Ints) -> None:
    """Raises even under `python -O`."""
    if np.isin(judged_on, learnt_from).any():
        raise AssertionError("an owner is on both sides of a split")


def sample(rows: Mask, config: PriceConfig) -> Ints:
    """About `layers.max_rows` of these rows, or all of them."""
    return np.flatnonzero(rows & (lottery(np.arange(len(rows)), config.seed) * rows.sum() < config.layers.max_rows))


def even_sample(group: Ints, most: int, seed: int) -> tuple[Ints, Floats]:
    """About `most` rows or fewer, and weights under which they stand for all rows, with the owners evened out."""
    weight = np.bincount(group)[group] ** -EVENNESS
    chance = np.minimum(weight * most / weight.sum(), 1) if len(group) > most else np.ones(len(group))
    rows = np.flatnonzero(lottery(np.arange(len(group)), seed) < chance)
    return rows, (weight / chance)[rows]


def start_of_last(time: Ints, share: float) -> int | None:
    """The time at which about this share of the records is still to come. None if that leaves nothing before it."""
    later = time[time > time[0]]
    return max(int(time[int(len(time) * (1 - share))]), int(later[0])) if share and len(later) else None


def snapshots(time: Ints, most: int) -> Ints:
    """Ascending times, each with about as many records until the next. Training reads the store as it stood at them."""
    last = [] if time[-1] == time[0] else [time[-1]]
    moments = np.unique(time[np.arange(most) * len(time) // most])
    return moments if len(moments) > 1 else np.unique(np.r_[moments, last].astype(np.int64))
