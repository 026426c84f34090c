"""What a release makes of the latest records, were they priced again: owners' deltas, and the tenure curve."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import Floats
from recsys.config import PriceConfig
from recsys.evaluation.details import Exhibits

_MOST_RECORDS, _CURVE_RECORDS, _AT_EACH_END, _BARS = 2_000, 100, 5, 21

Pricing = Callable[[pa.Table, Mapping[str, Floats]], dict[str, Floats]]


def exhibits(price: Pricing, records: pa.Table, config: PriceConfig, has_tenure: bool) -> Exhibits:
    records = records.take(np.arange(0, len(records), len(records) // _MOST_RECORDS + 1))
    quotes = price(records, {})
    deltas = pd.Series(quotes["delta"] / (quotes["market"] if config.log else 1))
    deltas = deltas.groupby(records["owner"].to_pandas()).mean().sort_values(ascending=False, kind="stable")
    found: dict = {}
    if deltas.any():
        reach = deltas.abs().quantile(0.98, "higher") or deltas.abs().max()
        counts, edges = np.histogram(deltas.clip(-reach, reach), _BARS, (-reach, reach))
        found["deltas"] = {**deltas[:_AT_EACH_END], **deltas[-_AT_EACH_END:]}
        found["delta_counts"] = list(zip((edges[1:] + edges[:-1]) / 2, counts.tolist(), strict=True))
    if has_tenure:
        market, shares = quotes["market"][-_CURVE_RECORDS:], np.linspace(-0.3, 0.3, 13).round(2)
        offers = {str(share): market + share * np.abs(market) for share in shares}
        years = price(records.slice(len(records) - len(market)), offers)
        found["tenure"] = [(share, years[f"tenure_at_{share}"].mean()) for share in shares]
    return Exhibits(**found)
