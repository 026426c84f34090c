"""Running totals: how they are built, and how they are read as of a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.arrays import Floats, Ints, codes, members
from recsys.database import connect, render
from recsys.features.keys import Keys, Vocabulary, key_names
from recsys.features.measures import Measures
from recsys.schema import OVERALL, Schema
from recsys.tables.history import Past

ALL_ITEMS = -1
"""The item code under which a key's totals over every item are kept."""


@dataclass(frozen=True)
class Leaders:
    """Each key's items, most active first, after ALL_ITEMS. Shapes (postings,)."""

    key: Ints
    item: Ints
    activity: Floats


class TotalsReader(Protocol):
    """The offline and the online store, as features see them."""

    def read(self, keys: Keys, key: Ints, item: Ints) -> Floats:
        """The totals of each key and item. Shape (pairs, measures)."""

    def leaders(self, keys: Keys, most: int | None) -> Leaders: ...


def write_totals(
    history: Past,
    schema: Schema,
    vocabulary: Vocabulary,
    measures: Measures,
    folder: Path,
    snapshots: Sequence[int] = (),
) -> None:
    """Writes a Parquet file for each context into `folder/totals`, and each key's code to `folder/keys.parquet`.

    With `snapshots`, the totals are right at those ascending times only, and are much quicker to build.
    """
    (folder / "totals").mkdir(parents=True)
    items = pa.table({"item_code": np.arange(len(history.item_ids), dtype=np.int32), "item_id_text": history.item_ids})
    names: list[pa.Array] = []
    with connect(interactions=history.interactions, items=items) as connection:
        connection.execute(
            render(
                f"{measures.task}/facts",
                schema=schema,
                decay=measures.decay,
                cutoff=history.cutoff,
                snapshots=snapshots,
            )
        )
        for context in schema.contexts:
            request, values = members(vocabulary.values(context, history.requests))
            distinct, first_code = values.unique().sort(), sum(map(len, names))
            key_code = first_code + np.arange(len(distinct), dtype=np.int32)
            names.append(key_names(context, distinct))
            connection.register("keys", pa.table({"key_code": key_code, "context_value": distinct}))
            connection.register(
                "request_keys", pa.table({"request": request, "key_code": key_code[codes(values, distinct)]})
            )
            path = folder / "totals" / f"{context.slug}.parquet"
            connection.execute(render("running_totals", measures=measures, is_overall=context == OVERALL, path=path))
    pq.write_table(pa.table({"context_key": pa.concat_arrays(names)}), folder / "keys.parquet")
