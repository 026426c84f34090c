"""Each feedback's value, and the time from which it may be used."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from recsys.config import RankConfig, microseconds
from recsys.database import render
from recsys.errors import InputError, count
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables.columns import names_in
from recsys.tables.expressions import Expression, Input
from recsys.tables.sheet import Sheet
from recsys.tables.sheets import Sheets
from recsys.tables.values import ValueKind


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


@dataclass(frozen=True)
class Need:
    """A column that a feedback reads: a time or, with no kind, an expression's input."""

    input: Input
    kind: ValueKind | None
    key: str

    def read(self, sheet: Sheet) -> pa.Array:
        name = self.input.name
        return sheet.typed(name, self.kind, self.key) if self.kind else sheet.operand(name, self.key)


def _needs(config: RankConfig, name: str) -> tuple[Need, Expression | None, list[Need]]:
    spec, key = config.interactions.feedback[name], f"interactions.feedback.{name}"
    stamp = Need(Input("", spec.known_at), config.time_kind, f"{key}.known_at")
    if not spec.sql:
        return stamp, None, []
    expression = Expression(spec.sql, f"{key}.sql")
    expression.require_tables("interactions", *["requests"] * bool(config.requests))
    return stamp, expression, [Need(each, None, key) for each in expression.inputs]


def borrowed(config: RankConfig, acted: Sheets, asked: Sheets) -> dict[str, Need]:
    """What feedback reads from the requests, by the column in which the typed requests lend it."""

    def is_borrowed(each: Input) -> bool:
        return each.table.startswith("request") if each.table else asked.has(each.name) and not acted.has(each.name)

    each_feedback = (_needs(config, name) for name in config.interactions.feedback)
    needs = [need for stamp, _, inputs in each_feedback for need in (*inputs, stamp) if is_borrowed(need.input)]
    return {f"lent_{place}": need for place, need in enumerate(needs)}


def read_feedback(config: RankConfig, acted: Sheet, lent: Mapping[Need, pa.Array]) -> dict[str, pa.Array]:
    """Columns *_value and *_stamp, with a row for each of `acted`."""

    def read(need: Need) -> pa.Array:
        return lent[need] if need in lent else need.read(acted)

    columns = {}
    for slug, name in zip(Schema.of(config).feedback, config.interactions.feedback, strict=True):
        stamp, expression, inputs = _needs(config, name)
        if expression:
            values = expression.evaluate({need.input: read(need) for need in inputs}, len(acted))
            columns[f"{slug}_value"] = acted.parse(values, name, "outcome")
        else:
            columns[f"{slug}_value"] = acted.typed(name, "outcome", f"interactions.feedback.{name}")
        columns[f"{slug}_stamp"] = read(stamp)
    return columns


def merging(config: RankConfig, rows: Shards, limit: int, notes: list[str]) -> str:
    """The SQL that applies the rules of time. What they leave unknown is added to `notes`."""
    schema, timings = Schema.of(config), []
    for slug, (name, spec) in zip(schema.feedback, config.interactions.feedback.items(), strict=True):
        delay = microseconds(spec.delay or "0")
        settles_after = microseconds(spec.settles_after) if spec.settles_after else None
        (seen,) = rows.query(render("rank/feedback_census", slug=slug, limit=limit - delay)).to_pylist()
        zero_is_false = name in config.target or settles_after is not None or not seen["other_numbers"]
        undated_false = seen["undated_zeros"] * zero_is_false
        if undated_false and settles_after is None and config.requests is None:
            raise InputError(
                f'"{name}" is false with no "{spec.known_at}" on {count(undated_false, "row")}, so only its '
                f"successes would count.\nSay how long to wait for one in interactions.feedback.{name}.settles_after."
            )
        if unknown := seen["undated"] - undated_false:
            notes.append(f'"{name}" has no "{spec.known_at}" on {count(unknown, "row")}, so it is not known there.')
        if 0 < seen["given"] == seen["ones"] < len(rows):
            notes.append(
                f'"{name}" is true or empty, never false, so its mean is always 1. If empty means no, give it '
                f'sql: "coalesce({name}, false)".'
            )
        settles = settles_after is not None or bool(undated_false)
        timings.append(_Timing(slug, delay, settles_after, zero_is_false, settles))
    return render(
        "rank/interactions", feedback=timings, attributes=[each.column for each in schema.applicant_attributes]
    )
