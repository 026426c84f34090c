"""The names that a config's columns go by in SQL and in Feast."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from recsys.config import Column, Config, Kind, PriceConfig, RankConfig
from recsys.config.common import TableWithContext, per_config

ContextKind = Kind | Literal["id", "cross", "exact", "overall"]
"""An `exact` context matches where all of its parts are the same, to the digit or to the letter."""

# Join keys share a namespace with the columns of the totals and with the keys of our own Feast views.
_RESERVED = (
    "event_timestamp superseded_at interactions successes last_interaction overall item_id_text context_value "
    "id_text embedding user_key key_code item_code context_key "
    "interactions_short interactions_long successes_short successes_long "
    "records records_long value_sum value_mean level_sum residual_sum residual_mean residual_squares residual_long "
    "last_value last_level last_residual peer_residual peer_similarity"
)


@dataclass(frozen=True)
class Context:
    name: str
    slug: str
    kind: ContextKind
    parts: tuple["Context", ...] = ()  # of a cross, or of an exact context

    @property
    def column(self) -> str:
        return f"context_{self.slug}"

    @property
    def has_members(self) -> bool:
        """Whether one request can have several values."""
        return self.kind in ("set", "text") or (self.kind == "cross" and any(part.has_members for part in self.parts))

    @property
    def is_named(self) -> bool:
        """Whether its values are the user's own, so that a Feast client can ask for them."""
        return self.kind in ("category", "set", "id", "overall")


@dataclass(frozen=True)
class Attribute:
    name: str
    slug: str
    kind: Kind

    @property
    def column(self) -> str:
        return f"attribute_{self.slug}"


OVERALL = Context("overall", "overall", "overall")
"""The context that every request matches. Its totals are an item's whole history."""


@dataclass(frozen=True)
class Schema:
    item_key: str  # for prices, the owner's
    contexts: tuple[Context, ...]  # OVERALL comes first
    feedback: tuple[str, ...] = ()  # slugs, in the config's order
    targets: tuple[str, ...] = ()  # slugs, best first
    item_attributes: tuple[Attribute, ...] = ()
    applicant_attributes: tuple[Attribute, ...] = ()

    @staticmethod
    @per_config
    def of(config: Config) -> "Schema":
        return Schema._for_prices(config) if isinstance(config, PriceConfig) else Schema._for_ranking(config)

    @classmethod
    def _for_ranking(cls, config: RankConfig) -> "Schema":
        acted = config.interactions
        feedback = dict(zip(acted.feedback, slugs(acted.feedback), strict=True))
        reserved = [f"{slug}_{end}" for slug in feedback.values() for end in ("sum", "count", "mean")]
        return cls(
            *_contexts(acted.item, config.asking, reserved),
            feedback=tuple(feedback.values()),
            targets=tuple(feedback[name] for name in config.target),
            item_attributes=_attributes(config.items.attributes if config.items else {}),
            applicant_attributes=_attributes(acted.attributes),
        )

    @classmethod
    def _for_prices(cls, config: PriceConfig) -> "Schema":
        """What an owner paid for the very same title, or asked at the very same address, says the most."""
        declared = config.records.context
        exact = [[name] for name, column in declared.items() if column.kind != "category"]
        exact += [list(declared)] if len(declared) > 1 else []
        return cls(*_contexts(config.records.owner or "owner", config.records, [], exact))

    @cached_property
    def given(self) -> list[Context]:
        """The contexts that come straight from a request's columns."""
        return [context for context in self.contexts if context.kind not in ("overall", "cross", "exact")]

    @property
    def descriptive(self) -> list[Context]:
        """The contexts that say what is asked for, and not who asks."""
        return [context for context in self.contexts if context.kind not in ("overall", "id", "exact")]

    @cached_property
    def user(self) -> Context | None:
        """The context whose values are ids: who made a request or, for prices, the thing that is priced."""
        return next((context for context in self.contexts if context.kind == "id"), None)


def _contexts(
    key: str, table: TableWithContext, reserved: list[str], exact: Iterable[list[str]] = ()
) -> tuple[str, tuple[Context, ...]]:
    """The slug of the key that totals are kept by, and the contexts."""
    derived: list[tuple[str, ContextKind, list[str]]] = [(" x ".join(parts), "cross", parts) for parts in table.crosses]
    derived += [(f"same {parts[0] if len(parts) == 1 else 'everything'}", "exact", parts) for parts in exact]
    key, *rest = slugs([key, *table.kinds, *(name for name, _, _ in derived)], [*_RESERVED.split(), *reserved])
    given = {name: Context(name, slug, kind) for (name, kind), slug in zip(table.kinds.items(), rest, strict=False)}
    combined = [
        Context(name, slug, kind, tuple(given[part] for part in parts))
        for (name, kind, parts), slug in zip(derived, rest[len(given) :], strict=True)
    ]
    return key, (OVERALL, *given.values(), *combined)


def _attributes(columns: Mapping[str, Column]) -> tuple[Attribute, ...]:
    return tuple(Attribute(name, slug, columns[name].kind) for name, slug in zip(columns, slugs(columns), strict=True))


def slugs(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Distinct lower-case ASCII identifiers: `Prix (€)` gives `prix`, and a second `Size` gives `size_2`."""
    taken, result = set(reserved), []
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = "_".join(re.findall(r"[a-z0-9]+", plain))[:60].rstrip("_") or "column"
        stem = f"n{stem}" if stem[0].isdigit() else stem
        slug, copies = stem, 1
        while slug in taken:
            copies += 1
            slug = f"{stem}_{copies}"
        taken.add(slug)
        result.append(slug)
    return result
