"""The user's sources as typed tables, in an order that does not depend on the order of their rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import NEVER, Ints, Mask, codes, floats, times, timestamps, whole
from recsys.config import STEP, Items, RankConfig
from recsys.database import query, render
from recsys.errors import InputError, count
from recsys.schema import Schema
from recsys.tables import columns
from recsys.tables.feedback import feedback_sources, merge_interactions, read_feedback
from recsys.tables.intake import Account, Intake
from recsys.tables.sheet import Habits, Sheet
from recsys.tables.values import TIME


@dataclass(frozen=True)
class Past:
    """What totals are built from. A request's code is its row, and an item's is its place in `item_ids`."""

    requests: pa.Table
    interactions: pa.Table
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

    @property
    def start(self) -> int:
        return int(times(self.requests["time"][:1])[0])

    def without_requests(self, hidden: Mask) -> "History":
        """The history as if these requests had drawn no interactions."""
        return replace(self, interactions=self.interactions.filter(~hidden[self.interactions["request"].to_numpy()]))

    def users(self, schema: Schema) -> tuple[pa.Array, Ints]:
        """The users' names, and each request's place among them. One with no user has a number of its own beyond."""
        named = whole(self.requests[schema.user.column]) if schema.user else pa.nulls(len(self.requests), pa.string())
        names = named.unique().drop_null().sort()
        user = codes(named, names).copy()
        user[user < 0] = len(names) + np.arange(np.count_nonzero(user < 0))
        return names, user

    def succeeded_at(self, feedback: str) -> Ints:
        """When each interaction's feedback was known to be above zero, or NEVER."""
        rows = self.interactions
        return np.where(floats(rows[f"{feedback}_value"]) > 0, times(rows[f"{feedback}_known_at"]), NEVER)


def read_history(config: RankConfig, folder: Path, as_of: int | None = None) -> History:
    return _Reader(config, folder, as_of).read()


def _counted_from_the_end(users: pa.Array, positions: pa.Array) -> pa.Array:
    """Puts every user's last event at time 0, the one before at -1, and so on. A time split is then leave-one-out."""
    events = pa.table({"row": np.arange(len(users)), "user": users, "position": positions})
    steps = query(render("rank/steps_from_the_end"), events=events)["steps"].to_numpy()
    return timestamps(-steps * STEP)


class _Reader(Intake):
    config: RankConfig

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.config)

    def read(self) -> History:
        config, spec = self.config, self.config.interactions
        asked, acted = self._open_requests_and_interactions()
        self.require(acted, spec.item, "id", "interactions.item")
        if config.requests:
            request_of = self._join(asked, acted, config.requests.id, str(spec.request))
        else:
            request_of = np.arange(len(acted))
        if not len(acted):
            raise InputError("\n".join([f"{acted.label} has no rows to learn from.", *self.notes]))

        request_time = asked.typed(config.asking.time, config.time_kind, f"{asked.section}.time")
        ids = asked.typed(config.request_id, "id", "requests.id" if config.requests else "interactions.user")
        requests = pa.table({"time": request_time} | columns.request_columns(asked, config, ids, request_time))
        acted_at = acted.typed(spec.time, config.time_kind, "interactions.time")
        item_id = acted.typed(spec.item, "id", "interactions.item")
        feedback = read_feedback(config, acted, asked, request_of)
        if config.time_kind == "position":
            request_time = acted_at = _counted_from_the_end(ids, acted_at)
            requests = requests.set_column(0, "time", acted_at)
            feedback |= {name: acted_at for name in feedback if name.endswith("_stamp")}
        requests, request_code = self._in_order(requests, ids, item_id, feedback)

        listed, profiles = self._read_profiles(config.items) if config.items else (acted, None)
        item_ids = pa.concat_arrays([item_id, *(profiles["id"].chunks if profiles else [])]).unique().sort()
        rows = {
            "request": request_code[request_of],
            "item": codes(item_id, item_ids),
            "time": pc.max_element_wise(acted_at, request_time.take(request_of)),
        }
        attributes = columns.attribute_columns(acted, self.schema.applicant_attributes, spec.attributes)
        interactions = merge_interactions(config, pa.table(rows | attributes | feedback), self.limit, self.notes)
        profiles = self._coded_profiles(profiles, item_ids, interactions)

        raw_id = listed.raw(config.items.id if config.items else spec.item, "")
        integer_ids = pa.types.is_integer(raw_id.type) and raw_id.type != pa.uint64()
        cutoff = self._cutoff(requests, interactions, profiles)
        habits = {sheet.section: sheet.habits for sheet in (asked, acted)}
        return History(
            requests,
            interactions,
            item_ids,
            cutoff,
            profiles,
            integer_ids,
            habits,
            self.notes,
            [*self.accounts.values()],
        )

    def _open_requests_and_interactions(self) -> tuple[Sheet, Sheet]:
        config, spec = self.config, self.config.interactions
        shared = feedback_sources(config)
        own = [spec.item, *columns.needed(spec.attributes, "interactions.attributes"), *shared]
        if config.requests is None:
            wanted = own + columns.request_sources(config, "interactions")
            events = self.open("interactions", spec, spec.time, wanted, spec.context)
            return events, events
        wanted = shared + columns.request_sources(config, "requests")
        asked = self.open("requests", config.requests, config.requests.time, wanted, config.requests.context)
        return asked, self.open("interactions", spec, spec.time, [*own, str(spec.request)], spec.attributes)

    def _join(self, asked: Sheet, acted: Sheet, id_name: str, request_name: str) -> np.ndarray:
        """Each interaction's row among the requests."""
        ids = self.require(asked, id_name, "id", "requests.id")
        asked.refuse_repeats(id_name, ids, "Each request needs one row and an id of its own.")
        request_of = codes(acted.typed(request_name, "id", "interactions.request"), ids)
        acted.keep(request_of >= 0)
        self.note(acted, (request_of < 0).sum(), f'whose "{request_name}" is not among the requests')
        return request_of[request_of >= 0]

    def _in_order(
        self, requests: pa.Table, ids: pa.Array, item_id: pa.Array, feedback: dict[str, pa.Array]
    ) -> tuple[pa.Table, np.ndarray]:
        """The requests sorted and numbered, and the number that each of the sheet's rows got."""
        row = np.arange(len(requests), dtype=np.int32)
        if self.config.requests:
            by_time = [("time", "ascending"), ("id", "ascending")]
            order, alike = pc.sort_indices(pa.table({"time": requests["time"], "id": ids}), by_time).to_numpy(), row
        else:
            described = requests.drop_columns("time")
            events = pa.table(
                {"row": row, "item": item_id} | feedback | {name: requests[name] for name in requests.column_names}
            )
            sql = render(
                "rank/order_events", user=self.schema.user, described=described.column_names, rest=list(feedback)
            )
            ordered = query(sql, events=events)
            order, alike = ordered["row"].to_numpy(), ordered["alike"].to_numpy()
        code = np.empty_like(row)
        code[order] = row
        requests = requests.append_column("id", ids) if self.config.requests else requests
        return requests.take(order).append_column("request", [row]).append_column("alike", [alike]), code

    def _read_profiles(self, spec: Items) -> tuple[Sheet, pa.Table]:
        rule = columns.rule_inputs(self.config, "item")
        wanted = [spec.id, *columns.needed(spec.attributes, "items.attributes"), *rule.values()]
        sheet = self.open("items", spec, spec.time, wanted, spec.attributes)
        ids = self.require(sheet, spec.id, "id", "items.id")
        if not len(sheet):
            raise InputError("\n".join([f"{sheet.label} has no items to recommend.", *self.notes]))
        if spec.time:
            valid_from = sheet.typed(spec.time, self.config.time_kind, "items.time")
            versions = pc.binary_join_element_wise(ids, valid_from.cast(pa.string()), " at ")
            sheet.refuse_repeats(spec.id, versions, "Each version of a profile needs a time of its own.")
        else:
            valid_from = pa.nulls(len(sheet), TIME)
            sheet.refuse_repeats(spec.id, ids, "Keep one row an item, or set items.time if the rows are versions.")
        attributes = columns.attribute_columns(sheet, self.schema.item_attributes, spec.attributes)
        known = {
            each.name: attributes[each.column] for each in self.schema.item_attributes if spec.attributes[each.name].sql
        }
        return sheet, pa.table(
            {"id": ids, "valid_from": valid_from} | attributes | columns.rule_columns(sheet, rule, known)
        )

    def _coded_profiles(self, profiles: pa.Table | None, item_ids: pa.Array, interactions: pa.Table) -> pa.Table:
        if profiles is None:  # an item is on offer from its first interaction
            first = interactions.group_by("item").aggregate([("time", "min")]).sort_by("item")
            return pa.table({"item": first["item"], "valid_from": first["time_min"]})
        item = codes(profiles["id"], item_ids)
        if unlisted := len(item_ids) - len(np.unique(item)):
            self.notes.append(
                f"{count(unlisted, 'item')} with interactions but no row in items will not be recommended."
            )
        coded = profiles.drop_columns("id").add_column(0, "item", [item])
        return coded.take(np.lexsort((times(coded["valid_from"]), item)))

    def _cutoff(self, *tables: pa.Table) -> int:
        """Just after the last thing that is known, so that the same data gives the same release on any day."""
        if self.as_of is not None:
            return self.as_of
        clocks = [
            times(table[name])
            for table in tables
            for name in table.column_names
            if name in ("time", "valid_from") or (name.endswith("_known_at") and table[name].type == TIME)
        ]
        return max(int(clock.max(where=clock < self.limit, initial=-NEVER)) for clock in clocks) + 1
