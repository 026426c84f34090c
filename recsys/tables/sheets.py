"""One of the user's tables in parts, which are typed apart and yet read as the whole would be."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather

from recsys.config import Source
from recsys.database import render
from recsys.errors import InputError, count
from recsys.shards import File, Shards, recut
from recsys.spreading import Scratch, only_one, spread
from recsys.tables.raw import RawTable, fold
from recsys.tables.sheet import BadRows, Habits, Sheet, label_of
from recsys.tables.stacking import conformed, stacked, witnesses
from recsys.tables.values import INFERRED, READINGS


@dataclass(frozen=True)
class _Part:
    raw: RawTable  # only its witnesses, where it is in a file
    rows: int
    path: Path | None = None

    @classmethod
    def put_away(cls, raw: RawTable, path: Path) -> "_Part":
        """As Arrow's own file, which keeps every type and any repeated name."""
        feather.write_feather(raw.table.append_column("", [raw.row_numbers]), path)
        return cls(witnesses(raw), len(raw), path)

    def read(self, like: RawTable) -> RawTable:
        if self.path is None:
            return self.raw
        stored = feather.read_table(self.path)
        last = stored.num_columns - 1
        return conformed(replace(self.raw, table=stored.remove_column(last), numbers=stored[last].to_numpy()), like)


@dataclass(frozen=True)
class _Attempt:
    result: File | InputError
    given: Habits
    shown: Habits
    habits: Habits
    left_out: dict[str, int]
    columns_read: int


class Sheets:
    """After `typed`, `habits` is what the whole table showed, and `left_out` counts its rows by the reason."""

    def __init__(self, pieces: Iterable[RawTable], source: Source, section: str, habits: Habits) -> None:
        is_small, raws = only_one(recut(pieces, stacked))
        self._scratch, self._source, self.section, self.label = Scratch(), source, section, label_of(source, section)
        self._parts = [
            _Part(raw, len(raw)) if is_small else _Part.put_away(raw, self._scratch.path / f"{place}.arrow")
            for place, raw in enumerate(raws)
        ]
        every = stacked([part.raw for part in self._parts])
        self._outline = replace(every, table=every.table[:0], numbers=None, files=())
        self._starts = np.cumsum([0, *(part.rows for part in self._parts)])
        self.header, self.habits, self.left_out = self._outline.header, habits, Counter[str]()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.header)

    def holds_integers(self, name: str) -> bool:
        kind = Sheet(self._outline, self._source, self.section, self.habits).raw(name, "").type
        return pa.types.is_integer(kind) and kind != pa.uint64()

    def __iter__(self) -> Iterator[Sheet]:
        return (self._opener(place)(None) for place in range(len(self._parts)))

    def typed(self, work: Callable[[Sheet], pa.Table]) -> Shards:
        """A part that does not show all that the others do about how a column is written is read again."""
        scratch, agreed, attempts = Scratch(), Habits(), dict[int, _Attempt]()
        while stale := [place for place in range(len(self._parts)) if place not in attempts]:
            tasks = (partial(_attempt, self._opener(place), agreed, work, scratch) for place in stale)
            attempts |= dict(zip(stale, spread(tasks, is_light=True), strict=True))
            agreed = _agreement([agreed, *(attempts[place].shown for place in stale)])
            attempts = {place: each for place, each in sorted(attempts.items()) if agreed in (each.given, each.shown)}
        results = [each.result for each in sorted(attempts.values(), key=lambda each: each.columns_read)]
        if errors := [each for each in results if isinstance(each, InputError)]:
            raise _together(errors)
        for each in attempts.values():
            self.left_out.update(each.left_out)
        self.habits = attempts[0].habits
        return Shards.kept(scratch, [each.result for each in attempts.values() if isinstance(each.result, File)])

    def refuse_repeats(self, name: str, typed: Shards, fix: str, key: str = "id") -> None:
        """`typed` has each row's place in the source as `row`, and `key` is SQL over it."""
        for found in typed.query(render("first_repeat", key=key)).to_pylist():
            (sheet, again), (earlier, first) = self._find(found["row"]), self._find(found["first_row"])
            label, number = earlier.origin(first)
            where = f"row {number:,}" + f" of {label}" * (label != self.label)
            rows = count(found["repeats"], "such row")
            raise InputError(f'{sheet.place(name, again)}: "{found["key"]}" is also on {where} ({rows}).\n{fix}')

    def _find(self, row: int) -> tuple[Sheet, int]:
        place = int(self._starts.searchsorted(row, side="right")) - 1
        return self._opener(place)(None), row - int(self._starts[place])

    def _opener(self, place: int) -> Callable[[Habits | None], Sheet]:
        first_row = int(self._starts[place])
        sheet = partial(Sheet, source=self._source, section=self.section, habits=self.habits, first_row=first_row)
        return partial(_open, self._parts[place], self._outline, partial(sheet, label=self.label))


def _open(part: _Part, like: RawTable, sheet: Callable[..., Sheet], agreed: Habits | None) -> Sheet:
    return sheet(part.read(like), agreed=agreed)


def _attempt(
    opener: Callable[[Habits], Sheet], agreed: Habits, work: Callable[[Sheet], pa.Table], scratch: Scratch
) -> _Attempt:
    sheet = opener(agreed)
    try:
        result: File | InputError = File.of(work(sheet), scratch)
    except InputError as error:
        result = error.with_traceback(None)
    return _Attempt(result, agreed, sheet.shown, sheet.habits, sheet.left_out, sheet.columns_read)


def _agreement(shown: Sequence[Habits]) -> Habits:
    """The widest kind, and the most certain reading. Each moves only one way, so the rereading ends."""
    agreed = Habits()
    for each in shown:
        for name, kind in each.kinds.items():
            agreed.kinds[name] = max(kind, agreed.kinds.get(name, kind), key=INFERRED.index)
        for name, readings in each.readings.items():
            agreed.readings[name] = min(agreed.readings.get(name, readings), readings, key=_doubt)
    return agreed


def _doubt(readings: list[str]) -> tuple[int, int]:
    return len(readings), READINGS.index(readings[0])


def _together(errors: Sequence[InputError]) -> InputError:
    """The first, with the count of all rows that are wrong in the same way."""
    if not isinstance(first := errors[0], BadRows):
        return first
    rows = sum(each.rows for each in errors if isinstance(each, BadRows) and each.fault == first.fault)
    return BadRows(first.fault, first.first, rows, first.fix)
