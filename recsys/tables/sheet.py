"""One of the user's tables, whose columns are typed on demand, with errors that say where the fault is."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import Ints, Mask, whole
from recsys.config import Column, Source
from recsys.errors import InputError, count, suggest
from recsys.tables.expressions import Expression, Input
from recsys.tables.raw import Rows, Wanted, fold
from recsys.tables.sources import Options, read
from recsys.tables.values import BadValues, Spelling, ValueKind, infer, parse


class Habits(BaseModel):
    """What reading a table showed about its columns. A release keeps it, so that new files are read the same way."""

    kinds: dict[str, ValueKind] = {}  # as expressions see them
    readings: dict[str, list[str]] = {}  # the decimal mark or the date order that the values settled on

    def copied(self) -> "Habits":
        return Habits(kinds=self.kinds, readings=self.readings)  # validation copies them


class Sheet:
    def __init__(
        self,
        source: Source,
        folder: Path,
        section: str,
        wanted: Collection[str],
        habits: Habits,
        options: Options | None = None,
        keeps_all: bool = False,
    ) -> None:
        raw = read(source, folder, Wanted.of(wanted, keeps_all), options or Options(f"{section}.source"))
        self._given = source.frame if isinstance(source.frame, Rows) else None
        self.label = (
            self._given.label if self._given else source.label if source.frame is None else f"the {section} DataFrame"
        )
        self.section = section
        self.habits = habits.copied()
        self.header, self.table = raw.header, raw.table
        self._raw = replace(raw, table=None, numbers=raw.row_numbers)
        self._rows: Ints = np.arange(len(raw.table))  # those that are kept
        self._spelling = Spelling.of(source, raw.semicolons)

    def __len__(self) -> int:
        return len(self._rows)

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.header)

    def keep(self, rows: Mask) -> None:
        if not rows.all():
            self.table, self._rows = self.table.filter(rows), self._rows[rows]

    def place(self, name: str, position: int) -> str:
        label, number = self._origin(position)
        return self._given.place(name, number) if self._given else f'{label}, column "{name}", row {number:,}'

    def _origin(self, position: int) -> tuple[str, int]:
        """The file that a row came from, and its number there."""
        row, files = self._rows[position], self._raw.files or [(self.label, 0)]
        file = np.searchsorted(np.cumsum([rows for _, rows in files[:-1]]), row, side="right")
        return files[file][0], int(self._raw.row_numbers[row])

    def raw(self, name: str, key: str) -> pa.Array:
        """The column as the source has it. `key` is the config key that asks for it."""
        names = self.table.column_names
        found = [place for place, each in enumerate(names) if each == name]
        found = found or [place for place, each in enumerate(names) if fold(each) == fold(name)]
        if not found:
            raise InputError(
                f'{self.label} has no column "{name}", which {key} needs.\n{suggest(name, self.header, "columns")}'
            )
        if len(found) > 1:
            raise InputError(f'{self.label} has {len(found)} columns called "{name}", which {key} needs. Rename one.')
        column = whole(self.table.column(found[0]))
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

    def typed(self, name: str, kind: ValueKind, key: str) -> pa.Array:
        return self.parse(self.raw(name, key), name, kind)

    def declared(self, name: str, column: Column, key: str) -> pa.Array:
        """A context or an attribute, derived if the config says so."""
        if column.sql is None:
            return self.typed(name, column.kind, key)
        expression = Expression(column.sql, f"{key}.{name}.sql")
        return self.parse(expression.evaluate(self._operands(expression), len(self)), name, column.kind)

    def where(self, condition: str | None) -> None:
        if condition:
            expression = Expression(condition, f"{self.section}.where")
            self.keep(np.asarray(expression.holds(self._operands(expression), len(self))))

    def _operands(self, expression: Expression) -> dict[Input, pa.Array]:
        expression.require_tables(self.section)
        return {each: self.operand(each.name, expression.key) for each in expression.inputs}

    def operand(self, name: str, key: str) -> pa.Array:
        """The column as an expression sees it."""
        column = self.raw(name, key)
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        if name not in self.habits.kinds:
            self.habits.kinds[name] = "text" if is_text and self._raw.is_typed else infer(column, self._spelling)
        elif self.habits.kinds[name] == "integer":  # a new file may hold a fraction, or a code with letters
            found = infer(column, self._spelling)
            if found == "number" or (found == "text" and key == "eligible"):
                return self.parse(column, name, found)
        return self.parse(column, name, self.habits.kinds[name])

    def parse(self, column: pa.Array, name: str, kind: ValueKind) -> pa.Array:
        try:
            return parse(column, kind, replace(self._spelling, settled=self.habits.readings.setdefault(name, [])))
        except BadValues as bad:
            raise InputError(self._describe(bad, column, name, kind)) from None

    def _describe(self, bad: BadValues, column: pa.Array, name: str, kind: ValueKind) -> str:
        first = int(bad.rows[0])
        value = " ".join(str(column[first]).split())
        value = value if len(value) <= 60 else value[:57] + "..."
        if self._given and not bad.option:
            return f'{self.place(name, first)}: "{value}" {bad.problem}.'
        if bad.option:
            fix = f"Set {bad.option} in {self.section}.source."
        elif kind == "id":
            fix = "Export the column again, as text."
        elif kind == "date" and value.replace(".", "", 1).isdigit():
            fix = "Write dates like 2024-03-25 14:30, or set time_kind: step if times are plain numbers."
        else:
            fix = (
                f'Correct {"it" if len(bad.rows) == 1 else "them"}, or add "{value}" to {self.section}.source.missing.'
            )
        return f'{self.place(name, first)}: "{value}" {bad.problem} ({count(len(bad.rows), "such row")}).\n{fix}'

    def refuse_repeats(self, name: str, values: pa.Array, fix: str) -> None:
        """`values` has no nulls."""
        first_seen = values.dictionary_encode().indices.to_numpy()
        repeats = np.flatnonzero(first_seen[1:] <= np.maximum.accumulate(first_seen)[:-1]) + 1
        if len(repeats):
            again = int(repeats[0])
            label, first = self._origin(first_seen[again])
            where = f"row {first:,}" + (f" of {label}" if self._raw.files else "")
            raise InputError(
                f'{self.place(name, again)}: "{values[again]}" is also on {where} '
                f"({count(len(repeats), 'such row')}).\n{fix}"
            )

    def refuse_empty(self, name: str, values: pa.Array) -> None:
        if values.null_count:
            first = int(np.argmax(values.is_null()))
            rows = count(values.null_count, "such row")
            raise InputError(f"{self.place(name, first)}: the id is empty ({rows}).\nFill it in, or remove the row.")
