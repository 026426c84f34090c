"""The store as pricing uses it: past records with their residuals go in, and evidence comes out."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import Floats, Index, Ints, Mask, slices, whole
from recsys.config import PriceConfig
from recsys.features.gather import Cells
from recsys.features.keys import Batch, Pairs, Vocabulary
from recsys.features.measures import Measures
from recsys.features.totals import TotalsReader
from recsys.price.evidence import Evidence, weigh
from recsys.price.market import levels_of
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.spreading import spread
from recsys.store.vectors import PEER_FEATURES, StoredVectors
from recsys.tables.history import Past
from recsys.tables.records import groups

_HABIT = 3  # records
_RECORDS_AT_ONCE = 20_000


def absurd_beyond(residual: Floats, unit: float, config: PriceConfig) -> float:
    """A value this far from the market is a slip, such as an hourly wage among yearly ones."""
    return max(np.log(20) if config.log else 30 * unit, 10 * float(np.median(np.abs(residual))))


def soundness(records: Shards, residual: Floats, limit: float) -> Mask:
    """Which values to believe: those within the limit of the market, or of what their owner makes a habit of."""
    is_sound = np.abs(residual) <= limit
    if not is_sound.all():
        by_owner = pd.Series(residual).groupby(groups(records, "owner"))
        usual, size = (by_owner.transform(each).to_numpy() for each in ("median", "size"))
        is_sound |= (np.abs(residual - usual) <= limit / 2) & (size >= _HABIT)
    return is_sound


def past_of(records: Shards, residual: Floats, is_sound: Mask, cutoff: int, config: PriceConfig) -> Past:
    """The owner takes the item's place."""
    records = records.filter(is_sound)
    owners, owner = records.coded("owner")
    rows = records.mapped(partial(_as_past, config), np.arange(len(records), dtype=np.int32), owner, residual[is_sound])
    return Past(rows, rows.select(["request", "item", "time", "value", "level", "residual"]), owners, cutoff)


def _as_past(config: PriceConfig, records: pa.Table, row: Ints, owner: Ints, residual: Floats) -> pa.Table:
    more = {
        "request": row,
        "item": pa.array(owner, mask=owner < 0),
        "level": levels_of(records, config),
        "residual": residual,
    }
    return pa.table(dict(zip(records.column_names, records.columns, strict=True)) | more)


@dataclass(frozen=True)
class Ledger:
    config: PriceConfig
    schema: Schema
    vocabulary: Vocabulary
    measures: Measures
    owners: Index
    vectors: StoredVectors | None
    unit: float

    def evidence(self, records: pa.Table, market: Floats, as_of: Ints, reader: TotalsReader) -> Evidence:
        """`records` is not empty, and `market` is blind to their owners."""
        runs = slices(len(records), _RECORDS_AT_ONCE)
        return Evidence.joined([self._read(records[run], market[run], as_of[run], reader) for run in runs])

    def past_evidence(self, records: Shards, rows: Ints, market: Floats, as_of: Ints, reader: TotalsReader) -> Evidence:
        """The same for some rows of the history, on any workers. The arrays are of all rows."""
        runs = (rows[run] for run in slices(len(rows), _RECORDS_AT_ONCE))
        tasks = (partial(self._read, records.take(run), market[run], as_of[run], reader) for run in runs)
        return Evidence.joined(list(spread(tasks, is_light=True)))

    def _read(self, records: pa.Table, market: Floats, as_of: Ints, reader: TotalsReader) -> Evidence:
        owners = whole(records["owner"])
        owner = self.owners.codes(owners) % (len(self.owners) + 1)  # a stranger gets a code of its own
        batch = Batch.of(self.schema, self.vocabulary, records, as_of)
        cells = Cells.read(reader, batch, Pairs(np.arange(len(records)), owner), len(self.schema.contexts))
        peers = (
            self.vectors.peers(owners, as_of) if self.vectors else np.full((len(records), len(PEER_FEATURES)), np.nan)
        )
        return weigh(
            self.schema, self.measures, batch, cells, market, peers, self.unit, self.config.records.time is not None
        )
