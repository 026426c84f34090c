"""Reads what is to be scored: new requests, and the candidates that a caller supplies for them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import NEVER, Floats, Ints, codes, floats, paired, times, timestamps
from recsys.config import STEP, Column, Config, RankConfig, Source
from recsys.errors import InputError, count
from recsys.progress import log
from recsys.schema import Context, Schema
from recsys.tables import columns
from recsys.tables.raw import Rows, fold, from_values
from recsys.tables.sheet import Habits, Sheet
from recsys.tables.sources import Options
from recsys.tables.values import BadValues, Spelling, ValueKind, parse


@dataclass(frozen=True)
class NewFile:
    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None


TableLike: TypeAlias = str | os.PathLike[str] | NewFile | pd.DataFrame | Rows
TimeLike = str | float | date


@dataclass(frozen=True)
class NewRequests:
    table: pa.Table  # time, context_*, rule_*
    ids: pa.Array
    given_ids: pa.Array  # as they went in


@dataclass(frozen=True)
class Supplied:
    """Candidates, in the order of their requests."""

    request: Ints
    ids: pa.Array
    given_ids: pa.Array
    attributes: pa.Table

    def of(self, requests: slice) -> "Supplied":
        """For these requests alone, which are numbered from 0."""
        rows = np.arange(*self.request.searchsorted([requests.start, requests.stop]))
        return Supplied(
            self.request[rows] - requests.start,
            self.ids.take(rows),
            self.given_ids.take(rows),
            self.attributes.take(rows),
        )


def _parse_values(values: Sequence[Any], kind: ValueKind, spelling: Spelling, label: str, fix: str = "") -> pa.Array:
    try:
        return parse(from_values(list(values)), kind, spelling)
    except BadValues as bad:
        raise InputError(f'{label}: "{values[bad.rows[0]]}" {bad.problem}.{fix}') from None


def as_list(values: Any) -> list[Any]:
    """One value stands for a list of one."""
    return list(values) if pd.api.types.is_list_like(values) and not isinstance(values, Mapping) else [values]


def read_ids(ids: Any, label: str) -> pa.Array:
    given = as_list(ids)
    return _parse_values(given, "id", Spelling(), label).drop_null() if given else pa.array([], pa.string())


def read_numbers(numbers: Sequence[Any], config: Config, label: str) -> Floats:
    return floats(_parse_values(numbers, "number", Spelling.of(config.asking.source), label))


def read_value(value: Any, context: Context, config: Config) -> pa.Array:
    return _parse_values([value], config.asking.kinds[context.name], Spelling.of(config.asking.source), context.name)


def read_time(value: TimeLike, config: Config, label: str) -> int:
    if config.time_kind == "position":
        raise InputError(f"{label} needs times that all users share, and time_kind is position.")
    if config.asking.time is None:
        raise InputError(f"{label} needs dated records. Name their column in records.time.")
    fix = f" Write it like {'2024-03-25 or 2024-03-25T14:30' if config.time_kind == 'date' else '120'}."
    moment = _parse_values(
        [str(value)], config.time_kind, Spelling(date_order=config.asking.source.date_order), label, fix
    )
    if moment.null_count:
        raise InputError(f"{label} is empty.{fix}")
    return int(times(moment)[0])


def open_new(
    given: TableLike,
    like: Source,
    section: str,
    wanted: list[str],
    habits: Mapping[str, Habits],
    keeps_all: bool = False,
) -> Sheet:
    """Values are spelled as in the source that the model was trained on."""
    if isinstance(given, str | os.PathLike):
        given = NewFile(Path(given))
    where: dict[str, Any]
    if isinstance(given, NewFile):
        where = {"frame": None, "path": str(given.path), "encoding": given.encoding, "sheet": given.sheet}
    elif isinstance(given, pd.DataFrame | Rows):
        where = {"frame": given}
    else:
        raise InputError(f"A table is a DataFrame or a file's path, not a {type(given).__name__}.")
    source = like.model_copy(update=where | {"url": None})
    return Sheet(source, Path(), section, wanted, habits[section], Options(), keeps_all)


def read_requests(
    given: TableLike, config: RankConfig, habits: Mapping[str, Habits], default_time: int, needs_id: bool
) -> NewRequests:
    asking, section = config.asking, "requests" if config.requests else "interactions"
    wanted = columns.request_sources(config, section)
    sheet = open_new(given, asking.source, section, wanted, habits)
    key = "requests.id" if config.requests else "interactions.user"
    given_ids = sheet.raw(config.request_id, key) if needs_id or sheet.has(config.request_id) else pa.nulls(len(sheet))
    ids = sheet.parse(given_ids, config.request_id, "id")
    if config.requests and needs_id:
        sheet.refuse_empty(config.request_id, ids)
        sheet.refuse_repeats(config.request_id, ids, "Each request needs one row and an id of its own.")

    time = stated_times(sheet, config, default_time)
    absent = absent_columns(sheet, wanted, asking.context, [asking.user])
    if absent and needs_id:
        log.warning("%s has no column for %s; scoring as if empty.", sheet.label, ", ".join(absent))
    described = columns.request_columns(sheet, config, ids, timestamps(time), absent)
    return NewRequests(pa.table({"time": timestamps(time)} | described), ids, given_ids)


def stated_times(sheet: Sheet, config: Config, default: int) -> Ints:
    name = config.asking.time
    if name is None or not sheet.has(name) or config.time_kind == "position":
        return np.full(len(sheet), default)
    stated = times(sheet.typed(name, config.time_kind, f"{sheet.section}.time"))
    return np.where(stated == NEVER, default, stated)


def absent_columns(
    sheet: Sheet, wanted: list[str], declared: Mapping[str, Column], ids: Iterable[str | None] = ()
) -> list[str]:
    """The columns that the table goes without. One that it seems to misspell is not among them, and so is an error."""
    unused = {fold(name) for name in sheet.header} - {fold(name) for name in wanted}

    def is_absent(sources: list[str]) -> bool:
        return bool(sources) and not any(
            sheet.has(each) or get_close_matches(fold(each), unused, cutoff=0.8) for each in sources
        )

    sources = {name: columns.needed({name: column}, sheet.section) for name, column in declared.items()}
    return [name for name, needed in (sources | {name: [name] for name in ids if name}).items() if is_absent(needed)]


def read_candidates(
    given: TableLike, config: RankConfig, habits: Mapping[str, Habits], requests: NewRequests | None
) -> Supplied:
    """Without `requests`, they are all for one request, and need not name it."""
    spec = config.interactions
    request_names = [config.request_id, spec.request or config.request_id]
    wanted = [*request_names, spec.item, *columns.needed(spec.attributes, "interactions.attributes")]
    sheet = open_new(given, spec.source, "interactions", wanted, habits)
    sheet.label = sheet.label.replace("the interactions DataFrame", "the candidates DataFrame")
    ids = sheet.typed(spec.item, "id", "a list of candidates")
    sheet.refuse_empty(spec.item, ids)
    request: Ints = np.zeros(len(sheet), int)
    if requests:
        if len(requests.ids.unique()) < len(requests.ids):
            raise InputError(f'With candidates, each "{config.request_id}" may be scored only once.')
        name = next(filter(sheet.has, request_names), config.request_id)
        request = codes(sheet.typed(name, "id", "a list of candidates"), requests.ids)
    if strays := int((request < 0).sum()):
        log.warning("%s: left out %s for requests that are not being scored.", sheet.label, count(strays, "row"))

    absent = absent_columns(sheet, wanted, spec.attributes)
    carried = [each for each in Schema.of(config).applicant_attributes if each.name not in absent]
    attributes = pa.table({"row": np.arange(len(sheet))} | columns.attribute_columns(sheet, carried, spec.attributes))
    _, rows = np.unique(paired(request, codes(ids, ids.unique().sort())), return_index=True)  # a repeat's first row
    rows = rows[request[rows] >= 0]
    return Supplied(request[rows], ids.take(rows), sheet.raw(spec.item, "").take(rows), attributes.take(rows))


def show_time(moment: int, config: Config) -> str:
    """The inverse of `read_time`, but for the microsecond by which a cutoff follows the last event."""
    if config.asking.time is None:
        return "an undated source"
    if config.time_kind == "position":
        return "each user's last event"
    if config.time_kind == "date":
        return re.sub(r"(\.000)?00[01]$", "", str(np.datetime64(moment, "us")).replace("T", " "))
    return f"{moment / STEP:.3f}".rstrip("0").rstrip(".")
