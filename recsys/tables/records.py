"""Priced records, past and new, as typed tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Floats, Ints, codes, floats, lottery, times, timestamps, whole
from recsys.config import DAY, STEP, PriceConfig
from recsys.errors import InputError, count
from recsys.progress import log
from recsys.schema import Schema
from recsys.tables import columns
from recsys.tables.intake import Account, Intake
from recsys.tables.new import TableLike, absent_columns, open_new, stated_times
from recsys.tables.raw import fold
from recsys.tables.sheet import Habits, Sheet

UNDATED_FOLDS = 10
"""Undated records are dealt into folds, which stand in for times: each fold's history is the folds before it."""

YEAR = 365.25 * DAY

_CODE = "usd|eur|gbp|cad|aud|chf|inr|jpy"
_SIZE = r"\d+(?:[.,'\x{a0}\x{202f}]\d+| \d{3}\b)*(?: ?(?:k|m|million|thousand)\b)?"
_TO = r"\s*(?:\p{Pd}|to|and)\s*"
_FROM = r"\b\d(?:[.,]?\d)+k?"  # one digit is more likely a grade than the start of a range
_PER = r"(?:/|per |an? )\s*(?:hour|hr|day|night|week|month|mo|year|yr|annum)"
_RATE = rf"(?:{_PER}|(?:hour|dai|night|week|month|year|annual)ly|pcm|pw|pa|ph)\b"
_MONEY = (  # in turn, so that "level 3 $90,000" keeps its 3
    rf"(?i)(?:\p{{Sc}}|\b(?:{_CODE}))\s?{_SIZE}(?:{_TO}\p{{Sc}}?{_SIZE})?",
    rf"(?i)(?:{_FROM}{_TO})?{_SIZE}\s*(?:\p{{Sc}}|(?:{_CODE}|dollars?|euros?|pounds?)\b|{_RATE})",
    rf"(?i)(?:{_FROM}{_TO})?\b\d+(?:[.,]\d+)?(?:k| thousand)\b|\b\d{{1,3}}(?:[,.' ]\d{{3}})+\b|\b\d{{5,}}\b",
)


@dataclass(frozen=True)
class Records:
    """All that was priced before `cutoff`, oldest first, in an order that does not depend on that of the source.

    table  time, owner, value, context_* and, with tenure, at_least and at_most
    """

    table: pa.Table
    cutoff: int
    habits: dict[str, Habits]
    notes: list[str]
    accounts: list[Account]
    integer_ids = False

    @property
    def start(self) -> int:
        return int(times(self.table["time"][:1])[0])


def read_records(config: PriceConfig, folder: Path, as_of: int | None = None) -> Records:
    spec, intake = config.records, Intake(config, folder, as_of)
    tenure = [config.tenure.at_least, config.tenure.at_most] if config.tenure else []
    for name in (
        name
        for name in (spec.value, *tenure)
        if fold(name) in map(fold, columns.needed(spec.context, "records.context"))
    ):
        raise InputError(f'records.context reads "{name}", which is not known when a price is asked for. Remove it.')
    sheet = intake.open("records", spec, spec.time, [spec.value, *tenure, *_sources(config)], spec.context)
    value = floats(intake.require(sheet, spec.value, "number", "records.value"))
    if config.log:
        sheet.keep(value > 0)
        intake.note(sheet, (value <= 0).sum(), f'whose "{spec.value}" is zero or negative (log: false would keep them)')
        value = value[value > 0]
    if not len(sheet):
        raise InputError("\n".join([f"{sheet.label} has no rows to learn from.", *intake.notes]))

    time = times(sheet.typed(spec.time, config.time_kind, "records.time")) if spec.time else np.zeros(len(sheet), int)
    table = pa.table({"time": timestamps(time), **_described(sheet, config), "value": value})
    if config.tenure:
        for name, years in zip(("at_least", "at_most"), _tenure(sheet, *tenure), strict=True):
            table = table.append_column(name, [years])
        if as_of is not None and spec.time and config.time_kind == "date":
            table = _as_known(table, (as_of - time) / YEAR)
        elif as_of is not None and spec.time:
            intake.notes.append("Steps cannot be turned into years, so --as-of hides no later departure.")
    table = _in_order(table)
    if not spec.time:
        table, as_of = _dealt(table, config), UNDATED_FOLDS * STEP
    cutoff = int(time.max()) + 1 if as_of is None else as_of
    return Records(table, cutoff, {"records": sheet.habits}, intake.notes, [*intake.accounts.values()])


def _sources(config: PriceConfig) -> list[str]:
    spec = config.records
    return [*filter(None, [spec.owner, spec.id, spec.time]), *columns.needed(spec.context, "records.context")]


def _described(sheet: Sheet, config: PriceConfig, absent: Collection[str] = ()) -> dict[str, pa.Array]:
    """The owner and the contexts. A text may quote the price, so amounts of money are taken out of it."""
    spec, given = config.records, Schema.of(config).given
    described = columns.context_columns(sheet, config, absent)
    for column in (each.column for each in given if each.kind == "text"):
        texts = described[column].dictionary_encode()
        masked = reduce(lambda each, money: pc.replace_substring_regex(each, money, " "), _MONEY, texts.dictionary)
        described[column] = masked.take(texts.indices)
    if spec.owner is None or spec.owner in absent:
        return {"owner": pa.nulls(len(sheet), pa.string()), **described}
    return {"owner": as_owners(sheet.typed(spec.owner, "id", "records.owner")), **described}


def as_owners(ids: pa.Array) -> pa.Array:
    return pc.utf8_lower(ids)


def _tenure(sheet: Sheet, at_least: str, at_most: str) -> tuple[Floats, Floats]:
    """An exit with no lower bound is exact. Where nothing is known, the bounds are 0 and infinity."""
    least, most = (
        floats(sheet.typed(at_least, "number", "tenure.at_least")),
        floats(sheet.typed(at_most, "number", "tenure.at_most")),
    )
    least, most = np.nan_to_num(np.where(np.isnan(least), most, least)), np.nan_to_num(most, nan=np.inf)
    for name, wrong, problem in ((at_least, least < 0, "negative"), (at_most, most < least, f'below "{at_least}"')):
        if wrong.any():
            place, rows = sheet.place(name, int(wrong.argmax())), count(wrong.sum(), "such row")
            raise InputError(
                f"{place}: the tenure is {problem} ({rows}).\n"
                f'Correct it. For someone who has not left, "{at_most}" is empty.'
            )
    return least, most


def _as_known(table: pa.Table, years_since: Floats) -> pa.Table:
    """Whoever left after the cutoff was still there at it."""
    most = floats(table["at_most"])
    known = [np.minimum(floats(table["at_least"]), years_since), np.where(most < years_since, most, np.inf)]
    return (
        table.drop_columns(["at_least", "at_most"])
        .append_column("at_least", [known[0]])
        .append_column("at_most", [known[1]])
    )


def _in_order(table: pa.Table) -> pa.Table:
    flat = [pc.binary_join(each, ",") if pa.types.is_list(each.type) else each for each in table.columns]
    keys = [(name, "ascending") for name in table.column_names]
    return table.take(pc.sort_indices(pa.table(flat, names=table.column_names), keys))


def _dealt(table: pa.Table, config: PriceConfig) -> pa.Table:
    user = Schema.of(config).user if config.records.id != config.records.owner else None
    thing = groups(table[user.column]) if user else np.arange(len(table))
    fold = (lottery(thing, config.seed + 1) * UNDATED_FOLDS).astype(np.int64)
    return table.set_column(0, "time", [timestamps(fold * STEP)]).take(np.argsort(fold, kind="stable"))


def groups(*names: pa.ChunkedArray) -> Ints:
    """A number for each name, by the first of the columns that has one. A row with none has a number of its own."""
    group = np.full(len(names[0]), -1)
    for column in map(whole, names):
        code = codes(column, column.unique().drop_null().sort())
        group = np.where((group < 0) & (code >= 0), code + group.max(initial=-1) + 1, group)
    group[group < 0] = group.max(initial=-1) + 1 + np.arange(np.count_nonzero(group < 0))
    return np.unique(group, return_inverse=True)[1]


def read_new_records(
    given: TableLike,
    config: PriceConfig,
    habits: Mapping[str, Habits],
    default_time: int,
    is_quiet: bool = False,
    more: Collection[str] = (),
) -> tuple[Sheet, pa.Table]:
    """The sheet, with all of a file's columns, and a table of time, owner and context_*."""
    spec, wanted = config.records, [*_sources(config), *more]
    sheet = open_new(given, spec.source, "records", wanted, habits, keeps_all=True)
    absent = absent_columns(sheet, wanted, spec.context, [spec.owner, spec.id])
    if not is_quiet and (lacking := [name for name in absent if name != spec.id]):
        if not any(map(sheet.has, wanted)):
            raise InputError(f"{sheet.label} has none of the columns {', '.join(wanted)}.")
        log.warning("%s has no column for %s; pricing as if empty.", sheet.label, ", ".join(lacking))
    time = stated_times(sheet, config, default_time)
    return sheet, pa.table({"time": timestamps(time), **_described(sheet, config, absent)})
