"""Judges a fit on later records and on owners that it never saw, beside the baselines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, times
from recsys.config import PriceConfig
from recsys.evaluation.prices import PriceSplit
from recsys.features.keys import Vocabulary
from recsys.features.measures import PriceMeasures
from recsys.price.layers import Quotes
from recsys.price.ledger import soundness
from recsys.price.market import Regressor, levels_of, to_value, tokenise
from recsys.price.splits import assert_apart, group_of, held_out_owners, sample, start_of_last
from recsys.price.training import Fit, fit_layers
from recsys.progress import part
from recsys.schema import Schema
from recsys.store.workdir import Workdir
from recsys.tables.records import Records

MIN_TO_LEARN_FROM = 10


@dataclass(frozen=True)
class Trial:
    """A fit that knows neither the test owners nor anything from `start` on, and the records held out of it."""

    fit: Fit
    single: Regressor
    records: pa.Table
    group: Ints
    start: int
    held_out: dict[str, Ints]

    @classmethod
    def run(
        cls, read: Records, config: PriceConfig, measures: PriceMeasures, workdir: Workdir, folder: Path
    ) -> "Trial | None":
        records, schema = read.table, Schema.of(config)
        group, start = group_of(records, schema), start_of_last(records, config.evaluation.later_share) or read.cutoff
        is_new, is_later = held_out_owners(group, config), times(records["time"]) >= start
        is_seen = ~is_new & ~is_later
        if is_seen.sum() < MIN_TO_LEARN_FROM or is_seen.all():
            return None
        assert_apart(group[is_seen], group[is_new])
        seen = records.filter(is_seen)
        with part(0, 0.8):
            fit = fit_layers(
                seen, start, config, Vocabulary.fit(schema.given, seen, config.features), measures, workdir, folder
            )
        held_out = {"later": is_later & ~is_new, "new_owners": is_new}
        return cls(
            fit,
            _fit_single(fit),
            records,
            group,
            start,
            {name: sample(rows, config) for name, rows in held_out.items() if rows.any()},
        )

    def levels(self, rows: Ints) -> tuple[dict[str, Floats], Quotes]:
        """What each method predicts, with the store frozen at the start of the test."""
        fit, records = self.fit, self.records.take(rows)
        quotes = fit.layers.quote(records, np.full(len(rows), self.start), fit.ledger, fit.reader)
        median = np.median(levels_of(fit.records, fit.ledger.config))
        return {
            "tailored": quotes.tailored,
            "market": quotes.market,
            "single model": self.single.predict(
                tokenise(fit.ledger.schema, fit.layers.market.calendar, records).with_numbers(quotes.evidence.levels)
            ),
            "last value": np.where(quotes.evidence.is_known, quotes.evidence.last, median),
            "median": np.full(len(rows), median),
        }, quotes

    def split(self, name: str) -> PriceSplit | None:
        """Absurd values are left out, as they are of everything else."""
        config, rows = self.fit.ledger.config, self.held_out[name]
        records = self.records.take(rows)
        (levels, quotes), actual = self.levels(rows), levels_of(records, config)
        if not (kept := soundness(records, actual - quotes.blind, self.fit.layers.absurd_beyond)).any():
            return None
        titles = {
            "later": "Later records" if config.records.time else "Held-out records",
            "new_owners": "Unseen owners" if self.fit.layers.market.fold_of else "Unseen records",
        }
        return PriceSplit.judge(
            titles[name],
            {method: to_value(each[kept], config) for method, each in levels.items()},
            to_value(actual[kept], config),
            (np.abs(actual - quotes.tailored) <= quotes.half_width)[kept],
            self.group[rows[kept]],
            config.log,
        )


def _fit_single(fit: Fit) -> Regressor:
    """One model on all rows, with the contexts and the owner's past values together, and no regard to owners."""
    config = fit.ledger.config
    rows = sample(fit.is_sound, config)
    records = fit.records.take(rows)
    inputs = tokenise(fit.ledger.schema, fit.layers.market.calendar, records).with_numbers(fit.evidence(rows).levels)
    return Regressor.fit(inputs, levels_of(records, config), np.ones(len(rows)), np.arange(len(rows)), config)
