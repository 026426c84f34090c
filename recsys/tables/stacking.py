"""Joins the pieces of a source, whose columns and their types may differ."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.tables.raw import RawTable, as_texts, fold, from_values, table_of


def stacked(parts: Sequence[RawTable]) -> RawTable:
    """One after another. A column that a part lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    names = [_distinct(part.table.column_names) for part in parts]
    spelling = {key: name for part in reversed(names) for key, name in part.items()}
    keys = list(dict.fromkeys(chain(*names)))
    tables = [dict(zip(own, part.table.columns, strict=True)) for own, part in zip(names, parts, strict=True)]
    columns = [
        _joined([table.get(key, pa.nulls(len(part.table))) for table, part in zip(tables, parts, strict=True)])
        for key in keys
    ]
    return RawTable(
        list(dict.fromkeys(chain(*(part.header for part in parts)))),
        table_of([spelling[key] for key in keys], columns, sum(len(part.table) for part in parts)),
        all(part.is_typed for part in parts),
        any(part.semicolons for part in parts),
        np.concatenate([part.row_numbers for part in parts]),
        [file for part in parts for file in part.files],
    )


def witnesses(part: RawTable) -> RawTable:
    """Two rows that stack with other parts into the same types as all of its rows would."""

    def of(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if pa.types.is_integer(column.type):  # which a float may not be able to hold
            return pa.array(pc.min_max(column).as_py().values(), column.type)
        return column.take([max(pc.index(column.is_valid(), True).as_py(), 0)] * 2)

    return replace(part, table=table_of(part.table.column_names, list(map(of, part.table.columns)), 2), numbers=None)


def conformed(part: RawTable, like: RawTable) -> RawTable:
    """With the columns and the types of a table that has no rows."""
    both = stacked([like, part])
    columns = list(map(_as_type, both.table.columns, like.table.schema.types))
    return replace(both, table=table_of(like.table.column_names, columns, len(part)))


def _as_type(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    return as_texts(column.to_pylist()) if kind == pa.string() else column.cast(kind)


def _distinct(names: Sequence[str]) -> dict[tuple[str, int], str]:
    """A repeated name stays repeated."""
    folded = [fold(name) for name in names]
    return {(key, folded[:place].count(key)): names[place] for place, key in enumerate(folded)}


def _joined(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.concat_tables([pa.table({"": each}) for each in columns], promote_options="permissive").column(0)
    except pa.ArrowException:
        return from_values([value for each in columns for value in each.to_pylist()])
