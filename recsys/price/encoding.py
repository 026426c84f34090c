"""A record's contexts as columns, with nothing in them of its owner or its history."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.linalg import svds

from recsys.arrays import Floats, Ints, Mask, floats, members, offsets, owners_of, whole
from recsys.features.keys import key_names
from recsys.features.text import words
from recsys.schema import Context

MAX_TOKENS = 50_000
KNOTS = 8
FLAGS = 120
TOPICS = 24
TITLE_WORDS = 16
"""A text up to this long is also read in pairs of words."""

_LONG_TEXT = 40  # distinct words, from which topics tell the trees more than single words do
_TOPIC_ROWS = 5_000


@dataclass(frozen=True)
class Tokenised:
    """Records as they are before any model has chosen among their tokens.

    counts   (records, names)
    block    (names,): the place of the context that each name comes from
    is_text  (contexts that are not numbers,)
    numbers  (records, columns)
    trend    (records,): a clock that only a straight line is fitted to
    """

    counts: sparse.csr_array
    names: list[str]
    block: Ints
    is_text: Mask
    numbers: Floats
    trend: Floats

    @classmethod
    def of(cls, contexts: Sequence[Context], records: pa.Table) -> "Tokenised":
        worded = [each for each in contexts if each.kind in ("category", "set", "text")]
        blocks = [_counted(each, whole(records[each.column])) for each in worded]
        numbers = [floats(records[each.column]) for each in contexts if each.kind == "number"]
        return cls(
            sparse.hstack([sparse.csr_array((len(records), 0)), *(counts for counts, _ in blocks)], "csr"),
            [name for _, names in blocks for name in names],
            np.repeat(np.arange(len(blocks)), [len(names) for _, names in blocks]),
            np.array([each.kind == "text" for each in worded], bool),
            np.reshape(numbers, (len(numbers), len(records))).T,
            np.zeros(len(records)),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | Mask) -> "Tokenised":
        return replace(self, counts=self.counts[rows], numbers=self.numbers[rows], trend=self.trend[rows])

    def with_numbers(self, more: Floats) -> "Tokenised":
        return replace(self, numbers=np.c_[self.numbers, more])


def _counted(context: Context, column: pa.Array) -> tuple[sparse.csr_array, list[str]]:
    if context.kind != "text":
        return _tally(context, *members(column), len(column))
    texts = column.dictionary_encode(null_encoding="encode")
    owner, word = words(texts.dictionary)
    first = np.flatnonzero((owner[1:] == owner[:-1]) & (np.bincount(owner)[owner[1:]] <= TITLE_WORDS))
    phrases = pc.binary_join_element_wise(word.take(first), word.take(first + 1), " ")
    counts, names = _tally(
        context, np.r_[owner, owner[first]], pa.concat_arrays([word, phrases]), len(texts.dictionary)
    )
    return counts[texts.indices.to_numpy()], names


def _tally(context: Context, row: Ints, tokens: pa.Array, rows: int) -> tuple[sparse.csr_array, list[str]]:
    encoded = tokens.dictionary_encode()
    counts = sparse.csr_array((np.ones(len(row)), (row, encoded.indices.to_numpy())), (rows, len(encoded.dictionary)))
    return counts, key_names(context.slug, encoded.dictionary).to_pylist()


@dataclass(frozen=True)
class Encoded:
    """`sparse` suits a linear model, and `dense` suits trees. Shapes (records, columns)."""

    sparse: sparse.csr_array
    dense: Floats


@dataclass(frozen=True)
class Encoder:
    """Shapes are (tokens,) unless stated."""

    tokens: list[str]
    block: Ints
    rarity: Floats
    knots: Floats  # (numbers, KNOTS): quantiles, with NaN in place of repeats
    flagged: Ints  # (up to FLAGS,): the tokens that the trees see one by one
    topics: Floats  # (tokens, TOPICS or 0)

    @classmethod
    def fit(cls, records: Tokenised, group: Ints) -> "Encoder":
        """A token must come from two groups, which keeps out an owner's name and its boilerplate."""
        _, group = np.unique(group, return_inverse=True)
        users = np.bincount(
            (sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ records.counts).indices
        )
        shared = np.flatnonzero(users >= min(2, group.max() + 1))
        kept = np.array(sorted(shared, key=lambda token: (-users[token], records.names[token]))[:MAX_TOKENS], int)
        bare = cls(
            tokens=[records.names[token] for token in kept],
            block=records.block[kept],
            rarity=np.log1p((group.max() + 1) / users[kept]),
            knots=np.reshape([_knots(column) for column in records.numbers.T], (-1, KNOTS)),
            flagged=kept[:0],
            topics=np.zeros((len(kept), 0), np.float32),
        )
        weights = bare._weights(records)
        prominence = np.bincount(weights.indices, np.minimum(weights.data, 1) ** 2, len(kept))
        text = weights[:: len(records) // _TOPIC_ROWS + 1] @ sparse.diags_array(records.is_text[bare.block] * 1.0)
        return replace(bare, flagged=np.argsort(-prominence, kind="stable")[:FLAGS], topics=_topics(text))

    def encode(self, records: Tokenised) -> Encoded:
        weights, rows, blocks = self._weights(records), len(records), len(records.is_text)
        row = owners_of(weights.indptr)
        rarest = np.zeros((rows, blocks))
        np.maximum.at(rarest, (row, self.block[weights.indices]), self.rarity[weights.indices])
        flags = np.full((rows, len(self.flagged) + 1), np.nan, np.float32)  # XGBoost spends no time on what is missing
        flags[row, self._flag[weights.indices]] = 1
        dense = np.hstack([records.numbers, rarest, flags[:, :-1], weights @ self.topics], dtype=np.float32)
        return Encoded(sparse.hstack([weights, self._hats(records.numbers)], "csr"), dense)

    def by_context(self, encoded: Encoded, coefficients: Floats) -> Floats:
        """What each context adds to a linear model's prediction. Shape (records, contexts)."""
        values, (contexts, context) = encoded.sparse, self._context_of_column
        cell = owners_of(values.indptr) * contexts + context[values.indices]
        sums = np.bincount(cell, values.data * coefficients[values.indices], values.shape[0] * contexts)
        return sums.reshape(values.shape[0], contexts).astype(float)

    def _weights(self, records: Tokenised) -> sparse.csr_array:
        """TF-IDF. A category has length 1, and a set or a text a length that grows slowly with its size."""
        counts, blocks = records.counts, len(records.is_text)
        token = np.array([self._place.get(name, -1) for name in records.names], int)[counts.indices]
        is_known = token >= 0
        parts = (
            1 + np.log(counts.data[is_known]),
            token[is_known],
            offsets(owners_of(counts.indptr)[is_known], len(records)),
        )
        weights = sparse.csr_array(parts, (len(records), len(self.tokens)))
        weights.sort_indices()  # so that sums do not depend on what else is in the batch
        weights.data *= self.rarity[weights.indices]
        block = self.block[weights.indices]
        cell = owners_of(weights.indptr) * blocks + block
        size = np.bincount(cell)[cell]
        length = np.where(records.is_text[block], 3 * size ** (1 / 6), np.sqrt(size))
        weights.data *= length / np.sqrt(np.bincount(cell, weights.data**2)[cell])
        return weights

    def _hats(self, numbers: Floats) -> sparse.csr_array:
        """Each number shared between the knots on either side of it, or else in a column for "empty"."""
        place = np.empty_like(numbers)
        for column, knots in enumerate(self.knots):
            knots = knots[~np.isnan(knots)]
            place[:, column] = np.interp(numbers[:, column], knots, np.arange(len(knots)))
        place[np.isnan(numbers)] = KNOTS
        below, beyond = np.divmod(place + (KNOTS + 2) * np.arange(len(self.knots)), 1)
        columns, shares = np.stack([below, below + 1], axis=2).astype(int), np.stack([1 - beyond, beyond], axis=2)
        starts = np.arange(len(numbers) + 1) * 2 * len(self.knots)
        return sparse.csr_array(
            (shares.ravel(), columns.ravel(), starts), (len(numbers), (KNOTS + 2) * len(self.knots))
        )

    @cached_property
    def _place(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.tokens)}

    @cached_property
    def _flag(self) -> Ints:
        flag = np.full(len(self.tokens), len(self.flagged))
        flag[self.flagged] = np.arange(len(self.flagged))
        return flag

    @cached_property
    def _context_of_column(self) -> tuple[int, Ints]:
        numbers = len(self.knots)
        context = np.r_[self.block + numbers, np.repeat(np.arange(numbers), KNOTS + 2)]
        return int(context.max(initial=0)) + 1, context

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "tokens": np.frombuffer(json.dumps(self.tokens).encode(), np.uint8)
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Encoder":
        return cls(json.loads(arrays["tokens"].tobytes()), *(arrays[each.name] for each in fields(cls)[1:]))


def _knots(numbers: Floats) -> Floats:
    given = numbers[~np.isnan(numbers)]
    knots = np.unique(given)
    if len(knots) > KNOTS:
        knots = np.unique(np.quantile(given, np.linspace(0.005, 0.995, KNOTS), method="nearest"))
    return np.r_[knots if len(knots) else 0, np.full(KNOTS, np.nan)][:KNOTS]


def _topics(text: sparse.csr_array) -> Floats:
    """Latent semantic analysis."""
    if text.count_nonzero() < _LONG_TEXT * text.shape[0] or min(text.shape) <= 2 * TOPICS:
        return np.zeros((text.shape[1], 0), np.float32)
    return np.ascontiguousarray(svds(text.astype(np.float32), TOPICS, tol=1e-2, rng=0)[2].T)
