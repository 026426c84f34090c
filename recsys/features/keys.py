"""Every kind of context becomes keys: two requests match on a context when they share one of its keys."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from propcache import cached_property
from pydantic import BaseModel

from recsys.arrays import (
    Index,
    Ints,
    as_lists,
    find,
    floats,
    members,
    offsets,
    paired,
    ranges,
    ranked,
    times,
    unpaired,
    whole,
)
from recsys.config import Features
from recsys.errors import InputError
from recsys.features.text import best_terms, fingerprints, fit_terms
from recsys.schema import Attribute, Context, Schema

MAX_CROSS_KEYS = 10_000
CROSS_SEPARATOR = "\x1f"
_SEPARATOR, _NOTHING, _EQUALS = pa.scalar(CROSS_SEPARATOR), pa.scalar(""), pa.scalar("=")


class Vocabulary(BaseModel, frozen=True):
    """What turns numbers and text into keys. Dictionaries are by the context's slug."""

    bin_edges: dict[str, list[float]]
    term_rarity: dict[str, dict[str, float]]
    terms_a_request: int

    @classmethod
    def fit(cls, columns: Sequence[Context | Attribute], requests: pa.Table, settings: Features) -> "Vocabulary":
        return cls(
            bin_edges={
                each.slug: _edges(requests[each.column], settings.bins) for each in columns if each.kind == "number"
            },
            term_rarity={each.slug: fit_terms(requests[each.column]) for each in columns if each.kind == "text"},
            terms_a_request=settings.terms,
        )

    @functools.cached_property  # the only kind that pydantic knows
    def _terms(self) -> dict[str, tuple[Index, np.ndarray]]:
        return {
            slug: (Index(pa.array(rarity, pa.string())), np.fromiter(rarity.values(), float))
            for slug, rarity in self.term_rarity.items()
        }

    def values(self, context: Context | Attribute, requests: pa.Table) -> pa.Array:
        """Each request's value for a context, as text, or a list of them. Null and empty match nothing."""
        match context.kind:
            case "overall":
                return pa.repeat(_NOTHING, len(requests))
            case "cross" if isinstance(context, Context):
                parts = [self.values(part, requests) for part in context.parts]
                return reduce(_cross, parts) if context.has_members else pc.binary_join_element_wise(*parts, _SEPARATOR)
            case "exact" if isinstance(context, Context):
                parts = [_exact(part, whole(requests[part.column])) for part in context.parts]
                joined = pc.binary_join_element_wise(*parts, CROSS_SEPARATOR, null_handling="replace")
                return pc.if_else(pc.coalesce(*parts).is_valid(), joined, None)
            case "number":
                numbers = floats(requests[context.column])
                bins = np.searchsorted(self.bin_edges[context.slug], numbers, side="left")
                return pa.array(bins, mask=np.isnan(numbers)).cast(pa.string())
            case "text":
                return best_terms(requests[context.column], *self._terms[context.slug], self.terms_a_request)
            case _:
                return whole(requests[context.column])


def _edges(numbers: pa.ChunkedArray, bins: int) -> list[float]:
    """Each bin's upper end. With few distinct values, each has a bin to itself."""
    given = floats(numbers.drop_null())
    if len(distinct := np.unique(given)) <= bins:
        return distinct[:-1].tolist()
    return np.unique(np.quantile(given, np.arange(1, bins) / bins, method="lower")).tolist()


def _exact(context: Context, column: pa.Array) -> pa.Array:
    match context.kind:
        case "text":
            return fingerprints(column)
        case "set":
            return pc.if_else(pc.greater(pc.list_value_length(column), 0), pc.binary_join(column, ", "), None)
        case _:
            return column.cast(pa.string())


def _cross(left: pa.Array, right: pa.Array) -> pa.ListArray:
    (left_owners, left_values), (right_owners, right_values) = members(left), members(right)
    starts = offsets(right_owners, len(right))
    partners = np.diff(starts)[left_owners]
    if np.bincount(left_owners, partners).max(initial=0) > MAX_CROSS_KEYS:
        raise InputError(f"A cross gives one request more than {MAX_CROSS_KEYS:,} combinations. Cross smaller sets.")
    from_left = np.repeat(np.arange(len(left_owners)), partners)
    from_right = ranges(starts[left_owners], partners)
    joined = pc.binary_join_element_wise(left_values.take(from_left), right_values.take(from_right), CROSS_SEPARATOR)
    return as_lists(left_owners[from_left], joined, len(left))


def key_names(slugs: str | pa.Array, values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(slugs, values, _EQUALS)


@dataclass(frozen=True)
class Slots:
    """Every key of every row, one column after another. Shapes (slots,)."""

    row: Ints
    column: Ints
    names: pa.Array

    @classmethod
    def of(cls, columns: Sequence[Context | Attribute], vocabulary: Vocabulary, table: pa.Table) -> "Slots":
        found = [members(vocabulary.values(each, table)) for each in columns]
        column = np.arange(len(found)).repeat([len(owners) for owners, _ in found])
        values = pa.concat_arrays([pa.array([], pa.string()), *(values for _, values in found)])
        slugs = pa.array([each.slug for each in columns], pa.string()).take(column)
        row = np.concatenate([np.empty(0, int), *(owners for owners, _ in found)])
        return cls(row, column, key_names(slugs, values))


@dataclass(frozen=True)
class Keys:
    """Keys to read, each with the time to read it as of."""

    names: pa.Array
    as_of: Ints

    def __len__(self) -> int:
        return len(self.names)

    def take(self, which: Ints) -> "Keys":
        """`which` is ascending."""
        if len(which) == len(self):
            return self
        return Keys(self.names.take(which), self.as_of[which])


@dataclass(frozen=True)
class Batch:
    """Requests with their keys. A slot is one key of one request; slots are in the order of request and context."""

    requests: pa.Table
    keys: Keys
    slot_request: Ints
    slot_context: Ints
    slot_key: Ints

    @classmethod
    def of(cls, schema: Schema, vocabulary: Vocabulary, requests: pa.Table, as_of: Ints) -> "Batch":
        """`as_of` says, for each request, up to when its history is read."""
        slots = Slots.of(schema.contexts, vocabulary, requests)
        request, encoded = slots.row, slots.names.dictionary_encode()
        moments, moment = ranked(as_of)
        distinct, key = ranked(paired(moment[request], encoded.indices.to_numpy()))
        key_moment, key_name = unpaired(distinct)
        order = request.argsort(kind="stable")
        keys = Keys(encoded.dictionary.take(key_name), moments[key_moment])
        return cls(requests, keys, request[order], slots.column[order], key[order])

    def __len__(self) -> int:
        return len(self.requests)

    @cached_property
    def times(self) -> Ints:
        return times(self.requests["time"])

    @cached_property
    def slot_starts(self) -> Ints:
        return offsets(self.slot_request, len(self))

    @cached_property
    def overall_key(self) -> Ints:
        """For each request, the key that matches all of its history."""
        return self.slot_key[self.slot_starts[:-1]]


@dataclass(frozen=True)
class Pairs:
    """Requests of a batch with items to consider for them, in the order of the requests."""

    request: Ints
    item: Ints

    def __len__(self) -> int:
        return len(self.request)

    def __getitem__(self, which: np.ndarray | slice) -> "Pairs":
        return Pairs(self.request[which], self.item[which])

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        """Within a request, the items of each part follow those of the one before."""
        pairs = cls(np.concatenate([part.request for part in parts]), np.concatenate([part.item for part in parts]))
        return pairs[np.argsort(pairs.request, kind="stable")]

    def followed_by(self, more: "Pairs") -> "Pairs":
        """With those of `more` that are not here yet."""
        return Pairs.joined([self, more[find(np.sort(self.codes), more.codes) < 0]])

    @property
    def codes(self) -> Ints:
        return paired(self.request, self.item)
