"""Reads new requests, and the candidates that a caller supplies for them: one request, or a table of any size."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from recsys.arrays import Ints, codes, paired, timestamps, whole
from recsys.config.rank import Interactions, RankConfig
from recsys.errors import count
from recsys.progress import log
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.tables import columns
from recsys.tables.new import AnySheet, Opener, TableLike, absent_columns, open_new, stated_times
from recsys.tables.sheet import Habits, Sheet
from recsys.tables.sheets import Sheets


@dataclass(frozen=True)
class Supplied:
    """Candidates, in the order of their requests."""

    request: Ints
    ids: pa.Array
    given_ids: pa.Array
    attributes: pa.Table

    @classmethod
    def of(cls, rows: pa.Table, first_request: int = 0) -> "Supplied":
        """Of a candidate that is repeated, the first row counts."""
        request, ids = rows["request"].to_numpy() - first_request, whole(rows["id"])
        _, kept = np.unique(paired(request, codes(ids, ids.unique().sort())), return_index=True)
        rows = rows.take(kept)
        return cls(request[kept], whole(rows["id"]), whole(rows["given_id"]), rows.drop_columns(["id", "given_id"]))

    def within(self, requests: slice) -> "Supplied":
        """For these requests alone, which are numbered from 0."""
        rows = np.arange(*self.request.searchsorted([requests.start, requests.stop]))
        return Supplied(
            self.request[rows] - requests.start,
            self.ids.take(rows),
            self.given_ids.take(rows),
            self.attributes.take(rows),
        )


@dataclass(frozen=True)
class RequestReader:
    """Typed requests have time, context_* and rule_*. In a table they have ids too, as `given_id` and `id`."""

    config: RankConfig
    habits: Mapping[str, Habits]
    default_time: int

    def one(self, given: TableLike) -> pa.Table:
        sheet, absent = self._open_requests(Sheet.whole, given)
        name = self.config.request_id
        ids = sheet.parse(self._given_ids(sheet) if sheet.has(name) else pa.nulls(len(sheet)), name, "id")
        return pa.table(self._described(sheet, ids, absent))

    def candidates_of_one(self, given: TableLike) -> Supplied:
        sheet, absent = self._open_candidates(Sheet.whole, given)
        return Supplied.of(self._typed_candidates(None, absent, sheet))

    def table(
        self, given: TableLike, candidates: TableLike | None
    ) -> tuple[int, Iterator[tuple[pa.Table, Supplied | None]]]:
        """How many requests there are, and one run of them after another. Every row is checked first."""
        sheets, absent = self._open_requests(Sheets, given)
        requests, name = sheets.typed(partial(self._typed_requests, absent)), self.config.request_id
        if self.config.requests:
            sheets.refuse_repeats(name, requests, "Each request needs one row and an id of its own.")
        elif candidates is not None:
            sheets.refuse_repeats(name, requests, f'With candidates, each "{name}" may be scored only once.')
        if absent:
            log.warning("%s has no column for %s; scoring as if empty.", sheets.label, ", ".join(absent))
        if candidates is None:
            return len(requests), ((part.read(), None) for _, part in requests.parts())

        sheets, absent = self._open_candidates(Sheets, candidates)
        rows = sheets.typed(partial(self._typed_candidates, requests.select(["id", "row"]), absent))
        for reason, number in (+sheets.left_out).items():
            log.warning("%s: left out %s %s.", sheets.label, count(number, "row"), reason)
        starts, piles = rows.in_ranges("request", also_at=requests.starts[:-1])
        return len(requests), (
            (requests.slice(start, stop - start), Supplied.of(pile.read(), start))
            for (start, stop), pile in zip(pairwise([*starts, len(requests)]), piles, strict=True)
        )

    def _open_requests(self, opener: Opener[AnySheet], given: TableLike) -> tuple[AnySheet, list[str]]:
        asking, section = self.config.asking, "requests" if self.config.requests else "interactions"
        wanted = columns.request_sources(self.config, section)
        sheet = open_new(opener, given, asking.source, section, wanted, self.habits)
        return sheet, absent_columns(sheet, wanted, asking.context, [asking.user])

    def _given_ids(self, sheet: Sheet) -> pa.Array:
        return sheet.raw(self.config.request_id, "requests.id" if self.config.requests else "interactions.user")

    def _typed_requests(self, absent: Collection[str], sheet: Sheet) -> pa.Table:
        ids = sheet.parse(given_ids := self._given_ids(sheet), self.config.request_id, "id")
        if self.config.requests:
            sheet.refuse_empty(self.config.request_id, ids)
        return pa.table(self._described(sheet, ids, absent) | {"id": ids, "given_id": given_ids, "row": sheet.rows})

    def _described(self, sheet: Sheet, ids: pa.Array, absent: Collection[str]) -> dict[str, pa.Array]:
        time = timestamps(stated_times(sheet, self.config, self.default_time))
        return {"time": time} | columns.request_columns(sheet, self.config, ids, time, absent)

    @property
    def _request_names(self) -> list[str]:
        return [self.config.request_id, self.config.interactions.request or self.config.request_id]

    def _open_candidates(self, opener: Opener[AnySheet], given: TableLike) -> tuple[AnySheet, list[str]]:
        spec: Interactions = self.config.interactions
        wanted = [*self._request_names, spec.item, *columns.needed(spec.attributes, "interactions.attributes")]
        sheet = open_new(opener, given, spec.source, "interactions", wanted, self.habits)
        sheet.label = sheet.label.replace("the interactions DataFrame", "the candidates DataFrame")
        return sheet, absent_columns(sheet, wanted, spec.attributes)

    def _typed_candidates(self, requests: Shards | None, absent: Collection[str], sheet: Sheet) -> pa.Table:
        """Without `requests`, they are all for one request, and need not name it."""
        spec = self.config.interactions
        ids = sheet.typed(spec.item, "id", "a list of candidates")
        sheet.refuse_empty(spec.item, ids)
        request: Ints = np.zeros(len(sheet), int)
        if requests is not None:
            name = next(filter(sheet.has, self._request_names), self.config.request_id)
            is_known, asked = requests.matched("id", sheet.typed(name, "id", "a list of candidates"))
            sheet.keep(is_known, "for requests that are not being scored")
            request, ids = asked["row"].to_numpy(), ids.filter(is_known)
        carried = [each for each in Schema.of(self.config).applicant_attributes if each.name not in absent]
        named = {"request": request, "id": ids, "given_id": sheet.raw(spec.item, "")}
        return pa.table(named | columns.attribute_columns(sheet, carried, spec.attributes))
