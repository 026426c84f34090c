"""Drafts `task: rank`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recsys.arrays import Mask, paired
from recsys.drafting import clues
from recsys.drafting.draft import Draft, clock, constant_time, describing, listed, scalar
from recsys.drafting.feedback import Outcome, outcomes_of
from recsys.drafting.roles import Link, Roles, keys_of
from recsys.drafting.survey import Seen, Survey
from recsys.errors import InputError
from recsys.evaluation.suspicions import agreement

GUESSED_DELAY, GUESSED_WAIT = "7d", "30d"
_FOLLOWS_SUCCESSES = 0.5


def draft_ranking(draft: Draft, surveys: Sequence[Survey]) -> None:
    roles = Roles.of(surveys)
    used = [roles.interactions, *(link.table for link in (roles.requests, roles.items) if link)]
    draft.warnings += [
        f"{each.source.path} is not used: no id of it is the request or the item of {roles.interactions.source.path}."
        for each in surveys
        if each not in used
    ]
    _Ranking(draft, roles, _time(draft, roles.interactions)).write()


def _time(draft: Draft, survey: Survey) -> Seen:
    steps = [each for each in survey.of_kind("number") if clues.STEPS.hits(each.name) and each.filled > 0.95]
    steps.sort(key=lambda each: (not clues.STEPS.is_all_of(each.name, clues.LABEL), -each.distinct))
    if (time := clock(survey) or next(iter(steps), None)) is None:
        raise InputError(
            f"{survey.source.path} has no date on every row. Add a column that says when each row happened,\n"
            "so that features can be kept from seeing the future."
        )
    if problem := constant_time(time):
        draft.warnings.append(f"{problem} No request has a history until the rows have their own times.")
    return time


@dataclass(frozen=True)
class _Ranking:
    draft: Draft
    roles: Roles
    time: Seen

    def write(self) -> None:
        self.draft.line(0, "task: rank")
        if self.time.kind == "number" and self.roles.user and "position" in clues.words_of(self.time.name):
            self.draft.line(0, "time_kind: position", "an order within each user")
            self.draft.line(0, "ranker: false")
        elif self.time.kind == "number":
            self.draft.line(0, "time_kind: step", "times are plain numbers")
        if self.roles.requests:
            self._requests(self.roles.requests)
        self._interactions()
        if self.roles.items:
            self._items(self.roles.items)
        targets = [each.name for each in self._targets]
        self.draft.line(
            0,
            f"target: {listed(targets)}",
            "best first" if targets else "with none, every row is a success",
            not targets,
        )
        if not targets and (self.roles.requests or self._outcomes):
            self.draft.warnings.append(
                "No column looks like a success, so every row counts as one. If some lost, name a target."
            )
        if self.roles.user and any(
            clues.REQUEST.hits(each.name) for each in keys_of(self.roles.interactions) if each is not self.roles.item
        ):
            self.draft.warnings.append(
                "This is drafted as an event log, in which each row is its own request. If the rows are applications, "
                "save the requests' own columns as a second file, with one row each, and give both."
            )
        if self.roles.user:
            self.draft.line(0, "exclude_seen: true", "never recommend what the user has had", is_off=self._repeats())

    @cached_property
    def _outcomes(self) -> list[Outcome]:
        acted, dates = self.roles.interactions, []
        if link := self.roles.requests:
            taken = {each.name for each in [*acted.columns, clock(link.table)] if each}
            dates = [
                each.at(link.rows)
                for each in link.table.of_kind("date")
                if each.name not in taken and not (each.odd or each.option)
            ]
        found = outcomes_of(acted, self.time, dates)
        return found if self.roles.requests else [each for each in found if each.is_true is None or each.is_good]

    @cached_property
    def _targets(self) -> list[Outcome]:
        flags = [each for each in self._outcomes if each.is_true is not None]
        return [each for each in flags if each.is_good][:3]

    @cached_property
    def _won(self) -> Mask:
        is_true = self._targets[0].is_true if self._targets else None
        return np.ones(self.roles.interactions.rows, bool) if is_true is None else is_true

    def _repeats(self) -> bool:
        assert self.roles.user
        return bool(pd.Series(paired(self.roles.user.code, self.roles.item.code)).duplicated().mean() > 0.01)

    def _leak(self, left_out: dict[Seen, str], column: Seen, why: str) -> None:
        left_out[column] = "likely leak"
        self.draft.warnings.append(f'Likely leak: "{column.name}" {why}, so it is left out.')

    def _requests(self, link: Link) -> None:
        draft, table, time = self.draft, link.table, _time(self.draft, link.table)
        users = [each for each in table.columns if clues.USER.is_all_of(each.name, clues.LABEL) and each is not link.id]
        user = min(users, key=lambda each: each.kind != "id", default=None)
        draft.table("requests", table, "one row a request", [time])
        draft.role("id", link.id)
        draft.role("time", time, "when it was made")
        draft.role("user", user, "who made it")
        columns, left_out = describing(table, [link.id, time, *users])
        row = link.rows
        won, has_winner = self._won & (row >= 0), np.isin(np.arange(table.rows), row[self._won])
        for each in columns:
            if self._targets and _mirrors(each, has_winner):
                self._leak(left_out, each, f'tells whether a request ended in "{self._targets[0].name}"')
            elif _names(each.code[row[won]], self.roles.item.code[won]):
                self._leak(left_out, each, "all but names the winner")
            elif clues.RESULT.hits(each.name):
                left_out.setdefault(each, "may be known only afterwards")
        draft.columns("context", "only what is known when the request is made", columns, left_out)
        draft.unused(table, [link.id, time, user, *columns, *(each.known_at for each in self._outcomes)])

    def _interactions(self) -> None:
        draft, roles, table = self.draft, self.roles, self.roles.interactions
        typed = [self.time, *(column for each in self._outcomes for column in (each.column, each.known_at))]
        draft.table("interactions", table, "one row a request and an item" if roles.requests else "an event log", typed)
        draft.role(*(("request", roles.requests.column) if roles.requests else ("user", roles.user)))
        draft.role("item", roles.item, "what is recommended")
        draft.role("time", self.time, "when it happened")
        draft.line(1, "feedback:", "each with the time at which it became known", is_off=not self._outcomes)
        for outcome in self._outcomes:
            self._feedback(outcome)
        if undated := [f'"{each.name}"' for each in self._outcomes if self._is_undated(each)]:
            draft.warnings.append(
                f"No column is named for when these became known: {', '.join(undated)}. Set each one's known_at and "
                "delay: a time that is too early leaks the future."
            )
        taken = [*typed, roles.item, roles.user, roles.requests.column if roles.requests else None]
        columns, left_out = describing(table, taken)
        for each in columns:
            if self._targets and _mirrors(each, self._won):
                self._leak(left_out, each, f'gives "{self._targets[0].name}" away')
            elif not roles.requests and _follows(each.code, roles.item.code):
                self._leak(left_out, each, "describes the item, which is not known when one is asked for")
            elif not (clues.OFFER.hits(each.name) if roles.requests else each.kind == "category"):
                left_out.setdefault(each, "add it if it is known beforehand")
        if columns:
            key, comment = (
                ("attributes", "to rank applicants by") if roles.requests else ("context", "known before the item is")
            )
            draft.columns(key, comment, columns, left_out)
        draft.unused(table, [*taken, *columns])

    def _feedback(self, outcome: Outcome) -> None:
        is_dated, known_at = self.time.kind == "date", outcome.known_at or self.time
        settings = {"known_at": known_at.name, "sql": outcome.sql}
        if outcome.is_true is not None and not known_at.is_filled[~outcome.is_true].all():
            settings["settles_after"] = GUESSED_WAIT if is_dated else None
        if self._is_undated(outcome) and is_dated:
            settings["delay"] = GUESSED_DELAY
        written = ", ".join(f"{key}: {scalar(value)}" for key, value in settings.items() if value)
        self.draft.line(2, f"{scalar(outcome.name)}: {{{written}}}")

    def _is_undated(self, outcome: Outcome) -> bool:
        """An outcome comes after a date that all rows have, and a rating after the hire. An event has no wait."""
        known_at = outcome.known_at or self.time
        is_early = known_at.filled > 0.95 or (outcome.is_true is None and bool(clues.SUCCESS.hits(known_at.name)))
        return bool(self.roles.requests) and outcome.is_time_guessed and is_early

    def _items(self, link: Link) -> None:
        draft, table, time = self.draft, link.table, clock(link.table, clues.BEGAN)
        time = time if time and self.time.kind == "date" and (link.id.repeats or clues.BEGAN.hits(time.name)) else None
        draft.table("items", table, "the items on offer", [time])
        draft.role("id", link.id)
        draft.role("time", time, "when this version of the profile began")
        columns, left_out = describing(table, [link.id, time])
        if not link.id.repeats:
            draft.warnings.append(
                f"The profiles in {table.source.path} are undated: one row an item, as it stands today. "
                "An attribute that results from past outcomes, such as a rating, would leak them."
            )
            row = link.rows
            successes = np.bincount(row[(row >= 0) & self._won], minlength=table.rows) * 1.0
            for each in columns:
                if each.kind in ("number", "flag") and agreement(each.numbers, successes) > _FOLLOWS_SUCCESSES:
                    self._leak(left_out, each, "follows each item's number of successes")
                elif clues.RESULT.hits(each.name):
                    left_out.setdefault(each, "may result from past outcomes")
        draft.columns("attributes", "", columns, left_out)
        draft.unused(table, [link.id, time, *columns])


def _mirrors(column: Seen, is_true: Mask) -> bool:
    """Whether having a value, or which one, or how large, all but tells the true rows from the others."""
    if not 10 <= is_true.sum() <= len(is_true) - 10:
        return False
    labels: list[np.ndarray] = [column.is_filled if column.distinct > 12 else column.code]
    if column.kind == "number" and not column.option:
        labels += [
            column.numbers > each
            for each in np.nanquantile(
                column.numbers, np.clip([is_true.mean() * 0.99, 1 - is_true.mean() * 1.01], 0, 1)
            )
        ]
    guesses = (pd.Series(is_true).groupby(label).transform("mean").to_numpy() > 0.5 for label in labels)
    return any(min(guess[is_true].mean(), 1 - guess[~is_true].mean()) > 0.95 for guess in guesses)


def _follows(label: np.ndarray, key: np.ndarray) -> bool:
    """Whether each key that recurs keeps to one label."""
    pairs = pd.DataFrame({"key": key, "label": label}).query("label >= 0")
    later = pairs[pairs.key.duplicated()]
    return (
        len(later) >= 30
        and (later.label == pairs.groupby("key").label.transform("first")[later.index]).mean()
        > 0.98
        > pairs.label.value_counts(normalize=True).max()
    )


def _names(label: np.ndarray, winner: np.ndarray) -> bool:
    return _follows(winner, label) and _follows(label, winner)
