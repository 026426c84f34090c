"""Each feedback's value, and the time from which it may be used."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Ints, floats
from recsys.config import Config, microseconds
from recsys.database import query, render
from recsys.errors import InputError, count
from recsys.schema import Schema
from recsys.tables.columns import names_in
from recsys.tables.expressions import Expression
from recsys.tables.sheet import Sheet


@dataclass(frozen=True)
class _Timing:
    """What `interactions.sql` needs to know about a feedback."""

    slug: str
    delay: int
    settles_after: int | None
    is_binary: bool
    has_undated_false: bool


def feedback_sources(config: Config) -> list[str]:
    """The columns that feedback reads. Each is looked for in the interactions, and then in the requests."""
    return [
        source
        for name, spec in config.interactions.feedback.items()
        for source in (spec.known_at, *(names_in(spec.sql, key=f"interactions.feedback.{name}.sql") or [name]))
    ]


def read_feedback(config: Config, acted: Sheet, asked: Sheet, request_of: Ints) -> dict[str, pa.Array]:
    """Columns *_value and *_stamp, with a row for each of `acted`."""

    def holder(name: str) -> Sheet:
        return asked if asked.has(name) and not acted.has(name) else acted

    def aligned(name: str, column: pa.Array) -> pa.Array:
        return column if holder(name) is acted else column.take(request_of)

    columns = {}
    for slug, (name, spec) in zip(Schema.of(config).feedback, config.interactions.feedback.items(), strict=True):
        key = f"interactions.feedback.{name}"
        if spec.sql:
            expression = Expression(spec.sql, f"{key}.sql")
            inputs = {each: aligned(each.name, holder(each.name).operand(each.name, key)) for each in expression.inputs}
            columns[f"{slug}_value"] = acted.parse(expression.evaluate(inputs, len(acted)), name, "outcome")
        else:
            columns[f"{slug}_value"] = acted.typed(name, "outcome", key)
        stamp = holder(spec.known_at).typed(spec.known_at, config.time_kind, f"{key}.known_at")
        columns[f"{slug}_stamp"] = aligned(spec.known_at, stamp)
    return columns


def merge_interactions(config: Config, rows: pa.Table, notes: list[str]) -> pa.Table:
    """Applies the rules of time, and adds to `notes` what they leave unknown."""
    schema, timings = Schema.of(config), {}
    for slug, (name, spec) in zip(schema.feedback, config.interactions.feedback.items(), strict=True):
        values, undated = floats(rows[f"{slug}_value"]), np.asarray(rows[f"{slug}_stamp"].is_null())
        given = ~np.isnan(values)
        is_binary = bool(np.isin(values[given], (0, 1)).all())
        undated_false = is_binary & undated & (values == 0)
        settles_after = microseconds(spec.settles_after) if spec.settles_after else None
        if undated_false.any() and settles_after is None and config.requests is None:
            raise InputError(
                f'"{name}" is false with no "{spec.known_at}" on {count(undated_false.sum(), "row")}, so only its '
                f"successes would count.\nSay how long to wait for one in interactions.feedback.{name}.settles_after."
            )
        if unknown := (given & undated & ~undated_false).sum():
            notes.append(f'"{name}" has no "{spec.known_at}" on {count(unknown, "row")}, so it is not known there.')
        if given.any() and (values[given] == 1).all() and not given.all():
            notes.append(
                f'"{name}" is true or empty, never false, so its mean is always 1. If empty means no, give it '
                f'sql: "coalesce({name}, false)".'
            )
        delay = microseconds(spec.delay or "0")
        timings[slug] = _Timing(slug, delay, settles_after, is_binary, bool(undated_false.any()))

    attributes = [each.column for each in schema.applicant_attributes]
    merged = query(render("interactions", feedback=timings.values(), attributes=attributes), rows=rows)
    if repeats := len(rows) - len(merged):
        notes.append(f"Merged {count(repeats, 'interaction')} that repeated a request and an item.")
    return merged.combine_chunks()
