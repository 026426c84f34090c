"""The CASE query: slow, plainly right, and what the running totals must agree with."""

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, paired, timestamps
from recsys.database import query, render
from recsys.features.keys import Pairs, Vocabulary
from recsys.features.totals import Decay, Measures
from recsys.schema import Schema
from recsys.tables.history import History


def case_query(schema: Schema, decay: Decay | None) -> str:
    """Before a first run has chosen the half-lives, they are left as parameters."""
    return render("case_features", schema=schema, decay=decay)


def defined_totals(
    history: History, schema: Schema, vocabulary: Vocabulary, measures: Measures, pairs: Pairs, as_of: Ints
) -> Floats:
    """`pairs` are distinct, in order, and by the history's request codes. Shape (pairs, contexts, measures)."""
    keyed = {context.column: vocabulary.values(context, history.requests) for context in schema.contexts}
    found = query(
        case_query(schema, measures.decay),
        pairs=pa.table({"request": pairs.request, "item": pairs.item, "as_of": timestamps(as_of)}),
        requests=pa.table({"request": history.requests["request"]} | keyed),
        interactions=history.interactions,
    )
    rows = np.searchsorted(pairs.codes, paired(found["request"].to_numpy(), found["item"].to_numpy()))
    totals = measures.empty(len(pairs) * len(schema.contexts)).reshape(len(pairs), len(schema.contexts), -1)
    for place, context in enumerate(schema.contexts):
        columns = pa.table({name: found[f"{context.slug}.{name}"] for name in measures.names})
        totals[rows, place] = measures.with_ages(columns, as_of[rows])
    return totals
