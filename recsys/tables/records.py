"""Priced records, past and new, as typed tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Floats, Ints, floats, lottery, times, timestamps
from recsys.config import DAY, STEP, PriceConfig
from recsys.errors import InputError
from recsys.progress import log
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables import columns
from recsys.tables.intake import Account, Intake
from recsys.tables.new import AnySheet, Opener, TableLike, absent_columns, open_new, stated_times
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

    table: Shards
    cutoff: int
    habits: dict[str, Habits]
    notes: list[str]
    accounts: list[Account]
    integer_ids = False

    @property
    def start(self) -> int:
        return int(times(self.table.slice(0, 1)["time"])[0])


def read_records(config: PriceConfig, folder: Path, as_of: int | None = None) -> Records:
    spec, intake = config.records, Intake(config, folder, as_of)
    tenure = [config.tenure.at_least, config.tenure.at_most] if config.tenure else []
    for name in (
        name
        for name in (spec.value, *tenure)
        if fold(name) in map(fold, columns.needed(spec.context, "records.context"))
    ):
        raise InputError(f'records.context reads "{name}", which is not known when a price is asked for. Remove it.')
    opened = intake.open("records", spec, spec.time, [spec.value, *tenure, *_sources(config)], spec.context)
    table = _in_order(intake.typed(opened, partial(_typed, config, as_of), "rows to learn from"))
    if config.tenure and as_of is not None and spec.time and config.time_kind != "date":
        intake.notes.append("Steps cannot be turned into years, so --as-of hides no later departure.")
    if not spec.time:
        table, as_of = _dealt(table, config), UNDATED_FOLDS * STEP
    cutoff = int(times(table.slice(len(table) - 1)["time"])[0]) + 1 if as_of is None else as_of
    return Records(table, cutoff, intake.habits, intake.notes, intake.accounts)


def _typed(config: PriceConfig, as_of: int | None, sheet: Sheet) -> pa.Table:
    spec = config.records
    value = floats(sheet.require(spec.value, "number", "records.value"))
    if config.log:
        sheet.keep(value > 0, f'whose "{spec.value}" is zero or negative (log: false would keep them)')
        value = value[value > 0]
    time = times(sheet.typed(spec.time, config.time_kind, "records.time")) if spec.time else np.zeros(len(sheet), int)
    typed = {"time": timestamps(time), **_described(sheet, config), "value": value}
    if config.tenure:
        least, most = _tenure(sheet, config.tenure.at_least, config.tenure.at_most)
        if as_of is not None and spec.time and config.time_kind == "date":
            years = (as_of - time) / YEAR  # whoever left after the cutoff was still there at it
            least, most = np.minimum(least, years), np.where(most < years, most, np.inf)
        typed |= {"at_least": least, "at_most": most}
    return pa.table(typed)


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
    fix = f'Correct it. For someone who has not left, "{at_most}" is empty.'
    sheet.refuse(at_least, least < 0, "the tenure is negative", fix)
    sheet.refuse(at_most, most < least, f'the tenure is below "{at_least}"', fix)
    return least, most


def _in_order(table: Shards) -> Shards:
    keys = [f"array_to_string({each.name}, ',')" if pa.types.is_list(each.type) else each.name for each in table.schema]
    return table.through(f"FROM rows ORDER BY {', '.join(keys)}")


def _dealt(table: Shards, config: PriceConfig) -> Shards:
    user = Schema.of(config).user if config.records.id != config.records.owner else None
    fold = (lottery(groups(table, *([user.column] if user else [])), config.seed + 1) * UNDATED_FOLDS).astype(np.int64)
    return _in_order(table.mapped(_timed, fold * STEP))


def _timed(table: pa.Table, time: Ints) -> pa.Table:
    return table.set_column(0, "time", [timestamps(time)])


def groups(table: Shards, *columns: str) -> Ints:
    """A number for each name, by the first of the columns that has one. A row with none has a number of its own."""
    group = np.full(len(table), -1)
    for _, code in map(table.coded, columns):
        group = np.where((group < 0) & (code >= 0), code + group.max(initial=-1) + 1, group)
    group[group < 0] = group.max(initial=-1) + 1 + np.arange(np.count_nonzero(group < 0))
    return (np.bincount(group) > 0).cumsum(dtype=np.int32)[group] - 1


def open_new_records(
    opener: Opener[AnySheet],
    given: TableLike,
    config: PriceConfig,
    habits: Mapping[str, Habits],
    more: Collection[str] = (),
    is_quiet: bool = False,
) -> tuple[AnySheet, list[str]]:
    """With all of a file's columns, and the names of those that it goes without."""
    spec, wanted = config.records, [*_sources(config), *more]
    sheet = open_new(opener, given, spec.source, "records", wanted, habits, keeps_all=True)
    absent = absent_columns(sheet, wanted, spec.context, [spec.owner, spec.id])
    if not is_quiet and (lacking := [name for name in absent if name != spec.id]):
        if not any(map(sheet.has, wanted)):
            raise InputError(f"{sheet.label} has none of the columns {', '.join(wanted)}.")
        log.warning("%s has no column for %s; pricing as if empty.", sheet.label, ", ".join(lacking))
    return sheet, absent


def typed_new_records(sheet: Sheet, config: PriceConfig, default_time: int, absent: Collection[str]) -> pa.Table:
    """Time, owner and context_*."""
    time = stated_times(sheet, config, default_time)
    return pa.table({"time": timestamps(time), **_described(sheet, config, absent)})
