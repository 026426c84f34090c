"""Why an item is high in its list, in the user's own terms."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints
from recsys.config import RankConfig
from recsys.errors import count
from recsys.features.keys import CROSS_SEPARATOR, Pairs
from recsys.features.measures import AGE, Measures
from recsys.rank.matcher import Asked, Scores
from recsys.schema import OVERALL, Attribute, Context
from recsys.tables.raw import fold

MOST = 3


@dataclass(frozen=True)
class _Facts:
    """What is true of one item for one request. Each method gives a reason, or None where there is nothing to say."""

    config: RankConfig
    measures: Measures
    asked: Asked
    keys: dict[Context, list[tuple[str, Floats]]]  # each key's value, and the item's totals under it
    profile: dict[str, object]
    application: dict[str, object]

    def about(self, topic: tuple[str, str]) -> str | None:
        subject, detail = topic
        schema = self.asked.schema
        if subject == "_towers":
            return "often chosen for requests like this" if self.config.requests else "goes with what the user has had"
        if subject == "_item":
            return _stated(schema.item_attributes, detail, self.profile)
        if subject == "_application":
            return _stated(schema.applicant_attributes, detail, self.application)
        context = next(each for each in schema.contexts if each.slug == subject)
        if not self.keys.get(context):
            return None
        value, totals = max(self.keys[context], key=lambda key: key[1][0])  # of a set, the member that it knows best
        return self._history(context, value, totals, detail) if totals[0] else None

    def _history(self, context: Context, value: str, totals: Floats, detail: str) -> str | None:
        noun, where = _noun(self.config), self._where(context, value)
        if detail == AGE:
            days = int(totals[-1])
            return (
                f"active {count(days, 'day')} before the last update"
                if self.config.time_kind == "date"
                else "recently active"
            )
        if detail not in self.measures.means:
            return f"{count(int(totals[0]), noun)}{where}"
        name, feedback = list(self.config.interactions.feedback.items())[list(self.measures.means).index(detail)]
        total, number = (totals[self.measures[each]] for each in self.measures.means[detail])
        if not total or not number:
            return None
        if (
            (name in self.config.target or feedback.settles_after or feedback.sql)
            and total <= number
            and total % 1 == 0
        ):
            return f"{name} in {int(total):,} of {count(int(number), noun)}{where}"
        return f"{name} {float(f'{total / number:.3g}'):,.10g} over {count(int(number), noun)}{where}"

    def _where(self, context: Context, value: str) -> str:
        def one(part: Context, key: str) -> str:
            phrases = {
                "id": f"from this {part.name}",
                "number": f"with a similar {part.name}",
                "text": f'with "{key}" in the {part.name}',
            }
            return phrases.get(part.kind, f"with {part.name} {key}")

        if context == OVERALL:
            return " in all"
        return " " + " and ".join(map(one, context.parts or [context], value.split(CROSS_SEPARATOR)))


def _noun(config: RankConfig) -> str:
    """`job_id` names jobs."""
    words = fold(config.request_id).split()
    return " ".join(words[:-1]) if config.requests and words[1:] and words[-1] == "id" else "interaction"


def _stated(attributes: tuple[Attribute, ...], slug: str, row: dict[str, object]) -> str | None:
    attribute = next(each for each in attributes if each.slug == slug)
    return f"{attribute.name}: {shown}" if (shown := in_brief(row.get(attribute.column))) else None


def in_brief(value: object) -> str:
    shown = ", ".join(value) if isinstance(value, list) else f"{value:,.10g}" if isinstance(value, float) else value
    return "" if shown is None else str(shown) if len(str(shown)) <= 80 else f"{str(shown)[:77]}..."


def topic_of(column: str, measures: Measures) -> tuple[str, str] | None:
    """Columns that would be worded alike share a topic. The request's own say nothing of the item."""
    subject, detail, *_ = column.split(".")
    subject = subject.removeprefix("_")
    if column.startswith("_") and subject != "all":
        return None if subject == "request" else (f"_{subject}", detail * (subject != "towers"))
    subject = OVERALL.slug if column.startswith("_") else subject
    if subject == OVERALL.slug and detail in ("days_since", "trend", "interactions_short_share"):
        return subject, AGE
    return subject, detail * (detail in measures.means)


def contributions_of(scores: Scores, rows: Ints) -> tuple[list[str], Floats]:
    """Shape (rows, columns). With no model, the columns that the score is made of."""
    if scores.matrix is None:
        return ["_towers.similarity"], np.ones((len(rows), 1))
    names, values = scores.matrix.names, scores.matrix.values
    if scores.model:
        return names, scores.model.contributions(values[rows], values)
    shares = [name for name in names if name.endswith("_long_share") and not name.startswith("_")]
    return shares, np.array([scores.matrix[name][rows] for name in shares]).T


def explain(
    asked: Asked, measures: Measures, pairs: Pairs, scores: Scores, rows: Ints, applications: pa.Table | None
) -> list[list[str]]:
    """For these rows of one request's pairs, the facts that add most to the score."""
    names, contributions = contributions_of(scores, rows)
    weights: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(len(rows)))
    for name, column in zip(names, contributions.T, strict=True):
        if topic := topic_of(name, measures):
            weights[topic] += column

    batch, shown = asked.batch, pairs[rows]
    slots, values = len(batch.slot_key), [name.partition("=")[2] for name in batch.keys.names.to_pylist()]
    totals = asked.reader.read(batch.keys, np.tile(batch.slot_key, len(rows)), np.repeat(shown.item, slots))
    profile = asked.profile_rows(shown)
    profiles = asked.catalogue.profiles.take(pa.array(profile, mask=profile < 0)).to_pylist()
    applied = applications.take(rows).to_pylist() if applications else [{}] * len(rows)

    def reasons(row: int) -> list[str]:
        keys = defaultdict(list)
        for context, key, own in zip(batch.slot_context, batch.slot_key, totals[row * slots :], strict=False):
            keys[asked.schema.contexts[context]].append((values[key], own))
        facts = _Facts(asked.config, measures, asked, keys, profiles[row], applied[row])
        topics = sorted((topic for topic in weights if weights[topic][row] > 0), key=lambda topic: -weights[topic][row])
        return list(filter(None, map(facts.about, topics)))[:MOST]

    return [reasons(row) for row in range(len(rows))]
