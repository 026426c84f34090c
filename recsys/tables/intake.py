"""Opens sources, and keeps count of the rows that are left out of them."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import NEVER, times
from recsys.config import Column, Config, Table
from recsys.errors import InputError, count
from recsys.shards import Shards
from recsys.tables import columns
from recsys.tables.raw import Wanted
from recsys.tables.sheet import Habits, Sheet
from recsys.tables.sheets import Sheets
from recsys.tables.sources import Options, read_pieces
from recsys.tables.values import ValueKind


def now() -> int:
    return time.time_ns() // 1_000


class Account(BaseModel):
    """What became of a source's rows."""

    label: str
    rows: int
    left_out: dict[str, int] = {}  # by the reason

    @property
    def sentences(self) -> list[str]:
        return [f"{self.label}: left out {count(rows, 'row')} {reason}." for reason, rows in self.left_out.items()]


@dataclass
class Intake:
    config: Config
    folder: Path
    as_of: int | None
    notes: list[str] = field(default_factory=list)
    accounts: list[Account] = field(default_factory=list)
    habits: dict[str, Habits] = field(default_factory=dict)  # by section

    def __post_init__(self) -> None:
        present = now() if self.config.time_kind == "date" else NEVER
        self.limit = present if self.as_of is None or self.config.time_kind == "position" else self.as_of

    def open(
        self, section: str, spec: Table, clock: str | None, wanted: Iterable[str], declared: Mapping[str, Column]
    ) -> "Opened":
        kinds = columns.declared_kinds(declared)
        if clock:
            kinds[clock] = "date" if self.config.time_kind == "date" else "number"
        wanted = [*wanted, *columns.names_in(spec.where, key=f"{section}.where"), *filter(None, [clock])]
        pieces = read_pieces(spec.source, self.folder, Wanted.of(wanted), Options(f"{section}.source"))
        late = "dated in the future" if self.as_of is None else "dated at or after the cutoff"
        admission = _Admission(spec.where, clock, self.config.time_kind, self.limit, late)
        return Opened(Sheets(pieces, spec.source, section, Habits(kinds=kinds)), admission)

    def typed(self, opened: "Opened", work: Callable[[Sheet], pa.Table], purpose: str | None = None) -> Shards:
        """What `work` makes of the rows that pass `where` and are dated before the limit. A `purpose` needs some."""
        sheets = opened.sheets
        rows = sheets.typed(partial(opened.admission.then, work))
        account = Account(label=sheets.label, rows=len(sheets), left_out=+sheets.left_out)
        self.accounts.append(account)
        self.notes += account.sentences
        self.habits[sheets.section] = sheets.habits
        if purpose and not len(rows):
            raise InputError("\n".join([f"{sheets.label} has no {purpose}.", *self.notes]))
        return rows


@dataclass(frozen=True)
class _Admission:
    where: str | None
    clock: str | None
    time_kind: ValueKind
    limit: int
    lateness: str

    def then(self, work: Callable[[Sheet], pa.Table], sheet: Sheet) -> pa.Table:
        sheet.where(self.where)
        if self.clock:
            time = times(sheet.require(self.clock, self.time_kind, f"{sheet.section}.time"))
            sheet.keep(time < self.limit, self.lateness)
        return work(sheet)


@dataclass(frozen=True)
class Opened:
    sheets: Sheets
    admission: _Admission
