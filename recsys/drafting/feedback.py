"""Finds the outcomes among the interactions' columns, and when each became known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Mask
from recsys.database import literal
from recsys.drafting import clues
from recsys.drafting.draft import in_sql
from recsys.drafting.survey import Seen, Survey


@dataclass(frozen=True)
class Outcome:
    """`is_true` is None for a number, such as a rating, and `known_at` where no column says when."""

    name: str
    column: Seen
    is_true: Mask | None
    known_at: Seen | None
    sql: str | None = None

    @property
    def is_good(self) -> bool:
        return bool(clues.WIN.hits(self.name) or clues.SUCCESS.hits(self.name))

    @property
    def is_time_guessed(self) -> bool:
        return self.known_at is None or not _is_named_alike(self.name, self.known_at.name)


def _is_named_alike(first: str, second: str) -> bool:
    return bool({word[:3] for word in clues.words_of(first)} & {word[:3] for word in clues.words_of(second)})


def outcomes_of(survey: Survey, time: Seen, request_dates: list[Seen]) -> list[Outcome]:
    """With the likeliest target first. `request_dates` have a row for each interaction."""
    dates = [each for each in survey.of_kind("date") if each is not time and each.distinct]
    found = list(_stated(survey, dates + request_dates))
    for date in (each for each in dates if each.filled < 0.95 and clues.SUCCESS.hits(each.name)):
        if all(each.known_at is not date for each in found):
            name = next(word for word in clues.words_of(date.name) if clues.SUCCESS.hits(word))
            found.append(Outcome(name, date, date.is_filled, date, f"{in_sql(date.name)} IS NOT NULL"))
    distinct = {each.name: each for each in reversed(found)}.values()
    return sorted(
        distinct,
        key=lambda each: (
            clues.WIN.rank(each.name),
            clues.SUCCESS.rank(each.name),
            2 if each.is_true is None else each.is_true.mean(),
        ),
    )


def _stated(survey: Survey, dates: list[Seen]) -> Iterator[Outcome]:
    for each in survey.columns:
        if each.kind == "flag" and (is_true := each.numbers == 1).any():
            sql = f"coalesce({in_sql(each.name)}, false)" if each.distinct == 1 else None
            yield Outcome(each.name, each, is_true, _dating(each.name, dates, is_true), sql)
        elif each.kind == "number" and clues.GRADE.hits(each.name) and not each.option:
            yield Outcome(each.name, each, None, _dating(each.name, dates, each.is_filled))
        elif each.kind == "category" and each.distinct == 1 and each.filled < 1 and clues.SUCCESS.hits(each.name):
            yield Outcome(
                each.name,
                each,
                each.is_filled,
                _dating(each.name, dates, each.is_filled),
                f"{in_sql(each.name)} IS NOT NULL",
            )
        elif each.kind == "category" and each.distinct <= 12:
            yield from _states(each, dates)


def _states(column: Seen, dates: list[Seen]) -> Iterator[Outcome]:
    """Of a status or a kind of event. Whoever has completed a job had won it."""
    values = [
        each for each in column.labels.unique().drop_null().to_pylist() if not {"not", "no"} & set(clues.words_of(each))
    ]
    wins = sorted(filter(clues.WIN.hits, values), key=clues.WIN.rank)
    for group in filter(None, [wins, *([each] for each in values if clues.SUCCESS.hits(each) and each not in wins)]):
        if not (is_true := np.asarray(pc.is_in(column.labels, pa.array(group)))).all():
            sql = f"{in_sql(column.name)} IN ({', '.join(map(literal, group))})"
            yield Outcome(group[0], column, is_true, _dating(group[0], dates, is_true), sql)


def _dating(name: str, dates: list[Seen], needs_one: Mask) -> Seen | None:
    """The date that shares the outcome's name or, of those that these rows have, the one that fewest others do."""
    usable = [each for each in dates if needs_one.any() and each.is_filled[needs_one].mean() > 0.9]
    return min(
        usable,
        key=lambda each: (
            not _is_named_alike(name, each.name),
            round(each.filled, 1),
            -np.nan_to_num(pd.Series(each.numbers[needs_one]).median()),  # the later, the safer
        ),
        default=None,
    )
