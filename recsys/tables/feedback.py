"""Each feedback's value, and the time from which it may be used."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Ints, floats, times
from recsys.config import RankConfig, microseconds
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
    zero_is_false: bool  # rather than a number like any other, as in a rating
    settles: bool  # whether a value is taken for false while it is awaited


def feedback_sources(config: RankConfig) -> list[str]:
    """The columns that feedback reads. Each is looked for in the interactions, and then in the requests."""
    return [
        source
        for name, spec in config.interactions.feedback.items()
        for source in (spec.known_at, *(names_in(spec.sql, key=f"interactions.feedback.{name}.sql") or [name]))
    ]


def read_feedback(config: RankConfig, acted: Sheet, asked: Sheet, request_of: Ints) -> dict[str, pa.Array]:
    """Columns *_value and *_stamp, with a row for each of `acted`."""

    def holder(name: str, table: str = "") -> Sheet:
        if table:
            return asked if table.startswith("request") else acted
        return asked if asked.has(name) and not acted.has(name) else acted

    def aligned(sheet: Sheet, column: pa.Array) -> pa.Array:
        return column if sheet is acted else column.take(request_of)

    columns = {}
    for slug, (name, spec) in zip(Schema.of(config).feedback, config.interactions.feedback.items(), strict=True):
        key = f"interactions.feedback.{name}"
        if spec.sql:
            expression = Expression(spec.sql, f"{key}.sql")
            expression.require_tables(*dict.fromkeys([acted.section, asked.section]))
            sheets = {each: holder(each.name, each.table) for each in expression.inputs}
            inputs = {each: aligned(sheet, sheet.operand(each.name, key)) for each, sheet in sheets.items()}
            columns[f"{slug}_value"] = acted.parse(expression.evaluate(inputs, len(acted)), name, "outcome")
        else:
            columns[f"{slug}_value"] = acted.typed(name, "outcome", key)
        stamp = holder(spec.known_at).typed(spec.known_at, config.time_kind, f"{key}.known_at")
        columns[f"{slug}_stamp"] = aligned(holder(spec.known_at), stamp)
    return columns


def merge_interactions(config: RankConfig, rows: pa.Table, limit: int, notes: list[str]) -> pa.Table:
    """Applies the rules of time, and adds to `notes` what they leave unknown."""
    schema, timings = Schema.of(config), {}
    for slug, (name, spec) in zip(schema.feedback, config.interactions.feedback.items(), strict=True):
        values, undated = floats(rows[f"{slug}_value"]), np.asarray(rows[f"{slug}_stamp"].is_null())
        given = ~np.isnan(values)
        delay = microseconds(spec.delay or "0")
        settles_after = microseconds(spec.settles_after) if spec.settles_after else None
        so_far = values[given & (times(rows[f"{slug}_stamp"]) < limit - delay)]
        zero_is_false = name in config.target or settles_after is not None or bool(np.isin(so_far, (0, 1)).all())
        undated_false = zero_is_false & undated & (values == 0)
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
        settles = settles_after is not None or bool(undated_false.any())
        timings[slug] = _Timing(slug, delay, settles_after, zero_is_false, settles)

    attributes = [each.column for each in schema.applicant_attributes]
    merged = query(render("rank/interactions", feedback=timings.values(), attributes=attributes), rows=rows)
    if repeats := len(rows) - len(merged):
        notes.append(f"Merged {count(repeats, 'interaction')} that repeated a request and an item.")
    return merged.combine_chunks()
