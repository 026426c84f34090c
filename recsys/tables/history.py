"""The user's sources as typed tables, in an order that does not depend on the order of their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import NEVER, Ints, Mask, codes, floats, times, whole
from recsys.config import STEP, Items, RankConfig
from recsys.database import query, render
from recsys.errors import count
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables import columns
from recsys.tables.dates import TIME
from recsys.tables.feedback import Need, borrowed, feedback_sources, merging, read_feedback
from recsys.tables.intake import Account, Intake
from recsys.tables.sheet import Habits, Sheet


@dataclass(frozen=True)
class Past:
    """What totals are built from. A request's code is its row, and an item's is its place in `item_ids`."""

    requests: Shards
    interactions: Shards
    item_ids: pa.Array
    cutoff: int


@dataclass(frozen=True)
class History(Past):
    """All that a ranking task's sources say happened before `cutoff`.

    requests      request, time, alike, id, context_*, rule_*; oldest first. In an event log, the requests of one
                  user in one context share `alike`; elsewhere each request has its own.
    interactions  request, item, time, attribute_*, and for each feedback *_value, *_known_at and *_counted_at;
                  one row for each request and item, in that order. Feedback may be known only after the cutoff.
    profiles      item, valid_from, attribute_*, rule_*; the items on offer, in the order of item and time.
    """

    profiles: pa.Table
    integer_ids: bool  # whether the source held item ids as numbers
    habits: dict[str, Habits]  # by section
    notes: list[str]
    accounts: list[Account]

    @cached_property
    def request_times(self) -> Ints:
        return times(self.requests["time"])

    @property
    def start(self) -> int:
        return int(self.request_times[0])

    def without_requests(self, hidden: Mask) -> "History":
        """The history as if these requests had drawn no interactions."""
        kept = self.interactions.mask("request", lambda request: ~hidden[request.to_numpy()])
        return replace(self, interactions=self.interactions.filter(kept))

    def users(self, schema: Schema) -> tuple[pa.Array, Ints]:
        """The users' names, and each request's place among them. One with no user has a number of its own beyond."""
        if schema.user is None:
            return pa.array([], pa.string()), np.arange(len(self.requests), dtype=np.int32)
        names, user = self.requests.coded(schema.user.column)
        user[user < 0] = len(names) + np.arange(np.count_nonzero(user < 0))
        return names, user

    def successes(self, schema: Schema) -> Shards:
        """The request and the `time` at which each became known. With no target, every interaction is one."""
        target = next(iter(schema.targets), None)
        value, time = (f"{target}_value", f"{target}_known_at") if target else ("1", "time")
        return self.interactions.through(
            f"SELECT request, {time} AS time FROM rows WHERE {value} > 0 AND epoch_us({time}) < {self.cutoff}"
        )


def succeeded_at(interactions: pa.Table, feedback: str) -> Ints:
    """When each interaction's feedback was known to be above zero, or NEVER."""
    return np.where(floats(interactions[f"{feedback}_value"]) > 0, times(interactions[f"{feedback}_known_at"]), NEVER)


def read_history(config: RankConfig, folder: Path, as_of: int | None = None) -> History:
    return _Reader(config, folder, as_of).read()


class _Reader(Intake):
    config: RankConfig

    def read(self) -> History:
        config = self.config
        requests, rows, has_integer_ids = self._read_jobs() if config.requests else self._read_events()
        profiles, item_ids = None, rows.distinct("item")
        if config.items:
            profiles, has_integer_ids = self._read_profiles(config.items)
            item_ids = pa.concat_arrays([item_ids, whole(profiles["id"])]).unique().sort()

        merge = partial(_merged, merging(config, rows, self.limit, self.notes), Shards.of(pa.table({"id": item_ids})))
        piles = rows.in_ranges("request")[1]
        interactions = Shards.made_by(partial(merge, pile) for pile in piles)
        if repeats := len(rows) - len(interactions):
            self.notes.append(f"Merged {count(repeats, 'interaction')} that repeated a request and an item.")

        profiles = self._coded_profiles(profiles, item_ids, interactions)
        cutoff = self._cutoff(requests, interactions, profiles) if self.as_of is None else self.as_of
        habits = {section: each for section, each in self.habits.items() if section != "items"}
        return History(
            requests, interactions, item_ids, cutoff, profiles, has_integer_ids, habits, self.notes, self.accounts
        )

    def _own_sources(self) -> list[str]:
        spec = self.config.interactions
        return [spec.item, *columns.needed(spec.attributes, "interactions.attributes"), *feedback_sources(self.config)]

    def _read_jobs(self) -> tuple[Shards, Shards, bool]:
        """The requests in order, the interactions as they came, and whether the items' ids are numbers."""
        config, asking, spec = self.config, self.config.asking, self.config.interactions
        wanted = feedback_sources(config) + columns.request_sources(config, "requests")
        asked = self.open("requests", asking, asking.time, wanted, asking.context)
        acted = self.open("interactions", spec, spec.time, [*self._own_sources(), str(spec.request)], spec.attributes)
        lent = borrowed(config, acted.sheets, asked.sheets)

        requests = self.typed(asked, partial(_typed_requests, config, lent))
        asked.sheets.refuse_repeats(config.request_id, requests, "Each request needs one row and an id of its own.")
        requests = requests.through(render("rank/order_requests"))
        lender = requests.select(["id", "request", "time", *lent])
        rows = self.typed(acted, partial(_typed_interactions, config, lender, lent), "rows to learn from")
        own = [name for name in requests.column_names if name not in lent]
        return requests.select(own), rows, acted.sheets.holds_integers(spec.item)

    def _read_events(self) -> tuple[Shards, Shards, bool]:
        """The same for an event log, in which each row is both."""
        config, spec, schema = self.config, self.config.interactions, Schema.of(self.config)
        wanted = self._own_sources() + columns.request_sources(config, "interactions")
        opened = self.open("interactions", spec, spec.time, wanted, spec.context)
        events = self.typed(opened, partial(_typed_events, config), "rows to learn from")
        outcome = ["item", *(f"{slug}_{end}" for slug in schema.feedback for end in ("value", "stamp"))]
        described = [name for name in events.column_names if name not in ("time", *outcome)]
        order = {"described": described, "rest": outcome, "stamps": outcome[2::2], "user": schema.user, "step": STEP}
        events = events.through(render("rank/order_events", by_position=config.time_kind == "position", **order))
        requests = events.select(["time", *described, "request", "alike"])
        rows = events.select(["request", "time", *outcome])
        return requests, rows, opened.sheets.holds_integers(spec.item)

    def _read_profiles(self, spec: Items) -> tuple[pa.Table, bool]:
        """Whole, since whatever serves the release holds them too."""
        rule = columns.rule_inputs(self.config, "item")
        wanted = [spec.id, *columns.needed(spec.attributes, "items.attributes"), *rule.values()]
        opened = self.open("items", spec, spec.time, wanted, spec.attributes)
        profiles = self.typed(opened, partial(_typed_profiles, self.config, spec), "items to recommend")
        key, fix = "id", "Keep one row an item, or set items.time if the rows are versions."
        if spec.time:
            key, fix = "id || ' at ' || valid_from", "Each version of a profile needs a time of its own."
        opened.sheets.refuse_repeats(spec.id, profiles, fix, key)
        return profiles.read().drop_columns("row"), opened.sheets.holds_integers(spec.id)

    def _coded_profiles(self, profiles: pa.Table | None, item_ids: pa.Array, interactions: Shards) -> pa.Table:
        if profiles is None:  # an item is on offer from its first interaction
            return interactions.query("SELECT item, min(time) AS valid_from FROM rows GROUP BY item ORDER BY item")
        item = codes(profiles["id"], item_ids)
        if unlisted := len(item_ids) - len(np.unique(item)):
            self.notes.append(
                f"{count(unlisted, 'item')} with interactions but no row in items will not be recommended."
            )
        coded = profiles.drop_columns("id").add_column(0, "item", [item])
        return coded.take(np.lexsort((times(coded["valid_from"]), item)))

    def _cutoff(self, requests: Shards, interactions: Shards, profiles: pa.Table) -> int:
        """Just after the last thing that is known, so that the same data gives the same release on any day."""
        last = partial(_last_before, self.limit)
        clocks = interactions.select(["time", *(f"{slug}_known_at" for slug in Schema.of(self.config).feedback)])
        return max(*requests.select(["time"]).map(last), *clocks.map(last), last(profiles.select(["valid_from"]))) + 1


def _last_before(limit: int, clocks: pa.Table) -> int:
    return max(int(clock.max(where=clock < limit, initial=-NEVER)) for clock in map(times, clocks.columns))


def _typed_requests(config: RankConfig, lent: Mapping[str, Need], sheet: Sheet) -> pa.Table:
    ids = sheet.require(config.request_id, "id", "requests.id")
    time = sheet.typed(config.asking.time, config.time_kind, "requests.time")
    described = columns.request_columns(sheet, config, ids, time)
    return pa.table(
        {"time": time, **described, "id": ids, "row": sheet.rows}
        | {name: need.read(sheet) for name, need in lent.items()}
    )


def _typed_interactions(config: RankConfig, requests: Shards, lent: Mapping[str, Need], sheet: Sheet) -> pa.Table:
    spec = config.interactions
    item = sheet.require(spec.item, "id", "interactions.item")
    is_known, asked = requests.matched("id", sheet.typed(str(spec.request), "id", "interactions.request"))
    sheet.keep(is_known, f'whose "{spec.request}" is not among the requests')
    time = pc.max_element_wise(sheet.typed(spec.time, config.time_kind, "interactions.time"), asked["time"])
    return pa.table(
        {"request": asked["request"], "item": item.filter(is_known), "time": time}
        | read_feedback(config, sheet, {need: whole(asked[name]) for name, need in lent.items()})
        | columns.attribute_columns(sheet, Schema.of(config).applicant_attributes, spec.attributes)
    )


def _typed_events(config: RankConfig, sheet: Sheet) -> pa.Table:
    spec = config.interactions
    item = sheet.require(spec.item, "id", "interactions.item")
    time = sheet.typed(spec.time, config.time_kind, "interactions.time")
    described = columns.request_columns(sheet, config, sheet.typed(config.request_id, "id", "interactions.user"), time)
    return pa.table({"time": time, **described, "item": item} | read_feedback(config, sheet, {}))


def _typed_profiles(config: RankConfig, spec: Items, sheet: Sheet) -> pa.Table:
    ids, declared = sheet.require(spec.id, "id", "items.id"), Schema.of(config).item_attributes
    valid_from = sheet.typed(spec.time, config.time_kind, "items.time") if spec.time else pa.nulls(len(sheet), TIME)
    attributes = columns.attribute_columns(sheet, declared, spec.attributes)
    known = {each.name: attributes[each.column] for each in declared if spec.attributes[each.name].sql}
    rule = columns.rule_columns(sheet, columns.rule_inputs(config, "item"), known)
    return pa.table({"id": ids, "valid_from": valid_from, "row": sheet.rows} | attributes | rule)


def _merged(sql: str, items: Shards, pile: Shards) -> pa.Table:
    """`pile` has every row of some requests."""
    rows = pile.read()
    return query(sql, rows=rows.drop_columns("item").append_column("item", [codes(rows["item"], whole(items["id"]))]))
