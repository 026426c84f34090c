"""The names that a config's columns go by in SQL and in Feast."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from recsys.config import Column, Config, Kind

ContextKind = Kind | Literal["user", "cross", "overall"]

# Join keys share a namespace with the columns of the totals and with the keys of our own Feast views.
_RESERVED = (
    "event_timestamp superseded_at interactions successes last_interaction overall item_id_text context_value "
    "id_text embedding user_key key_code item_code context_key "
    "interactions_short interactions_long successes_short successes_long"
)


@dataclass(frozen=True)
class Context:
    name: str
    slug: str
    kind: ContextKind
    parts: tuple["Context", ...] = ()  # of a cross

    @property
    def column(self) -> str:
        return f"context_{self.slug}"

    @property
    def has_members(self) -> bool:
        """Whether one request can have several values."""
        return self.kind in ("set", "text") or any(part.has_members for part in self.parts)

    @property
    def is_named(self) -> bool:
        """Whether its values are the user's own, so that a Feast client can ask for them."""
        return self.kind in ("category", "set", "user", "overall")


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
    item_key: str
    contexts: tuple[Context, ...]  # OVERALL comes first
    feedback: tuple[str, ...]  # slugs, in the config's order
    targets: tuple[str, ...]  # slugs, best first
    item_attributes: tuple[Attribute, ...]
    applicant_attributes: tuple[Attribute, ...]

    @classmethod
    def of(cls, config: Config) -> "Schema":
        asking, acted = config.asking, config.interactions
        feedback = dict(zip(acted.feedback, slugs(acted.feedback), strict=True))
        kinds: dict[str, ContextKind] = {name: column.kind for name, column in asking.context.items()}
        if asking.user:
            kinds[asking.user] = "user"
        reserved = _RESERVED.split() + [
            f"{slug}_{end}" for slug in feedback.values() for end in ("sum", "count", "mean")
        ]
        cross_names = [" x ".join(cross) for cross in asking.crosses]
        item_key, *rest = slugs([acted.item, *kinds, *cross_names], reserved)
        plain = {name: Context(name, slug, kind) for (name, kind), slug in zip(kinds.items(), rest, strict=False)}
        crosses = [
            Context(name, slug, "cross", tuple(plain[part] for part in parts))
            for name, slug, parts in zip(cross_names, rest[len(plain) :], asking.crosses, strict=True)
        ]
        return cls(
            item_key=item_key,
            contexts=(OVERALL, *plain.values(), *crosses),
            feedback=tuple(feedback.values()),
            targets=tuple(feedback[name] for name in config.target),
            item_attributes=_attributes(config.items.attributes if config.items else {}),
            applicant_attributes=_attributes(acted.attributes),
        )

    @property
    def given(self) -> list[Context]:
        """The contexts that come straight from a request's columns."""
        return [context for context in self.contexts if context.kind not in ("overall", "cross")]

    @property
    def user(self) -> Context | None:
        return next((context for context in self.contexts if context.kind == "user"), None)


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
