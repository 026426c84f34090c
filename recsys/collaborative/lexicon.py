"""Which row of the towers' tables each user, item and token has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from propcache import cached_property

from recsys.arrays import Index, Ints, commonest
from recsys.config import Config, Features
from recsys.embeddings import sentences
from recsys.embeddings.data import Descriptions
from recsys.features.keys import Batch, Slots, Vocabulary
from recsys.schema import Attribute, Context, Schema
from recsys.shards import Shards

TOKENS_KEPT = (20_000, 200_000)
"""As many of the commonest as there are rows to learn them from, within these bounds."""

_ATTRIBUTE_DETAIL = Features(bins=16, terms=16)


@dataclass(frozen=True)
class Describer:
    """Turns requests or profiles into tokens: the same keys that the totals use, and the same for attributes."""

    columns: Sequence[Context | Attribute]
    vocabulary: Vocabulary
    tokens: pa.Array
    config: Config

    def fitted(self, table: pa.Table) -> "Describer":
        names = Slots.of(self.columns, self.vocabulary, table).names
        most = int(np.clip(len(table), *TOKENS_KEPT))
        return Describer(self.columns, self.vocabulary, commonest(names, most).sort(), self.config)

    def describe(self, table: pa.Table) -> Descriptions:
        slots = Slots.of(self.columns, self.vocabulary, table)
        return self._described(table, slots.row, slots.column, self._index.codes(slots.names))

    def stored(self, table: Shards) -> Shards:
        """Each `request` with its description, which `Descriptions.from_table` reads."""
        return table.mapped(self._as_table)

    def _as_table(self, table: pa.Table) -> pa.Table:
        return self.describe(table).as_table().append_column("request", table["request"])

    def describe_batch(self, batch: Batch) -> Descriptions:
        """The same, from keys that have been worked out already. Those of other contexts are no tokens."""
        token = self._index.codes(batch.keys.names)[batch.slot_key]
        return self._described(batch.requests, batch.slot_request, batch.slot_context, token)

    @cached_property
    def _index(self) -> Index:
        return Index(self.tokens)

    def _described(self, table: pa.Table, owner: Ints, column: Ints, token: Ints) -> Descriptions:
        """The members of a set share one token's worth of variance."""
        group = column * len(table) + owner
        weight, token, text = np.bincount(group)[group] ** -0.5, token + 1, None
        encoder = self.config.embeddings.text_encoder
        if encoder and (texts := [table[each.column] for each in self.columns if each.kind == "text"]):
            text = np.hstack([sentences.encode(encoder, self.config.device, each) for each in texts])
        return Descriptions.of(len(table), owner[token > 0], token[token > 0], weight[token > 0], text)


@dataclass(frozen=True)
class Lexicon:
    """It holds names rather than codes, since the towers outlive the release whose codes they were trained on."""

    users: pa.Array
    items: pa.Array
    requests: Describer
    profiles: Describer

    @classmethod
    def fit(
        cls,
        config: Config,
        vocabulary: Vocabulary,
        requests: Shards,
        items: pa.Array,
        profiles: pa.Table,
        earlier_profiles: pa.Table,
    ) -> "Lexicon":
        schema, nothing = Schema.of(config), pa.array([], pa.string())
        attributes = Vocabulary.fit(schema.item_attributes, earlier_profiles, _ATTRIBUTE_DETAIL)
        asking, offering = _describers(config, vocabulary, attributes, nothing, nothing)
        users = requests.distinct(schema.user.column) if schema.user else nothing
        return cls(users, items, asking.fitted(requests.sample()), offering.fitted(profiles))

    def save(self, path: Path) -> None:
        names = {
            "users": self.users,
            "items": self.items,
            "requests": self.requests.tokens,
            "profiles": self.profiles.tokens,
        }
        row = {name: pa.LargeListArray.from_arrays([0, len(values)], values) for name, values in names.items()}
        pq.write_table(pa.table(row | {"attributes": [self.profiles.vocabulary.model_dump_json()]}), path)

    @classmethod
    def open(cls, path: Path, config: Config, vocabulary: Vocabulary) -> "Lexicon":
        row = pq.read_table(path)
        users, items, requests, profiles = (row[name][0].values for name in ("users", "items", "requests", "profiles"))
        attributes = Vocabulary.model_validate_json(row["attributes"][0].as_py())
        return cls(users, items, *_describers(config, vocabulary, attributes, requests, profiles))


def _describers(
    config: Config, contexts: Vocabulary, attributes: Vocabulary, context_tokens: pa.Array, attribute_tokens: pa.Array
) -> tuple[Describer, Describer]:
    schema = Schema.of(config)
    return (
        Describer(schema.descriptive, contexts, context_tokens, config),
        Describer(schema.item_attributes, attributes, attribute_tokens, config),
    )
