"""Finds the outcomes among the interactions' columns, and when each became known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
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
    def is_time_guessed(self) -> bool:
        return self.known_at is None or not _is_named_alike(self.column.name, self.known_at.name)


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
        distinct, key=lambda each: (clues.SUCCESS.rank(each.name), 2 if each.is_true is None else each.is_true.mean())
    )


def _stated(survey: Survey, dates: list[Seen]) -> Iterator[Outcome]:
    for each in survey.columns:
        if each.kind == "flag" and (is_true := each.numbers == 1).any():
            sql = f"coalesce({in_sql(each.name)}, false)" if each.distinct == 1 else None
            yield Outcome(each.name, each, is_true, _dating(each, dates, is_true), sql)
        elif each.kind == "number" and clues.GRADE.hits(each.name) and not each.option:
            yield Outcome(each.name, each, None, _dating(each, dates, each.is_filled))
        elif each.kind == "category" and each.distinct <= 12:
            for value in filter(clues.SUCCESS.hits, each.labels.unique().drop_null().to_pylist()):
                is_true = np.asarray(pc.equal(each.labels, value).fill_null(False))
                if not is_true.all() and not {"not", "no"} & set(clues.words_of(value)):
                    sql = f"{in_sql(each.name)} = {literal(value)}"
                    yield Outcome(value, each, is_true, _dating(each, dates, is_true), sql)


def _dating(column: Seen, dates: list[Seen], needs_one: Mask) -> Seen | None:
    """The date that shares the column's name or, of those that these rows have, the one that fewest others do."""
    usable = [each for each in dates if needs_one.any() and each.is_filled[needs_one].mean() > 0.9]
    return min(
        usable,
        key=lambda each: (
            not _is_named_alike(column.name, each.name),
            round(each.filled, 1),
            -np.nan_to_num(pd.Series(each.numbers[needs_one]).median()),  # the later, the safer
        ),
        default=None,
    )
