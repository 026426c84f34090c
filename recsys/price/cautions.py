"""What a user should know about a price run, beyond its figures."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from scipy import stats

from recsys.arrays import Floats, Mask, floats, members
from recsys.config import PriceConfig
from recsys.errors import count
from recsys.evaluation.prices import PriceSplit
from recsys.price.layers import Layers
from recsys.price.tailoring import MIN_RECORDS
from recsys.schema import Schema

ENOUGH_OWNERS = 20
LEAK_ERROR = 0.08  # as a share of the median's
LEAK_CORRELATION = 0.98
_SAMPLE = 20_000


def about_values(records: pa.Table, is_sound: Mask, config: PriceConfig) -> list[str]:
    values, name, notes = floats(records["value"]), config.records.value, []
    if not is_sound.all():
        rows = count((~is_sound).sum(), "row")
        examples = ", ".join(_rounded(each) for each in np.unique(values[~is_sound])[:3].tolist())
        notes.append(f'Left out {rows} whose "{name}" is absurdly far from the market, such as {examples}.')
    if (clusters := _two_units(values[values > 0])) is not None:
        small, large = (f"{count(len(each), 'value')} around {_rounded(float(np.median(each)))}" for each in clusters)
        notes.append(
            f'"{name}" may mix units, such as hourly and yearly pay: {small}, and {large}. '
            "Convert them to one unit, or leave one kind out with records.where."
        )
    return notes


def about_columns(records: pa.Table, config: PriceConfig) -> list[str]:
    given = Schema.of(config).given
    notes = [f'"{each.name}" is empty in every record.' for each in given if not len(members(records[each.column])[0])]
    if config.records.time and records["time"][0] == records["time"][-1]:
        notes.append(f'"{config.records.time}" never changes, so no record has a history. Leave records.time out.')
    return notes


def _two_units(values: Floats) -> tuple[Floats, Floats] | None:
    """Values thirty times from the median, with fewer on the way there."""
    if not len(values):
        return None
    median = np.quantile(values, 0.5, method="lower")
    for sign in (-1, 1):
        decades = sign * np.log10(values / median)
        is_far = decades >= 1.5
        if is_far.sum() >= max(3, len(values) / 1_000, 2 * ((decades >= 0.75) & ~is_far).sum()):
            return (values[is_far], values[~is_far]) if sign < 0 else (values[~is_far], values[is_far])
    return None


def about_models(records: pa.Table, layers: Layers, splits: Mapping[str, PriceSplit], config: PriceConfig) -> list[str]:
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


def _rounded(value: float) -> str:
    return f"{float(f'{value:.4g}'):,.12g}"


def _copies(records: pa.Table, config: PriceConfig) -> list[str]:
    sample = records.take(np.arange(0, len(records), len(records) // _SAMPLE + 1))

    def follows(numbers: Floats) -> bool:
        pairs = np.array([numbers, floats(sample["value"])])[:, ~np.isnan(numbers)]
        return (
            pairs.shape[1] >= 30
            and np.ptp(pairs, axis=1).all()
            and abs(stats.spearmanr(*pairs).statistic) > LEAK_CORRELATION
        )

    return [
        each.name for each in Schema.of(config).given if each.kind == "number" and follows(floats(sample[each.column]))
    ]
