"""One of the user's tables, or a part of one, typed on demand, with errors that say where the fault is."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import Ints, Mask, whole
from recsys.config import Column, Source
from recsys.errors import InputError, count, suggest
from recsys.tables.expressions import Expression, Input
from recsys.tables.raw import RawTable, Rows, fold
from recsys.tables.spelling import BadValues, Spelling
from recsys.tables.stacking import stacked
from recsys.tables.values import ValueKind, infer, is_blank, parse


class Habits(BaseModel):
    """What reading a table showed about its columns. A release keeps it, so that new files are read the same way."""

    kinds: dict[str, ValueKind] = {}  # as expressions see them
    readings: dict[str, list[str]] = {}  # what the values settled on, such as a decimal mark; or both, if in doubt

    def copied(self) -> "Habits":
        return Habits(kinds=self.kinds, readings=self.readings)  # validation copies them


_NOTHING = Habits()


def label_of(source: Source, section: str) -> str:
    if isinstance(source.frame, Rows):
        return source.frame.label
    return source.label if source.frame is None else f"the {section} DataFrame"


class BadRows(InputError):
    """Values that cannot be read. Parts of a table with the same `fault` add up their `rows`."""

    def __init__(self, fault: tuple[str, str], first: str, rows: int, fix: str) -> None:
        super().__init__(fault, first, rows, fix)
        self.fault, self.first, self.rows, self.fix = fault, first, rows, fix

    def __str__(self) -> str:
        fix = self.fix if self.rows == 1 else self.fix.replace("Correct it,", "Correct them,", 1)
        return f"{self.first} ({count(self.rows, 'such row')}).\n{fix}"


class Sheet:
    """`agreed` is what the other parts of the same table have shown, and `first_row` how many rows come before."""

    def __init__(
        self,
        raw: RawTable,
        source: Source,
        section: str,
        habits: Habits,
        agreed: Habits | None = None,
        first_row: int = 0,
        label: str | None = None,
    ) -> None:
        self._given = source.frame if isinstance(source.frame, Rows) else None
        self.label, self.section = label or label_of(source, section), section
        self.header, self.table = raw.header, raw.table
        self.rows: Ints = np.arange(first_row, first_row + len(raw))  # those that are kept
        self.left_out: dict[str, int] = {}  # by the reason
        self.columns_read = 0
        self._raw, self._first_row = replace(raw, table=None, numbers=raw.row_numbers), first_row
        self._spelling = Spelling.of(source, raw.semicolons)
        self._before, self._agreed, self.habits = habits, agreed or _NOTHING, habits.copied()
        self.habits.readings |= self._agreed.copied().readings if agreed else {}
        self._inferred = dict(self._agreed.kinds)

    @classmethod
    def whole(cls, pieces: Iterable[RawTable], source: Source, section: str, habits: Habits) -> "Sheet":
        return cls(stacked(list(pieces)), source, section, habits)

    @property
    def shown(self) -> Habits:
        """What was agreed, with what the values that have been read add to it."""
        readings = {
            name: each
            for name, each in self.habits.readings.items()
            if name in self._agreed.readings or each != self._before.readings.get(name, [])
        }
        return Habits(kinds=self._inferred, readings=readings)

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.header)

    def keep(self, rows: Mask, reason: str) -> None:
        """`reason` describes the others."""
        self.left_out[reason] = self.left_out.get(reason, 0) + len(rows) - int(np.count_nonzero(rows))
        if not rows.all():
            self.table, self.rows = self.table.filter(rows), self.rows[rows]

    def require(self, name: str, kind: ValueKind, key: str) -> pa.Array:
        """Leaves out the rows where it is empty."""
        column = self.typed(name, kind, key)
        self.keep(np.asarray(column.is_valid()), f'with no "{name}"')
        return column.drop_null()

    def place(self, name: str, position: int) -> str:
        label, number = self.origin(position)
        return self._given.place(name, number) if self._given else f'{label}, column "{name}", row {number:,}'

    def origin(self, position: int) -> tuple[str, int]:
        """The file that a row came from, and its number there."""
        row, files = self.rows[position] - self._first_row, self._raw.files or [(self.label, 0)]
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
        return whole(self.table.column(found[0]))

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
            holds = expression.holds(self._operands(expression), len(self))
            self.keep(np.asarray(holds), f"that {self.section}.where excludes")

    def _operands(self, expression: Expression) -> dict[Input, pa.Array]:
        expression.require_tables(self.section)
        return {each: self.operand(each.name, expression.key) for each in expression.inputs}

    def operand(self, name: str, key: str) -> pa.Array:
        """The column as an expression sees it."""
        column = self.raw(name, key)
        if name not in self.habits.kinds:
            self.habits.kinds[name] = self._infer(name, column, self._raw.is_typed)
        elif self._before.kinds.get(name) == "integer":  # a new file may hold a fraction, or a code with letters
            found = self._infer(name, column, trusts_text=False)
            if found == "number" or (found == "text" and key == "eligible"):
                return self.parse(column, name, found)
        return self.parse(column, name, self.habits.kinds[name])

    def _infer(self, name: str, column: pa.Array, trusts_text: bool) -> ValueKind:
        if trusts_text and column.type in (pa.string(), pa.large_string()):
            return "text"
        found = infer(column, self._spelling_of(name), self._inferred.get(name, "integer"))
        if found != "text" or not is_blank(column, self._spelling):  # or it says nothing of the other parts
            self._inferred[name] = found
        return self._inferred.get(name, found)

    def _spelling_of(self, name: str) -> Spelling:
        """A reading that another part has called for is binding."""
        is_binding = len(self._agreed.readings.get(name, [])) == 1
        return replace(self._spelling, settled=self.habits.readings.setdefault(name, []), is_binding=is_binding)

    def parse(self, column: pa.Array, name: str, kind: ValueKind) -> pa.Array:
        self.columns_read += 1
        try:
            return parse(column, kind, self._spelling_of(name))
        except BadValues as bad:
            raise self._error(bad, column, name, kind) from None

    def _error(self, bad: BadValues, column: pa.Array, name: str, kind: ValueKind) -> InputError:
        first = int(bad.rows[0])
        value = " ".join(str(column[first]).split())
        value = value if len(value) <= 60 else value[:57] + "..."
        if self._given and not bad.option:
            return InputError(f'{self.place(name, first)}: "{value}" {bad.problem}.')
        if bad.option:
            fix = f"Set {bad.option} in {self.section}.source."
        elif kind == "id":
            fix = "Export the column again, as text."
        elif kind == "date" and value.replace(".", "", 1).isdigit():
            fix = "Write dates like 2024-03-25 14:30, or set time_kind: step if times are plain numbers."
        else:
            fix = f'Correct it, or add "{value}" to {self.section}.source.missing.'
        return BadRows((name, bad.problem), f'{self.place(name, first)}: "{value}" {bad.problem}', len(bad.rows), fix)

    def refuse(self, name: str, where: Mask, problem: str, fix: str) -> None:
        if where.any():
            raise BadRows((name, problem), f"{self.place(name, int(where.argmax()))}: {problem}", int(where.sum()), fix)

    def refuse_empty(self, name: str, ids: pa.Array) -> None:
        self.refuse(name, np.asarray(ids.is_null()), "the id is empty", "Fill it in, or remove the row.")
