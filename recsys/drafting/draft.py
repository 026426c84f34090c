"""A config in the making: YAML lines with their comments, and what the user should be told."""

import json
import os
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc
import yaml
from sqlglot.dialects import DuckDB

from recsys.database import identifier
from recsys.drafting import clues
from recsys.drafting.survey import DIGITS, Seen, Survey
from recsys.errors import count

MOST_COLUMNS = 12
"""Contexts, or attributes of one table. Any more are written as comments."""

_PERSONAL = "a personal trait, which it may be unlawful to decide by"
_COMMENTS_FROM = 44
_KEYWORDS = {
    word for phrase in (*DuckDB.Tokenizer.KEYWORDS, *DuckDB.Parser.NO_PAREN_FUNCTION_PARSERS) for word in phrase.split()
}


def scalar(text: str) -> str:
    """Quoted, unless YAML reads it as it stands."""
    is_plain = re.fullmatch(r"\w([\w ./*-]*\w)?", text) and yaml.safe_load(text) == text
    return (
        text
        if is_plain
        else re.sub(
            r"[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False)
        )
    )


def listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(scalar, texts))}]"


def in_sql(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.upper() not in _KEYWORDS
    return name if is_plain else identifier(name)


@dataclass
class Draft:
    folder: Path  # that the config will be in
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join([*(_comment(f"Check: {each}") for each in self.warnings), *self.lines, ""])

    def line(self, depth: int, text: str, comment: str = "", is_off: bool = False) -> None:
        text = "  " * depth + "# " * is_off + text
        self.lines.append(f"{text:<{_COMMENTS_FROM - 2}}  {_comment(comment)}" if comment else text)

    def role(self, key: str, column: Seen | None, comment: str = "") -> None:
        self.line(1, f"{key}: {scalar(column.name) if column else ''}".strip(), comment, is_off=column is None)

    def table(self, section: str, survey: Survey, comment: str, typed: Iterable[Seen | None] = ()) -> None:
        """The section and its source, with whatever options the `typed` columns need."""
        source, columns = survey.source, [each for each in typed if each]
        path = os.path.relpath(source.path, self.folder)
        path = str(Path(source.path).absolute()) if path.startswith("../../") else path
        options = {"sheet": source.sheet, "encoding": source.encoding if source.encoding != "utf-8" else None}
        odd = list(dict.fromkeys(value for each in columns for value in each.odd))
        unsettled = {each.option: each for each in columns if each.option}
        self.line(0, f"{section}:", f"{comment}: {count(survey.rows, 'row')}")
        if not (odd or unsettled or any(options.values())):
            self.line(1, f"source: {scalar(path)}")
            return
        self.line(1, "source:")
        for key, value in {"path": path, **options}.items():
            if value:
                self.line(2, f"{key}: {scalar(value)}")
        if odd:
            self.line(2, f"missing: {listed(odd)}")
        self.warnings += [
            f'"{each.name}" has values that are not {each.kind}s, such as "{each.odd[0]}". They are listed under '
            f"{section}.source.missing, and count as empty."
            for each in columns
            if each.odd
        ]
        for option, column in unsettled.items():
            self.line(2, str(option).partition(" or ")[0], f"or {str(option).partition(' or ')[2]}", is_off=True)
            self.warnings.append(f'"{column.name}" can be read in two ways. Set {option} in {section}.source.')

    def unused(self, survey: Survey, used: Iterable[Seen | None]) -> None:
        """Ends a table's section."""
        names = {each.name for each in used if each}
        if rest := [each.name for each in survey.columns if each.name not in names]:
            self.lines += [f"  {_comment(line)}" for line in textwrap.wrap(f"Not used: {', '.join(rest)}", 110)]

    def columns(self, key: str, comment: str, columns: Iterable[Seen], left_out: Mapping[Seen, str]) -> None:
        """The first of `columns` go in. Those left out are written as comments, with the reason."""
        columns = list(columns)
        kept = [each for each in columns if each not in left_out][:MOST_COLUMNS]
        self.line(1, f"{key}:", comment, is_off=not kept)
        self.warnings += [
            f'"{each.name}" is left out, as it sounds like {why}.' for each, why in left_out.items() if why == _PERSONAL
        ]
        for each in kept:
            self.line(
                2,
                f"{scalar(each.name)}: {_declared(each)}",
                f'"{each.odd[0]}" and the like are empty' if "try_cast" in _declared(each) else "",
            )
        for each in (each for each in columns if each not in kept):
            self.line(2, f"{scalar(each.name)}: {_declared(each)}", left_out.get(each, ""), is_off=True)


def _comment(text: str) -> str:
    return "# " + " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _declared(column: Seen) -> str:
    if column.kind == "number" and column.odd:  # `missing` would blank these values in every other column too
        if not pc.all(pc.match_substring_regex(column.labels.filter(column.is_filled), DIGITS)).as_py():
            return "category"
        return f"{{kind: number, sql: {scalar(f'try_cast({in_sql(column.name)} AS DOUBLE)')}}}"
    return "category" if column.kind == "flag" else column.kind


def describing(survey: Survey, taken: Iterable[Seen | None]) -> tuple[list[Seen], dict[Seen, str]]:
    """The columns that could be contexts or attributes, and the reason for leaving out some of them."""
    taken, left_out = list(taken), {}
    columns = [
        each
        for each in survey.of_kind("category", "flag", "number", "set", "text")
        if each not in taken and each.distinct > 1 and not clues.CONTACT.hits(each.name)
    ]
    for each in columns:
        if clues.PERSONAL.hits(each.name):
            left_out[each] = _PERSONAL
        elif each.filled < 0.2:
            left_out[each] = "mostly empty"
        elif clues.AFTERWARDS.hits(each.name):
            left_out[each] = "may be known only afterwards"
        elif each.option:
            left_out[each] = f"needs {each.option} in the source"
    return columns, left_out


def clock(survey: Survey, clue: clues.Clue = clues.WHEN) -> Seen | None:
    """The likeliest of the dates that nearly every row has."""
    dates = [each for each in survey.of_kind("date") if each.filled >= 0.95]
    return min(
        dates,
        key=lambda each: (each.filled < 0.999, clues.OTHER_TIME.hits(each.name), clue.rank(each.name)),
        default=None,
    )


def constant_time(time: Seen) -> str | None:
    if time.distinct < 3:
        return f'"{time.name}" is constant, or nearly: it dates the export, and not what happened.'
    return None
