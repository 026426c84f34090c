"""The CASE query: slow, plainly right, and what the running totals must agree with."""

from functools import partial

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, paired, timestamps
from recsys.database import query, render
from recsys.features.keys import Pairs, Vocabulary
from recsys.features.measures import Decay, Measures
from recsys.schema import Schema
from recsys.tables.history import Past


def case_query(task: str, schema: Schema, decay: Decay | None) -> str:
    """Before a first run has chosen the half-lives, they are left as parameters."""
    return render(f"{task}/case_features", schema=schema, decay=decay)


def defined_totals(
    history: Past, schema: Schema, vocabulary: Vocabulary, measures: Measures, pairs: Pairs, as_of: Ints
) -> Floats:
    """`pairs` are distinct, in order, and by the history's request codes. Shape (pairs, contexts, measures).

    A context with several values has no one last value, and gets NaN for it.
    """
    keyed = history.requests.mapped(partial(_keyed, schema, vocabulary))
    found = query(
        case_query(measures.task, schema, measures.decay),
        pairs=pa.table({"request": pairs.request, "item": pairs.item, "as_of": timestamps(as_of)}),
        requests=keyed.sql,
        interactions=history.interactions.sql,
    )
    rows = np.searchsorted(pairs.codes, paired(found["request"].to_numpy(), found["item"].to_numpy()))
    totals = measures.empty(len(pairs) * len(schema.contexts)).reshape(
        len(pairs), len(schema.contexts), len(measures.names)
    )
    for place, context in enumerate(schema.contexts):
        undefined = list(measures.latest) if context.has_members else []
        defined = {name: found[f"{context.slug}.{name}"] for name in measures.names if name not in undefined}
        columns = pa.table(defined | dict.fromkeys(undefined, np.zeros(len(found))))
        totals[rows, place] = measures.with_age(columns, as_of[rows])
        totals[:, place, [measures[name] for name in undefined]] = np.nan
    return totals


def _keyed(schema: Schema, vocabulary: Vocabulary, requests: pa.Table) -> pa.Table:
    values = {context.column: vocabulary.values(context, requests) for context in schema.contexts}
    return pa.table({"request": requests["request"]} | values)
