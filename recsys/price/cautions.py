"""What a user should know about a price run, beyond its figures."""

from collections.abc import Mapping

import numpy as np

from recsys.arrays import Mask, floats, members, times
from recsys.config import PriceConfig
from recsys.errors import count, rounded
from recsys.evaluation.prices import PriceSplit
from recsys.evaluation.suspicions import agreement, mixed_units
from recsys.price.layers import Layers
from recsys.price.tailoring import MIN_RECORDS
from recsys.schema import Schema
from recsys.shards import Shards

ENOUGH_OWNERS = 20
LEAK_ERROR = 0.08  # as a share of the median's
LEAK_CORRELATION = 0.98


def about_values(records: Shards, is_sound: Mask, config: PriceConfig) -> list[str]:
    values, name, notes = floats(records["value"]), config.records.value, []
    if not is_sound.all():
        rows = count((~is_sound).sum(), "row")
        examples = ", ".join(rounded(each) for each in np.unique(values[~is_sound])[:3].tolist())
        notes.append(f'Left out {rows} whose "{name}" is absurdly far from the market, such as {examples}.')
    if mixed := mixed_units(values, name):
        notes.append(f"{mixed} Convert them to one unit, or leave one kind out with records.where.")
    return notes


def about_columns(records: Shards, config: PriceConfig) -> list[str]:
    def is_empty(column: str) -> bool:
        return not any(len(members(part[column])[0]) for _, part in records.parts())

    notes = [f'"{each.name}" is empty in every record.' for each in Schema.of(config).given if is_empty(each.column)]
    if config.records.time and not np.ptp(times(records["time"])):
        notes.append(f'"{config.records.time}" never changes, so no record has a history. Leave records.time out.')
    return notes


def about_models(records: Shards, layers: Layers, splits: Mapping[str, PriceSplit], config: PriceConfig) -> list[str]:
    notes, unseen = [], splits.get("new_owners")
    if not config.records.owner:
        notes.append("The config names no owner, so every tailored value is the market's.")
    elif ownerless := records["owner"].null_count:
        notes.append(f"{count(ownerless, 'record')} with no owner informed the market, and no one's tailored value.")
    if config.records.owner and layers.tailor.booster is None:
        notes.append(
            f"No second layer was trained: that takes two owners, and {MIN_RECORDS} records with a history. "
            "A tailored value is the market's, moved by the owner's mean residual."
        )
    if not splits:
        is_asked = config.evaluation.later_share or config.evaluation.owner_share
        notes += ["There are too few records to hold any out, so nothing was judged."] if is_asked else []
    elif (
        config.records.owner
        and config.evaluation.owner_share
        and (held := unseen.owners if unseen else 0) < ENOUGH_OWNERS
    ):
        notes.append(f"The split leaves {count(held, 'unseen owner')}, too few to judge by.")
    notes += [
        f"The 80% interval covered only {each.coverage.value:.0%} of the {each.title.lower()}, so it is too narrow."
        for each in splits.values()
        if each.coverage.value + (each.coverage.margin or 1) < 0.7
    ]
    if copies := _copies(records, config):
        notes.append(
            f'Likely leak: "{copies[0]}" follows "{config.records.value}" almost exactly. '
            "Check that it is known before the value is set."
        )
    elif any(
        each.records >= 30 and each.methods["market"].error < LEAK_ERROR * each.methods["median"].error
        for each in splits.values()
    ):
        notes.append(
            "Likely leak: the market is almost exact. Check that each context is known before the value is set."
        )
    return notes


def _copies(records: Shards, config: PriceConfig) -> list[str]:
    numbers, value = [each for each in Schema.of(config).given if each.kind == "number"], floats(records["value"])
    return [each.name for each in numbers if agreement(floats(records[each.column]), value) > LEAK_CORRELATION]
