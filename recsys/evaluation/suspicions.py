"""Signs that a column is not what it seems, for `init` and for a run."""

import numpy as np
import pandas as pd

from recsys.arrays import Floats, Mask
from recsys.errors import count, rounded

_SAMPLE = 20_000


def other_unit(values: Floats) -> Mask | None:
    """Which values are thirty times from the median, if there are fewer on the way there."""
    if not (is_positive := values > 0).any():
        return None
    distance = np.log10(np.where(is_positive, values, np.nan) / np.quantile(values[is_positive], 0.5, method="lower"))
    for decades in (-distance, distance):
        is_far = decades >= 1.5
        if is_far.sum() >= max(3, is_positive.sum() / 1_000, 2 * ((decades >= 0.75) & ~is_far).sum()):
            return is_far
    return None


def mixed_units(values: Floats, name: str) -> str | None:
    if (is_far := other_unit(values)) is None:
        return None
    clusters = sorted((values[is_far], values[~is_far & (values > 0)]), key=np.median)
    small, large = (f"{count(len(each), 'value')} around {rounded(float(np.median(each)))}" for each in clusters)
    return f'"{name}" may mix units, such as hourly and yearly pay: {small}, and {large}.'


def agreement(first: Floats, second: Floats) -> float:
    """The size of their rank correlation where both have values, or 0 with too few to say."""
    pairs = pd.DataFrame({"first": first, "second": second}).dropna()
    pairs = pairs[:: len(pairs) // _SAMPLE + 1]
    return abs(pairs.corr("spearman").iloc[0, 1]) if len(pairs) >= 30 and (pairs.nunique() > 1).all() else 0
