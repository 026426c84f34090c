"""From requests to candidates and their matrix: the one path that training, evaluation and serving share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys.arrays import Floats, Ints, floats, offsets, places
from recsys.config import Config
from recsys.features.attributes import AttributeEncoding, AttributeTable
from recsys.features.gather import Cells
from recsys.features.keys import Batch, Pairs, Vocabulary
from recsys.features.matrix import Columns, history_matrix
from recsys.features.totals import Measures, TotalsReader
from recsys.rank.catalogue import Catalogue
from recsys.rank.criteria import Criteria, Rule
from recsys.schema import Schema


class Encodings(BaseModel, frozen=True):
    items: AttributeEncoding
    applicants: AttributeEncoding


@dataclass(frozen=True)
class Matrix:
    names: list[str]
    values: Floats  # (pairs, names)

    def __getitem__(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]


@dataclass(frozen=True)
class Matcher:
    config: Config
    vocabulary: Vocabulary
    measures: Measures
    encodings: Encodings
    catalogue: Catalogue

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.config)

    @cached_property
    def _rule(self) -> Rule | None:
        return Rule.of(self.config)

    @cached_property
    def _profiles(self) -> AttributeTable:
        attributes = self.schema.item_attributes
        return AttributeTable(self.schema, attributes, self.encodings.items, self.catalogue.profiles, "item")

    def ask(self, requests: pa.Table, as_of: Ints, reader: TotalsReader) -> Criteria:
        batch = Batch.of(self.schema, self.vocabulary, requests, as_of)
        return Criteria(self.config, self.schema, self._rule, self.catalogue, reader, batch)

    def matrix(self, asked: Criteria, pairs: Pairs, applications: pa.Table | None = None) -> Matrix:
        """`pairs` is not empty. `applications` has a row for each pair, and is given for lists of applicants only."""
        requests = asked.batch.requests
        rest = self._profiles.columns(asked.profile_rows(pairs), requests, pairs.request)
        for context in self.schema.given:
            if context.kind == "number":
                rest[f"request.{context.slug}"] = floats(requests[context.column])[pairs.request]
        if applications is not None:
            rest |= self._application_columns(applications, requests, pairs)

        cells = Cells.read(asked.reader, asked.batch, pairs, len(self.schema.contexts))
        matrix, done = None, 0
        for columns in history_matrix(self.schema, self.measures, asked.batch, pairs, cells):
            names = [*columns, *rest]
            matrix = matrix or Matrix(names, np.empty((len(pairs), len(names)), np.float32))
            run = slice(done, done := done + len(next(iter(columns.values()))))
            block = [*columns.values(), *(column[run] for column in rest.values())]
            matrix.values[run] = np.array(block, np.float32).T
        assert matrix is not None
        return matrix

    def _application_columns(self, applications: pa.Table, requests: pa.Table, pairs: Pairs) -> Columns:
        attributes = self.schema.applicant_attributes
        table = AttributeTable(self.schema, attributes, self.encodings.applicants, applications, "application")
        columns = table.columns(np.arange(len(pairs)), requests, pairs.request)
        for name in [f"application.{each.slug}" for each in attributes if each.kind == "number"]:
            columns |= {f"{name}.{end}": each for end, each in _within_list(columns[name], pairs.request).items()}
        return columns


def _within_list(values: Floats, owners: Ints) -> Columns:
    """A bid means little until it is set beside the other bids for the same job."""
    order = np.lexsort((values, owners))  # NaN sorts last
    ordered, first = values[order], offsets(owners, owners[-1] + 1)[owners]
    given = np.bincount(owners, ~np.isnan(values)).astype(int)[owners]
    is_tie = np.r_[False, (ordered[1:] == ordered[:-1]) & (owners[1:] == owners[:-1])]
    lower = np.empty(len(values))
    lower[order] = places(owners)[np.maximum.accumulate(np.where(is_tie, 0, np.arange(len(values))))]
    columns = {"lower": np.where(np.isnan(values), np.nan, lower)}
    for name, place in (("least", 0), ("median", given // 2), ("most", np.maximum(given - 1, 0))):
        other = ordered[first + place]
        columns[f"against_{name}"] = (values - other) / (np.abs(values) + np.abs(other) + 1e-9)
    return columns
