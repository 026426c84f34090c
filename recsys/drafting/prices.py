"""Drafts `task: price`."""

import numpy as np
import pandas as pd

from recsys.arrays import Floats
from recsys.database import literal
from recsys.drafting import clues
from recsys.drafting.draft import Draft, clock, constant_time, describing, in_sql, scalar
from recsys.drafting.survey import Seen, Survey
from recsys.errors import InputError, suggest
from recsys.evaluation.suspicions import agreement, mixed_units, other_unit
from recsys.tables.raw import fold

GIVES_AWAY = {"number": 0.9, "category": 0.98}
"""The strength from which a column of each kind is taken to come from the value."""


def likely_values(survey: Survey) -> list[Seen]:
    """Amounts of money, with the likeliest first."""

    def likelihood(column: Seen) -> float:
        given = column.filled if column.option else float(np.mean(column.numbers > 0))
        return (
            given
            * (clues.PRICE.hits(column.name) ** 0.5 + bool(clues.MONEY.hits(column.name)))
            / (1 + 2 * clues.NOT_THE_PRICE.hits(column.name))
        )

    return sorted(
        (each for each in survey.of_kind("number") if likelihood(each) > 0.1),
        key=lambda each: -round(likelihood(each), 1),
    )


def draft_prices(draft: Draft, survey: Survey, value_name: str | None) -> None:
    value, time = _value(survey, value_name), _time(draft, survey)
    owners = [each for each in survey.columns if clues.OWNER.is_all_of(each.name, clues.LABEL) and each.distinct > 1]
    owner = min(owners, key=lambda each: (clues.OWNER.rank(each.name), each.kind != "id"), default=None)
    things = [each for each in survey.of_kind("id") if each not in owners and each.repeats and each.distinct > 20]
    thing = next((each for each in things if clues.KEY.hits(each.name) and clues.ITEM.hits(each.name)), None)

    draft.line(0, "task: price")
    draft.table("records", survey, "one row a priced thing", [value, time])
    unit, values = _keep_one_unit(draft, survey, value)
    draft.role("value", value, "what to predict")
    draft.role("owner", owner, "the company, host or seller" if owner else "none found, so all get the market value")
    draft.role("time", time, "when the value became known")
    draft.role("id", thing, "the same thing, priced again")

    columns, left_out = describing(survey, [value, time, thing, unit, *owners])
    strength = {each: _strength(each, values) for each in columns}
    for each in columns:
        if strength[each] >= GIVES_AWAY.get(each.kind, np.inf):
            left_out[each] = "likely leak"
            draft.warnings.append(f'Likely leak: "{each.name}" all but gives "{value.name}" away, so it is left out.')
        elif each.kind == "number" and clues.MONEY.hits(each.name):
            left_out[each] = "possible leak"
            draft.warnings.append(
                f'Possible leak: "{each.name}" is money too, and may be set with the value. It is left out.'
            )
        elif clues.PRICE.hits(each.name) and clues.MONEY.hits(each.name):
            left_out.setdefault(each, "may be a remark on the value")
        elif (
            owner
            and set(clues.words_of(each.name)[:1]) & set(clues.words_of(owner.name))
            and clues.OWNER.hits(each.name)
        ):
            left_out.setdefault(each, "describes the owner, whom the market must not see")
    prose = [each for each in columns if each.kind == "text" and clues.PROSE.hits(each.name) and each not in left_out]
    strength |= dict.fromkeys(sorted(prose, key=lambda each: clues.PROSE.rank(each.name))[:2], np.inf)
    draft.columns(
        "context",
        "only what is known before the value is set",
        sorted(columns, key=lambda each: -strength[each]),
        left_out,
    )
    draft.unused(survey, [value, time, owner, thing, unit, *columns])
    if (value.numbers < 0).mean() > 0.05:
        draft.line(0, "log: false", "since many values are negative")


def _value(survey: Survey, name: str | None) -> Seen:
    numbers = survey.of_kind("number")
    if found := [each for each in numbers if fold(each.name) == fold(name)] if name else likely_values(survey):
        return found[0]
    problem = f'"{name}" is not a column of numbers' if name else "No column looks like a price"
    advice = suggest(name or "", [each.name for each in numbers], "columns of numbers")
    raise InputError(f"{problem} in {survey.source.path}. Name one with --value, or pass --task rank.\n{advice}")


def _time(draft: Draft, survey: Survey) -> Seen | None:
    time = clock(survey)
    if time and (problem := constant_time(time)):
        draft.warnings.append(f"{problem} The records are taken as undated.")
        return None
    return time if time and clues.WHEN.hits(time.name) and not clues.OTHER_TIME.hits(time.name) else None


def _keep_one_unit(draft: Draft, survey: Survey, value: Seen) -> tuple[Seen | None, Floats]:
    """The column that names the unit, if one does, and the values that are kept."""
    values = value.numbers
    if (is_far := other_unit(values)) is None:
        return None, values
    problem, is_near = mixed_units(values, value.name), ~is_far & (values > 0)

    def usual(column: Seen) -> str | None:
        return column.labels.filter(is_near).to_pandas().mode(dropna=False).iloc[0]

    def mistakes(column: Seen) -> int:
        is_usual = column.labels.to_numpy(zero_copy_only=False) == usual(column)
        return int((is_usual & is_far).sum() + (~is_usual & is_near).sum())

    units = [each for each in survey.of_kind("category") if 1 < each.distinct <= 12 and usual(each)]
    unit = min(
        units,
        key=lambda each: (mistakes(each), -len(set(clues.words_of(each.name)) & set(clues.words_of(value.name)))),
        default=None,
    )
    if unit is None or mistakes(unit) > is_far.sum() / 4:
        draft.warnings.append(f"{problem} Convert them to one unit, or leave one kind out with records.where.")
        return None, np.where(is_far, np.nan, values)
    draft.line(1, f"where: {scalar(f'{in_sql(unit.name)} = {literal(usual(unit))}')}", "one unit")
    draft.warnings.append(f'{problem} records.where keeps those whose "{unit.name}" is "{usual(unit)}".')
    return unit, np.where(unit.labels.to_numpy(zero_copy_only=False) == usual(unit), values, np.nan)


def _strength(column: Seen, values: Floats) -> float:
    """A rank correlation: with a number itself, or with the mean of the other rows that have the same label."""
    values = np.where(values > 0, values, np.nan) if np.nanmin(values, initial=0) >= 0 else values
    if column.kind == "number":
        return agreement(
            np.where(column.numbers == 0, np.nan, column.numbers) if clues.MONEY.hits(column.name) else column.numbers,
            values,
        )
    ranks = pd.Series(values).rank(pct=True) - 0.5
    peers = ranks.groupby(column.code)
    others = (peers.transform("sum") - ranks) / peers.transform("count")
    return float(np.sqrt(max(1 - ((ranks - others) ** 2).mean() / ((ranks**2).mean() or 1), 0)))
