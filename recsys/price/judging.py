"""Judges a fit on later records and on owners that it never saw, beside the baselines."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, Mask, times
from recsys.config import PriceConfig
from recsys.evaluation.details import Evidence, Slice, breakdowns
from recsys.evaluation.metrics import mean
from recsys.evaluation.prices import MODEL, PriceSplit, errors_of
from recsys.features.keys import Vocabulary
from recsys.features.measures import PriceMeasures
from recsys.price.layers import Quotes
from recsys.price.ledger import soundness
from recsys.price.market import Regressor, levels_of, to_value, tokenise
from recsys.price.splits import assert_apart, group_of, held_out_owners, sample, start_of_last
from recsys.price.training import Fit, fit_layers
from recsys.progress import part
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.store.workdir import Workdir
from recsys.tables.records import Records

MIN_TO_LEARN_FROM = 10
_MOST_POINTS = 600


@dataclass(frozen=True)
class Trial:
    """A fit that knows neither the test owners nor anything from `start` on, and the records held out of it."""

    fit: Fit
    single: Regressor
    records: Shards
    group: Ints
    start: int
    held_out: dict[str, Ints]

    @classmethod
    def run(
        cls, read: Records, config: PriceConfig, measures: PriceMeasures, workdir: Workdir, folder: Path
    ) -> "Trial | None":
        records, schema = read.table, Schema.of(config)
        group, time = group_of(records, schema), times(records["time"])
        start = start_of_last(time, config.evaluation.later_share) or read.cutoff
        is_new, is_later = held_out_owners(group, config), time >= start
        is_seen = ~is_new & ~is_later
        if is_seen.sum() < MIN_TO_LEARN_FROM or is_seen.all():
            return None
        assert_apart(group[is_seen], group[is_new])
        seen = records.filter(is_seen)
        with part(0, 0.8):
            fit = fit_layers(
                seen,
                start,
                config,
                Vocabulary.fit(schema.given, seen.sample(), config.features),
                measures,
                workdir,
                folder,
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

    def judged(self, name: str) -> "Judged":
        """Absurd values are left out, as they are of everything else."""
        config, rows = self.fit.ledger.config, self.held_out[name]
        records = self.records.take(rows)
        (levels, quotes), actual = self.levels(rows), levels_of(records, config)
        kept = soundness(Shards.of(records), actual - quotes.blind, self.fit.layers.absurd_beyond)
        titles = {
            "later": "Later records" if config.records.time else "Held-out records",
            "new_owners": "Unseen owners" if self.fit.layers.market.fold_of else "Unseen records",
        }
        return Judged(
            titles[name],
            records.filter(kept),
            {method: to_value(each[kept], config) for method, each in levels.items()},
            to_value(actual[kept], config),
            (np.abs(actual - quotes.tailored) <= quotes.half_width)[kept],
            self.group[rows[kept]],
            config,
        )


@dataclass(frozen=True)
class Judged:
    """Held-out records, with what each method made of them."""

    title: str
    records: pa.Table
    predicted: dict[str, Floats]
    actual: Floats
    is_covered: Mask
    owner: Ints
    config: PriceConfig

    @cached_property
    def split(self) -> PriceSplit:
        return PriceSplit.judge(self.title, self.predicted, self.actual, self.is_covered, self.owner, self.config.log)

    def evidence(self) -> Evidence:
        shown = slice(None, None, len(self.actual) // _MOST_POINTS + 1)
        points = zip(
            *(each[shown].tolist() for each in (self.actual, self.predicted[MODEL], self.is_covered)), strict=True
        )
        return Evidence(breakdowns=breakdowns(self.records, self.config, self._slice), points=list(points))

    def _slice(self, label: str, rows: Mask) -> Slice:
        ours, theirs = (
            mean(errors_of(self.predicted[name], self.actual, self.config.log)[rows], self.owner[rows])
            for name in (MODEL, self.split.best_baseline)
        )
        coverage = mean(self.is_covered[rows] * 1.0, self.owner[rows])
        return Slice(label=label, rows=rows.sum(), model=ours, baseline=theirs, coverage=coverage)


def _fit_single(fit: Fit) -> Regressor:
    """One model on all rows, with the contexts and the owner's past values together, and no regard to owners."""
    config = fit.ledger.config
    rows = sample(fit.is_sound, config)
    records = fit.records.take(rows)
    inputs = tokenise(fit.ledger.schema, fit.layers.market.calendar, records).with_numbers(fit.evidence(rows).levels)
    return Regressor.fit(inputs, levels_of(records, config), np.ones(len(rows)), np.arange(len(rows)), config)
