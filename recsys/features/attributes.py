"""Attributes of an item or an application as columns, with their match to the request."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from scipy import sparse

from recsys.arrays import Floats, Index, Ints, codes, commonest, find, floats, members, offsets, paired, ranges
from recsys.features.matrix import Columns
from recsys.features.text import words
from recsys.schema import Attribute, Context, Schema

MAX_LEVELS = 64
MAX_FLAGS = 12
MAX_MATCHES = 3  # for each attribute
_SAMPLE = 50_000


class Match(BaseModel, frozen=True):
    attribute: str
    context: str


class AttributeEncoding(BaseModel, frozen=True):
    """The commonest values of each attribute, and the contexts that it can be compared with. All by slug."""

    levels: dict[str, list[str]]
    matches: list[Match]

    @classmethod
    def fit(
        cls, schema: Schema, attributes: Sequence[Attribute], rows: pa.Table, requests: pa.Table
    ) -> "AttributeEncoding":
        requests = requests.slice(max(len(requests) - _SAMPLE, 0))
        asked = {
            each: _tokens(requests[each.column], each.kind)[1].unique()
            for each in schema.given
            if each.kind != "number"
        }
        levels, matches = {}, []
        for attribute in attributes:
            if attribute.kind == "number":
                partners = [each for each in schema.given if each.kind == "number"]
                partners.sort(key=lambda context: context.slug != attribute.slug)
            else:
                tokens = _tokens(rows[attribute.column], attribute.kind)[1]
                levels[attribute.slug] = commonest(
                    tokens, MAX_LEVELS if attribute.kind == "category" else MAX_FLAGS
                ).to_pylist()
                overlap = {each: pc.mean(pc.is_in(tokens, values)).as_py() or 0 for each, values in asked.items()}
                partners = [each for each in asked if overlap[each] >= 0.05 and each.kind != "id"]
                partners.sort(key=lambda context: -overlap[context] - (context.slug == attribute.slug))
            matches += [Match(attribute=attribute.slug, context=each.slug) for each in partners[:MAX_MATCHES]]
        return cls(levels=levels, matches=matches)


def _tokens(column: pa.ChunkedArray, kind: str) -> tuple[Ints, pa.Array]:
    return words(column) if kind == "text" else members(column)


def _incidence(column: pa.ChunkedArray, kind: str, known: pa.Array) -> sparse.csr_array:
    """Which of the known values each row has. Shape (rows, known)."""
    owners, tokens = _tokens(column, kind)
    code = codes(tokens, known)
    owners, code = owners[code >= 0], code[code >= 0]
    has = sparse.csr_array((np.ones(len(code), bool), code, offsets(owners, len(column))), (len(column), len(known)))
    has.sum_duplicates()
    return has


@dataclass(frozen=True)
class AttributeTable:
    """Rows of attributes, encoded once. Row -1 stands for one that nothing is known about."""

    schema: Schema
    attributes: Sequence[Attribute]
    encoding: AttributeEncoding
    rows: pa.Table
    prefix: str

    def columns(self, row: Ints, requests: pa.Table, request: Ints) -> Columns:
        columns = {name: values[row] for name, values in self._own.items()}
        attributes = {each.slug: each for each in self.attributes}
        contexts = {each.slug: each for each in self.schema.given}
        for match in self.encoding.matches:
            attribute, context = attributes[match.attribute], contexts[match.context]
            name = f"{self.prefix}.{attribute.slug}.against.{context.slug}"
            if attribute.kind == "number":
                own, asked = columns[f"{self.prefix}.{attribute.slug}"], floats(requests[context.column])[request]
                columns[name] = (own - asked) / (np.abs(own) + np.abs(asked) + 1e-9)
            else:
                columns[name] = self._shared(attribute, row, context, requests, request)
        return columns

    def _shared(self, attribute: Attribute, row: Ints, context: Context, requests: pa.Table, request: Ints) -> Floats:
        """How many values each pair has in common. NaN where the row has none at all."""
        known, has = self._incidences[attribute.slug]
        owners, tokens = _tokens(requests[context.column], context.kind)
        asked = np.sort(paired(owners, known.codes(tokens) + 1))
        sizes = has.indptr[1:][row] - has.indptr[:-1][row]
        pair = np.arange(len(row)).repeat(sizes)
        own = paired(request[pair], has.indices[ranges(has.indptr[:-1][row], sizes)] + 1)
        return np.where(sizes > 0, np.bincount(pair[find(asked, own) >= 0], minlength=len(row)), np.nan)

    def _column(self, attribute: Attribute) -> pa.ChunkedArray:
        """With a last row that is empty, and empty throughout where the table lacks it."""
        if attribute.column not in self.rows.column_names:
            kind = pa.float64() if attribute.kind == "number" else pa.string()
            return pa.chunked_array([pa.nulls(len(self.rows) + 1, kind)])
        column = self.rows[attribute.column]
        return pa.chunked_array([*column.chunks, pa.nulls(1, column.type)])

    @cached_property
    def _incidences(self) -> dict[str, tuple[Index, sparse.csr_array]]:
        result = {}
        for each in self.attributes:
            if each.kind != "number":
                known = _tokens(self._column(each), each.kind)[1].unique()
                result[each.slug] = Index(known), _incidence(self._column(each), each.kind, known)
        return result

    @cached_property
    def _own(self) -> Columns:
        columns: Columns = {}
        for each in self.attributes:
            name, column = f"{self.prefix}.{each.slug}", self._column(each)
            if each.kind == "number":
                columns[name] = floats(column)
                continue
            levels = pa.array(self.encoding.levels[each.slug], pa.string())
            if each.kind == "category":  # its rank by frequency, with the rare and the unseen last
                rank = codes(column, levels)
                columns[name] = np.where(column.is_null(), np.nan, np.where(rank < 0, MAX_LEVELS, rank))
                continue
            columns[f"{name}.size"] = np.diff(self._incidences[each.slug][1].indptr).astype(np.float32)
            if each.kind == "set":
                flags = _incidence(column, each.kind, levels).toarray().T
                columns |= {f"{name}.has_{place}": flag for place, flag in enumerate(flags)}
        return columns
