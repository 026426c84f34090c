"""Which file holds the requests, the interactions and the items, and by which ids they join."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from recsys.arrays import Ints, codes
from recsys.drafting import clues
from recsys.drafting.draft import clock
from recsys.drafting.survey import Seen, Survey
from recsys.errors import InputError
from recsys.tables.raw import fold

LONGEST_REQUEST = 0.3
"""The share of the history. What draws interactions for longer is an item or a user."""


@dataclass(frozen=True)
class Link:
    """A column of the interactions, and the table that it is the id of."""

    column: Seen
    table: Survey
    id: Seen

    @property
    def rows(self) -> Ints:
        """Each interaction's in the table, or -1."""
        return codes(self.column.labels, self.id.labels)

    def is_named(self, clue: clues.Clue) -> bool:
        return bool(clue.hits(f"{self.table.stem} {self.id.name} {self.column.name}"))


@dataclass(frozen=True)
class Roles:
    interactions: Survey
    item: Seen
    user: Seen | None  # in an event log
    requests: Link | None
    items: Link | None

    @classmethod
    def of(cls, surveys: Sequence[Survey]) -> "Roles":
        links = {
            each: [link for other in surveys if other is not each and (link := _link(each, other))] for each in surveys
        }
        acted = max(surveys, key=lambda each: (len(links[each]), each.rows))
        unnamed = [each for each in links[acted] if not (each.is_named(clues.ITEM) or each.is_named(clues.USER))]
        named = [each for each in links[acted] if each.is_named(clues.REQUEST) and clock(each.table)]
        requests = min(
            named or [each for each in unnamed if clock(each.table)],
            key=lambda each: _lifetime(acted, each),
            default=None,
        )
        if requests and _lifetime(acted, requests) > LONGEST_REQUEST:
            requests = None
        ids = [
            each
            for each in dict.fromkeys([*(link.column for link in links[acted]), *keys_of(acted)])
            if not requests or each is not requests.column
        ]
        user = (
            None
            if requests
            else min(ids, key=lambda each: (clues.USER.rank(each.name), clues.ITEM.hits(each.name)), default=None)
        )
        item = min(
            (each for each in ids if each is not user), key=lambda each: clues.ITEM.rank(each.name), default=None
        )
        if item is None:
            raise InputError(
                f"{acted.source.path} needs two columns of ids that repeat: a request or a user, and an item.\n"
                "End their names in _id, such as job_id and freelancer_id. For prices, give one file and --value."
            )
        return cls(acted, item, user, requests, next((each for each in links[acted] if each.column is item), None))


def keys_of(survey: Survey) -> list[Seen]:
    """The columns that may name a request, a user or an item, more than once."""
    names = (clues.REQUEST, clues.USER, clues.ITEM)
    return [
        each
        for each in survey.of_kind("id", "category", "number")
        if each.repeats
        and each.distinct > 1
        and (each.kind == "id" or any(clue.is_all_of(each.name, clues.LABEL) for clue in names))
    ]


def _link(acted: Survey, table: Survey) -> Link | None:
    """Small whole numbers are found in any column of ids, so the names must agree too."""

    def is_called(column: Seen, id: Seen) -> bool:
        own = [word for word in clues.words_of(column.name) if not clues.LABEL.hits(word)]
        is_stem = bool(own) and any(word.startswith(own[-1].removesuffix("y")) for word in clues.words_of(table.stem))
        return (bool(own) and fold(column.name) == fold(id.name)) or (is_stem and fold(id.name) == "id")

    ids = [
        each
        for each in table.of_kind("id", "category", "number")
        if each.filled > 0.95 and each.distinct > table.rows / 10
    ]
    found = [
        Link(column, table, id)
        for id in ids
        for column in acted.of_kind("id", "category", "number")
        if is_called(column, id)
        and (id.kind == "id" or not id.repeats)
        and column.distinct / acted.rows < id.distinct / table.rows
        if (codes(column.labels, id.labels.unique()) >= 0).mean() > 0.5
    ]
    return max(found, key=lambda each: each.id.distinct, default=None)


def _lifetime(acted: Survey, link: Link) -> float:
    """The share of the history over which an id with several interactions typically has them."""
    if (time := clock(acted)) is None or time.option:
        return 0
    times = (
        pd.Series(time.numbers).rank(pct=True).groupby(link.column.code).agg(["min", "max", "size"]).query("size > 1")
    )
    return float((times["max"] - times["min"]).median()) if len(times) else 0
