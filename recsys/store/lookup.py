"""An item's or an owner's online features, by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.arrays import Ints, members
from recsys.errors import InputError, suggest
from recsys.features.keys import CROSS_SEPARATOR, Keys, key_names
from recsys.store.online import OnlineTotals
from recsys.store.releases import Release
from recsys.tables.new import read_value
from recsys.tables.raw import fold

Features = dict[str, dict[str, Any]]


def lookup(release: Release, online: OnlineTotals, items: Ints, given: Mapping[str, Any]) -> list[Features]:
    """For each item, features under `overall`, and under `context=value` for each key that the given values make."""
    schema = release.schema
    known = {fold(spelling): each for each in schema.given for spelling in (each.slug, each.name)}
    columns = {"request": pa.array([0])}
    for name, value in given.items():
        if (context := known.get(fold(name))) is None:
            raise InputError(
                f'"{name}" is not a context. {suggest(name, [each.name for each in schema.given], "contexts")}'
            )
        columns[context.column] = read_value(value, context, release.manifest.config)

    labels, names = ["overall"], [key_names(schema.contexts[0].slug, pa.array([""]))]
    for context in schema.contexts[1:]:
        if all(part.column in columns for part in context.parts or [context]):
            _, values = members(release.manifest.vocabulary.values(context, pa.table(columns)))
            names.append(key_names(context.slug, values))
            shown = [columns[context.column][0]] * len(values) if context.kind == "number" else values
            labels += [f"{context.name}={str(value).replace(CROSS_SEPARATOR, ' x ')}" for value in shown]
    keys = Keys(pa.concat_arrays(names), np.full(len(labels), release.manifest.cutoff))
    totals = online.read(keys, np.tile(np.arange(len(keys)), len(items)), np.repeat(items, len(keys)))
    by_item = totals.reshape(len(items), len(keys), totals.shape[1])
    return [dict(zip(labels, map(release.measures.readable, rows), strict=True)) for rows in by_item]
