"""Opens sources, and keeps count of the rows that are left out of them."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import NEVER, times
from recsys.config import Column, Config, Table
from recsys.errors import count
from recsys.tables import columns
from recsys.tables.sheet import Habits, Sheet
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
    accounts: dict[str, Account] = field(default_factory=dict)  # by section

    def __post_init__(self) -> None:
        present = now() if self.config.time_kind == "date" else NEVER
        self.limit = present if self.as_of is None or self.config.time_kind == "position" else self.as_of

    def open(
        self, section: str, spec: Table, clock: str | None, wanted: Iterable[str], declared: Mapping[str, Column]
    ) -> Sheet:
        """The rows that pass `where` and are dated before the limit."""
        kinds, time_kind = columns.declared_kinds(declared), self.config.time_kind
        if clock:
            kinds[clock] = "date" if time_kind == "date" else "number"
        wanted = [*wanted, *columns.names_in(spec.where, key=f"{section}.where"), *filter(None, [clock])]
        sheet = Sheet(spec.source, self.folder, section, wanted, Habits(kinds=kinds))
        self.accounts[section] = Account(label=sheet.label, rows=(rows := len(sheet)))
        sheet.where(spec.where)
        self.note(sheet, rows - len(sheet), f"that {section}.where excludes")
        if clock:
            late = times(self.require(sheet, clock, time_kind, f"{section}.time")) >= self.limit
            sheet.keep(~late)
            self.note(
                sheet, late.sum(), "dated in the future" if self.as_of is None else "dated at or after the cutoff"
            )
        return sheet

    def note(self, sheet: Sheet, rows: int, reason: str) -> None:
        if rows:
            (account := self.accounts[sheet.section]).left_out[reason] = int(rows)
            self.notes.append(account.sentences[-1])

    def require(self, sheet: Sheet, name: str, kind: ValueKind, key: str) -> pa.Array:
        column = sheet.typed(name, kind, key)
        sheet.keep(np.asarray(column.is_valid()))
        self.note(sheet, column.null_count, f'with no "{name}"')
        return column.drop_null()
