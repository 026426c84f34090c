"""Hard criteria: which items a request may be given at all."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import TTLCache
from propcache import cached_property

from recsys.arrays import Ints, Mask, find, offsets, paired, ranges, whole
from recsys.config import RankConfig
from recsys.features.catalogue import Catalogue
from recsys.features.keys import Batch, Pairs
from recsys.features.totals import TotalsReader
from recsys.schema import Schema
from recsys.tables.columns import eligibility, rule_column
from recsys.tables.expressions import Expression, Input

_MOST_REMEMBERED = 100  # cases of one call
_remembered: TTLCache[tuple[str, str], bool] = TTLCache(50_000, ttl=10)  # seconds, since a rule may read the clock
_lock = threading.Lock()


@dataclass(frozen=True)
class Rule:
    """The config's `eligible`, with the typed column that each of its inputs comes from."""

    expression: Expression
    columns: dict[Input, str | None]

    @classmethod
    def of(cls, config: RankConfig) -> "Rule | None":
        if (expression := eligibility(config)) is None:
            return None
        return cls(expression, {each: rule_column(each, config) for each in expression.inputs})

    def holds(self, requests: pa.Table, catalogue: Catalogue, pairs: Pairs, profile: Ints) -> Mask:
        """Pairs that agree on every input are evaluated once."""
        version, first = _distinct(paired(profile + 1, pairs.item))
        profiles = catalogue.profiles.select(
            [name for each, name in self.columns.items() if each.table == "item" and name]
        )
        profiles = profiles.take(pa.array(profile[first], mask=profile[first] < 0))
        asked = {each: whole(requests[name]) for each, name in self.columns.items() if each.table == "request"}
        offered = {
            each: whole(profiles[name]) if name else catalogue.ids.take(pairs.item[first])
            for each, name in self.columns.items()
            if each.table == "item"
        }
        request_kind, item_kind = _kinds(asked.values(), len(requests)), _kinds(offered.values(), len(first))
        case, example = _distinct(paired(request_kind[pairs.request], item_kind[version]))
        inputs = {each: column.take(pairs.request[example]) for each, column in asked.items()}
        inputs |= {each: column.take(version[example]) for each, column in offered.items()}
        return self._verdicts(inputs, len(example))[case]

    def _verdicts(self, inputs: dict[Input, pa.Array], rows: int) -> Mask:
        """A query costs DuckDB a millisecond or two, and online the same few cases come again and again."""
        if rows > _MOST_REMEMBERED or not inputs:
            return np.asarray(self.expression.holds(inputs, rows))
        cases = [
            (self.expression.text, repr(each))
            for each in zip(*(column.to_pylist() for column in inputs.values()), strict=True)
        ]
        with _lock:
            verdicts = list(map(_remembered.get, cases))
        if None in verdicts:
            verdicts = self.expression.holds(inputs, rows).to_pylist()
            with _lock:
                _remembered.update(
                    (case, each) for case, each in zip(cases, verdicts, strict=True) if len(case[1]) < 500
                )
        return np.array(verdicts, bool)


def _distinct(values: Ints) -> tuple[Ints, Ints]:
    """A code for each value, and a position at which each code occurs."""
    encoded = pa.array(values).dictionary_encode()
    code, example = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
    example[code] = np.arange(len(code))
    return code, example


def _kinds(columns: Iterable[pa.Array], rows: int) -> Ints:
    """The same code for rows that are equal in every column."""
    kind: Ints = np.zeros(rows, np.int32)
    for column in columns:
        flat = pc.binary_join(column, "\x1f") if pa.types.is_list(column.type) else column
        kind, _ = _distinct(paired(kind, flat.dictionary_encode(null_encoding="encode").indices.to_numpy()))
    return kind


@dataclass(frozen=True)
class Criteria:
    """The criteria as they apply to one batch."""

    config: RankConfig
    schema: Schema
    rule: Rule | None
    catalogue: Catalogue
    reader: TotalsReader
    batch: Batch
    excluded: Ints | None = None  # items barred for the whole batch

    def profile_rows(self, pairs: Pairs) -> Ints:
        """Dated profiles are read as of the request. Otherwise an item is on offer once the totals know of it."""
        is_dated = self.config.items and self.config.items.time
        time = self.batch.times if is_dated else self.batch.keys.as_of[self.batch.overall_key]
        return self.catalogue.profile_rows(pairs.item, time[pairs.request])

    def allow(self, pairs: Pairs, listed_only: bool = True) -> Mask:
        allowed = self.profile_rows(pairs) >= 0 if listed_only else np.ones(len(pairs), bool)
        if self.catalogue.blocked is not None:
            allowed &= ~self.catalogue.blocked[pairs.item]
        if self.config.exclude_seen:
            allowed &= find(self._seen, pairs.codes) < 0
        if self.excluded is not None:
            allowed &= ~np.isin(pairs.item, self.excluded)
        if self.rule:
            allowed[allowed] = self.meet_rule(pairs[allowed])
        return allowed

    def meet_rule(self, pairs: Pairs) -> Mask:
        if self.rule is None or not len(pairs):
            return np.ones(len(pairs), bool)
        return self.rule.holds(self.batch.requests, self.catalogue, pairs, self.profile_rows(pairs))

    @cached_property
    def _seen(self) -> Ints:
        """The codes of the pairs in which the user has had the item, ascending."""
        batch = self.batch
        slots = np.flatnonzero(batch.slot_context == self.schema.contexts.index(self.schema.user))
        users, user = np.unique(batch.slot_key[slots], return_inverse=True)
        had = self.reader.leaders(batch.keys.take(users), None)
        starts = offsets(had.key, len(users))
        sizes = np.diff(starts)[user]
        return np.sort(paired(np.repeat(batch.slot_request[slots], sizes), had.item[ranges(starts[user], sizes)]))
