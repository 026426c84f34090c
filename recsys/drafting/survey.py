"""A file's columns, each with the kind that its values suggest."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Floats, Ints, Mask, floats, members, whole
from recsys.config import Source
from recsys.drafting import clues
from recsys.errors import InputError
from recsys.tables.raw import Wanted, fold
from recsys.tables.sources import Options, read
from recsys.tables.spelling import BadValues, Spelling
from recsys.tables.values import ValueKind, infer, parse

MOST_ODD = 20
"""Distinct values, such as "ask me", that a column of numbers or dates may have and still be taken for one."""

DIGITS = r"^(0|[1-9]\d{0,17})(\.\d\d?)?$"
_SAMPLE = 5_000


@dataclass(frozen=True, eq=False)
class Seen:
    """One column. `values` are of its kind, and empty where `odd` or where only `option` could settle them."""

    name: str
    kind: ValueKind
    values: pa.Array
    labels: pa.Array  # as text, whatever the kind
    odd: list[str] = field(default_factory=list)
    option: str | None = None

    @cached_property
    def is_filled(self) -> Mask:
        if self.kind == "set":
            return pc.list_value_length(self.values).to_numpy() > 0
        return np.asarray((self.labels if self.option else self.values).is_valid())

    @property
    def filled(self) -> float:
        return float(self.is_filled.mean())

    @cached_property
    def distinct(self) -> int:
        return len(self.labels.filter(self.is_filled).unique())

    @property
    def repeats(self) -> bool:
        return self.distinct < self.is_filled.sum()

    def at(self, rows: Ints) -> "Seen":
        """Empty for row -1."""
        index = pa.array(rows, mask=rows < 0)
        return replace(self, values=self.values.take(index), labels=self.labels.take(index))

    @cached_property
    def code(self) -> Ints:
        """The same for equal labels, and -1 for none."""
        return self.labels.dictionary_encode().indices.fill_null(-1).to_numpy()

    @cached_property
    def numbers(self) -> Floats:
        """For a number, a flag or a date."""
        return floats(self.values.cast(pa.int64()) if self.kind == "date" else self.values)


@dataclass(frozen=True, eq=False)
class Survey:
    source: Source
    rows: int
    columns: list[Seen]

    @classmethod
    def of(cls, source: Source) -> "Survey":
        raw = read(source, Path(), Wanted.of([], keeps_all=True), Options())
        if not len(raw.table):
            raise InputError(f"{source.path} has no rows under its header.")
        names = [" ".join(name.split()) for name in raw.table.column_names]
        folded = [fold(name) for name in names]
        columns = [
            _see(name, whole(column), raw.semicolons)
            for name, column in zip(names, raw.table.columns, strict=True)
            if name and folded.count(fold(name)) == 1
        ]
        return cls(source, len(raw.table), columns)

    @property
    def stem(self) -> str:
        return Path(self.source.path).name.partition(".")[0]

    def of_kind(self, *kinds: ValueKind) -> list[Seen]:
        return [each for each in self.columns if each.kind in kinds]


def _see(name: str, column: pa.Array, semicolons: bool) -> Seen:
    def spelled(missing: tuple[str, ...] = ()) -> Spelling:
        return Spelling(missing, semicolons=semicolons)

    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    try:
        labels = parse(column, "text" if pa.types.is_nested(column.type) else "category", spelled())
    except (BadValues, pa.ArrowException):
        return Seen(name, "text", pa.nulls(len(column), pa.string()), pa.nulls(len(column), pa.string()))
    kind = infer(column, spelled())
    odd: list[str] = []
    if clues.KEY.hits(" ".join(clues.words_of(name)[-1:] + clues.words_of(name)[:1])) and kind != "set":
        return Seen(name, "id", labels, labels)
    if kind == "text" and not clues.CODE.hits(name):
        kind, odd = _mostly(column, spelled())
    if (
        kind == "integer"
        and _counts_rows(parse(column, kind, spelled()))
        and not (clues.WHEN.hits(name) or clues.MONEY.hits(name))
    ):
        return Seen(name, "id", labels, labels)
    if kind == "integer":
        is_flag = labels.null_count < len(labels) and set(labels.unique().to_pylist()) <= {"0", "1", None}
        kind = "flag" if is_flag else "category" if clues.CODE.hits(name) else "number"
    kind = _kind_of_text(name, labels) if kind == "text" else kind
    try:
        return Seen(name, kind, parse(column, kind, spelled(tuple(odd))), labels, odd)
    except BadValues as bad:
        if bad.option is None:
            return Seen(name, "category", labels, labels)
        return Seen(name, kind, pa.nulls(len(column), pa.float64()), labels, odd, bad.option)


def _counts_rows(numbers: pa.Array) -> bool:
    """Whether it nearly always rises from one row to the next, and never repeats."""
    return len(numbers.unique()) == len(numbers) > 100 and float(np.mean(np.diff(floats(numbers)) > 0)) > 0.8


def _mostly(column: pa.Array, spelling: Spelling) -> tuple[ValueKind, list[str]]:
    """Numbers or dates, but for a few values. Among hand-typed digits, whatever is not digits alone is odd."""
    text = parse(column, "text", spelling)
    is_digits = pc.match_substring_regex(text, DIGITS)
    if (pc.mean(pc.match_substring_regex(text, r"^0\d+$")).as_py() or 0) > 0.01 or pc.mean(
        pc.match_substring_regex(text, r"\d")
    ).as_py() in (None, 0):
        return "text", []
    suspects: list[tuple[ValueKind, pa.Array]] = [("number", text.filter(pc.invert(is_digits)))]
    kinds: list[ValueKind] = ["number", "date"]
    for kind in kinds:
        try:
            parse(text, kind, spelling)
        except BadValues as bad:
            suspects.append((kind, text.take(bad.rows)))
    for kind, odd in suspects:
        if len(odd) <= 0.05 * (len(text) - text.null_count) and len(odd.unique()) <= MOST_ODD:
            return kind, odd.unique().to_pylist()
    return "text", []


def _kind_of_text(name: str, labels: pa.Array) -> ValueKind:
    sample = labels.drop_null()[:_SAMPLE]
    if not len(sample):
        return "category"

    def share(pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(sample, pattern)).as_py()

    distinct = sample.unique()
    is_varied = len(distinct) > (max(len(sample) / 50, 20) if clues.PROSE.hits(name) else max(len(sample) / 3, 50))
    is_prose = is_varied and share(r"\pL.*\s.*\pL") > 0.5
    if share(r"^\s*[\[{]") > 0.5 or (clues.LIST.hits(name) and share("[,;|]") > 0):
        return "set"
    if is_prose and (clues.PROSE.hits(name) or share(r"\pL\. \pL") > 0.3):
        return "text"
    parts = members(pc.split_pattern_regex(distinct, r"\s*[,;|]\s*"))[1]
    if share("[,;|]") > 0.2 and len(parts.unique()) < len(distinct) / 2:
        return "set"
    if is_prose:
        return "text"
    return "id" if len(distinct) > max(0.9 * len(sample), 50) else "category"
