"""Opens what is to be scored, and reads a caller's own values, for either task."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import NEVER, Floats, Ints, floats, times
from recsys.config import STEP, Column, Config, Source
from recsys.errors import InputError
from recsys.schema import Context
from recsys.tables import columns
from recsys.tables.raw import RawTable, Rows, Wanted, fold, from_values
from recsys.tables.sheet import Habits, Sheet
from recsys.tables.sheets import Sheets
from recsys.tables.sources import Options, read_pieces
from recsys.tables.spelling import BadValues, Spelling
from recsys.tables.values import ValueKind, parse


@dataclass(frozen=True)
class NewFile:
    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None


TableLike: TypeAlias = str | os.PathLike[str] | NewFile | pd.DataFrame | Rows
TimeLike = str | float | date
AnySheet = TypeVar("AnySheet", Sheet, Sheets)
Opener: TypeAlias = Callable[[Iterable[RawTable], Source, str, Habits], AnySheet]
"""`Sheets` for a table of any size, and `Sheet.whole` for rows that are in memory anyway."""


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
    opener: Opener[AnySheet],
    given: TableLike,
    like: Source,
    section: str,
    wanted: list[str],
    habits: Mapping[str, Habits],
    keeps_all: bool = False,
) -> AnySheet:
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
    return opener(
        read_pieces(source, Path(), Wanted.of(wanted, keeps_all), Options()), source, section, habits[section]
    )


def stated_times(sheet: Sheet, config: Config, default: int) -> Ints:
    name = config.asking.time
    if name is None or not sheet.has(name) or config.time_kind == "position":
        return np.full(len(sheet), default)
    stated = times(sheet.typed(name, config.time_kind, f"{sheet.section}.time"))
    return np.where(stated == NEVER, default, stated)


def absent_columns(
    sheet: Sheet | Sheets, wanted: list[str], declared: Mapping[str, Column], ids: Iterable[str | None] = ()
) -> list[str]:
    """The columns that the table goes without. One that it seems to misspell is not among them, and so is an error."""
    unused = {fold(name) for name in sheet.header} - {fold(name) for name in wanted}

    def is_absent(sources: list[str]) -> bool:
        return bool(sources) and not any(
            sheet.has(each) or get_close_matches(fold(each), unused, cutoff=0.8) for each in sources
        )

    sources = {name: columns.needed({name: column}, sheet.section) for name, column in declared.items()}
    return [name for name, needed in (sources | {name: [name] for name in ids if name}).items() if is_absent(needed)]


def show_time(moment: int, config: Config) -> str:
    """The inverse of `read_time`, but for the microsecond by which a cutoff follows the last event."""
    if config.asking.time is None:
        return "an undated source"
    if config.time_kind == "position":
        return "each user's last event"
    if config.time_kind == "date":
        return re.sub(r"(\.000)?00[01]$", "", str(np.datetime64(moment, "us")).replace("T", " "))
    return f"{moment / STEP:.3f}".rstrip("0").rstrip(".")
