"""An item's online features, by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, codes, members
from recsys.errors import InputError, suggest
from recsys.features.keys import CROSS_SEPARATOR, Keys, key_names
from recsys.features.totals import Measures
from recsys.store.online import OnlineTotals
from recsys.store.releases import Release
from recsys.tables.files import fold
from recsys.tables.new import read_ids, read_value


def lookup(
    release: Release, online: OnlineTotals, item_ids: pa.Array, item: Any, given: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Features under `overall`, and under `context=value` for each key that the given values make."""
    schema = release.schema
    code = codes(read_ids([item], "the item"), item_ids)
    if not len(code) or code[0] < 0:
        raise InputError(f'Release {release.name} has no item "{item}".')
    known = {fold(spelling): each for each in schema.given for spelling in (each.slug, each.name)}
    columns = {"request": pa.array([0])}
    for name, value in given.items():
        if (context := known.get(fold(name))) is None:
            raise InputError(
                f'"{name}" is not a context. {suggest(name, [each.name for each in schema.given], "contexts")}'
            )
        columns[context.column] = read_value(value, context, release.manifest.config)

    labels, names = ["overall"], [key_names(schema.contexts[0], pa.array([""]))]
    for context in schema.contexts[1:]:
        if all(part.column in columns for part in context.parts or [context]):
            _, values = members(release.manifest.vocabulary.values(context, pa.table(columns)))
            names.append(key_names(context, values))
            shown = [columns[context.column][0]] * len(values) if context.kind == "number" else values
            labels += [f"{context.name}={str(value).replace(CROSS_SEPARATOR, ' x ')}" for value in shown]
    keys = Keys(pa.concat_arrays(names), np.full(len(labels), release.manifest.cutoff))
    totals = online.read(keys, np.arange(len(keys)), np.repeat(code, len(keys)))
    return {label: _named(release.measures, row) for label, row in zip(labels, totals, strict=True)}


def _named(measures: Measures, totals: Floats) -> dict[str, Any]:
    features: dict[str, Any] = {"interactions": int(totals[measures["interactions"]])}
    for slug in measures.feedback:
        total, number = totals[measures[f"{slug}_sum"]], totals[measures[f"{slug}_count"]]
        features[f"{slug}_mean"] = float(f"{total / number:.7g}") if number else None
        features[f"{slug}_count"] = int(number)
    return features
