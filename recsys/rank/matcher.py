"""From requests to candidates and their matrix: the one path that training, evaluation and serving share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from propcache import cached_property
from pydantic import BaseModel

from recsys.arrays import Floats, Ints, floats, offsets, places
from recsys.collaborative.vintages import Vintages
from recsys.config import RankConfig
from recsys.features.attributes import AttributeEncoding, AttributeTable
from recsys.features.catalogue import Catalogue
from recsys.features.gather import Cells, in_runs
from recsys.features.keys import Batch, Pairs, Vocabulary
from recsys.features.matrix import Columns, history_matrix
from recsys.features.measures import Measures
from recsys.features.totals import TotalsReader
from recsys.learning.boosting import BoostedRanker
from recsys.rank.criteria import Criteria, Rule
from recsys.rank.nearby import TOWER_COLUMNS, Nearby
from recsys.rank.retrieval import retrieve
from recsys.schema import Schema

Method = Literal["blend", "context only", "collaborative only"]

NO_VECTOR_SCORE = -100.0


@dataclass(frozen=True)
class Ranker:
    """With no model, "context only" ranks by activity. "collaborative only" needs none."""

    method: Method
    model: BoostedRanker | None = None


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
class Scores:
    """With what they came from, which is nothing for the towers' own."""

    values: Floats
    matrix: Matrix | None = None
    model: BoostedRanker | None = None


def activity(matrix: Matrix) -> Floats:
    """An item's share of the recent activity in the request's contexts."""
    return matrix["_all.interactions_long_share"] + matrix["_all.successes_long_share"]


@dataclass(frozen=True)
class Asked(Criteria):
    """A batch of requests, with the candidates that have been found for it so far."""

    most: int = 0
    vintages: Vintages | None = None

    @cached_property
    def retrieved(self) -> Pairs:
        return retrieve(self, self.most)

    @cached_property
    def nearby(self) -> Nearby | None:
        return Nearby(self, self.vintages, self.most) if self.vintages else None

    def candidates(self, method: Method) -> Pairs:
        if method == "context only" or self.nearby is None:
            return self.retrieved
        nearest = self.nearby.nearest(self.most // 2 if method == "blend" else self.most)
        if method == "blend":
            return self.retrieved.followed_by(nearest)
        if len(nearest) == self.most * len(self.batch):
            return nearest
        filled = nearest.followed_by(self.retrieved)  # with items that have no vector
        return filled[places(filled.request) < self.most]


@dataclass(frozen=True)
class Matcher:
    config: RankConfig
    vocabulary: Vocabulary
    measures: Measures
    encodings: Encodings
    catalogue: Catalogue
    vintages: Vintages | None = None

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.config)

    @cached_property
    def _rule(self) -> Rule | None:
        return Rule.of(self.config)

    @cached_property
    def _profiles(self) -> AttributeTable:
        attributes = self.schema.item_attributes
        return AttributeTable(self.schema, attributes, self.encodings.items, self.catalogue.profiles, "_item")

    def ask(self, requests: pa.Table, as_of: Ints, reader: TotalsReader, most: int = 0) -> Asked:
        batch, most = Batch.of(self.schema, self.vocabulary, requests, as_of), max(most, self.config.ranker.candidates)
        return Asked(self.config, self.schema, self._rule, self.catalogue, reader, batch, None, most, self.vintages)

    def scores(self, asked: Asked, pairs: Pairs, ranker: Ranker) -> Scores:
        if not len(pairs):
            return Scores(np.empty(0, np.float32))
        if ranker.method == "collaborative only" and asked.nearby:
            scores = asked.nearby.similarity(pairs)
            unknown = np.isnan(scores)  # these go by activity, and last among items that have a vector
            behind = NO_VECTOR_SCORE * asked.nearby.has_vectors[pairs.request[unknown]]
            scores[unknown] = self.scores(asked, pairs[unknown], Ranker("context only")).values + behind
            return Scores(scores)
        matrix = self.matrix(asked, pairs, with_towers=ranker.method == "blend")
        return Scores(ranker.model.predict(matrix.values) if ranker.model else activity(matrix), matrix, ranker.model)

    def matrix(
        self, asked: Asked, pairs: Pairs, with_towers: bool = False, applications: pa.Table | None = None
    ) -> Matrix:
        """`pairs` is not empty. The towers' columns come last. `applications` has a row for each pair."""
        requests = asked.batch.requests
        rest = self._profiles.columns(asked.profile_rows(pairs), requests, pairs.request)
        for context in self.schema.given:
            if context.kind == "number":
                rest[f"_request.{context.slug}"] = floats(requests[context.column])[pairs.request]
        if applications is not None:
            rest |= self._application_columns(applications, requests, pairs)
        if with_towers:
            rest |= (
                asked.nearby.columns(pairs)
                if asked.nearby
                else dict.fromkeys(TOWER_COLUMNS, np.full(len(pairs), np.nan))
            )

        matrix, done = None, 0
        for columns in self._history(asked, pairs):
            names = [*columns, *rest]
            matrix = matrix or Matrix(names, np.empty((len(pairs), len(names)), np.float32))
            run = slice(done, done := done + len(next(iter(columns.values()))))
            block = [*columns.values(), *(column[run] for column in rest.values())]
            matrix.values[run] = np.array(block, np.float32).T
        assert matrix is not None
        return matrix

    def _history(self, asked: Asked, pairs: Pairs) -> Iterator[Columns]:
        for run in in_runs(asked.batch, pairs):
            cells = Cells.read(asked.reader, asked.batch, pairs[run], len(self.schema.contexts))
            yield from history_matrix(self.schema, self.measures, asked.batch, pairs[run], cells)

    def _application_columns(self, applications: pa.Table, requests: pa.Table, pairs: Pairs) -> Columns:
        attributes = self.schema.applicant_attributes
        table = AttributeTable(self.schema, attributes, self.encodings.applicants, applications, "_application")
        columns = table.columns(np.arange(len(pairs)), requests, pairs.request)
        for name in [f"_application.{each.slug}" for each in attributes if each.kind == "number"]:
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
