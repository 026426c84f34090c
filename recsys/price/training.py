"""One fit of both layers, on whatever records it is given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recsys.arrays import Floats, Index, Ints, Mask, times
from recsys.config import PriceConfig
from recsys.features.keys import Vocabulary
from recsys.features.measures import PriceMeasures
from recsys.features.totals import with_recent, write_totals
from recsys.price.evidence import Evidence
from recsys.price.layers import Layers
from recsys.price.ledger import Ledger, absurd_beyond, past_of, soundness
from recsys.price.market import Market, levels_of
from recsys.price.peers import write_peers
from recsys.price.splits import Division, even_sample, group_of, snapshots
from recsys.price.tailoring import Intervals, Lessons, Tailor, fit_with_errors
from recsys.progress import part
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.store.offline import OfflineTotals
from recsys.store.repository import define_totals, define_vectors
from recsys.store.workdir import Workdir


@dataclass(frozen=True)
class Fit:
    """With `blind`, each record's level by a market that had not seen its owner, and `as_of`, its snapshot."""

    layers: Layers
    ledger: Ledger
    reader: OfflineTotals
    records: Shards
    group: Ints
    blind: Floats
    as_of: Ints
    is_sound: Mask

    @property
    def residual(self) -> Floats:
        return levels_of(self.records, self.ledger.config) - self.blind

    def evidence(self, rows: Ints) -> Evidence:
        return self.ledger.past_evidence(self.records, rows, self.blind, self.as_of, self.reader)


def fit_layers(
    records: Shards,
    cutoff: int,
    config: PriceConfig,
    vocabulary: Vocabulary,
    measures: PriceMeasures,
    workdir: Workdir,
    folder: Path,
    for_any_time: bool = False,
) -> Fit:
    """Writes totals and vectors to `folder`. They hold only at the snapshots and the cutoff, unless `for_any_time`."""
    schema = Schema.of(config)
    group = group_of(records, schema)
    division = Division.of(group, config)
    with part(0, 0.5):
        market = Market.fit(records, group, division.fold, config)
    blind, served = market.blind_levels(records, division.fold)
    residual, stored = levels_of(records, config) - [blind, served]
    unit, limit = market.shared.unit, absurd_beyond(residual, market.shared.unit, config)
    is_sound = soundness(records, stored, limit)

    past, time = past_of(records, stored, is_sound, cutoff, config), times(records["time"])
    moments = snapshots(time, config.layers.snapshots)
    checkpoints = with_recent(moments.tolist(), time) if for_any_time else moments.tolist()
    write_totals(past, schema, vocabulary, measures, folder, checkpoints, keeps_facts=for_any_time)
    with part(0.5, 0.5):
        has_vectors = write_peers(past, np.r_[moments, cutoff], config, vocabulary, folder)
    vectors = define_vectors(workdir, folder, schema, "owner") if has_vectors else None
    ledger = Ledger(config, schema, vocabulary, measures, Index(past.item_ids), vectors, unit)
    reader = define_totals(workdir, folder, measures)

    as_of = moments[np.searchsorted(moments, time, side="right") - 1]
    rows = np.flatnonzero(
        division.is_tailored & is_sound & np.asarray(records["owner"].is_valid()) & bool(market.fold_of)
    )
    rows = rows[even_sample(group[rows], config.layers.max_rows, config.seed)[0]]
    errors: Floats = np.empty(0)
    tailor, is_repeat = Tailor(None, unit), np.empty(0, bool)
    if len(rows):
        evidence = ledger.past_evidence(records, rows, blind, as_of, reader)
        lessons = Lessons(evidence, residual[rows], group[rows], as_of[rows])[evidence.is_known]
        tailor, errors = fit_with_errors(lessons, unit, config)
        is_repeat = lessons.evidence.is_repeat
    layers = Layers(market, tailor, Intervals.calibrate(residual[is_sound], errors, is_repeat), limit)
    return Fit(layers, ledger, reader, records, group, blind, as_of, is_sound)
