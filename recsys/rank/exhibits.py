"""What a release makes of the latest requests, were they made again: what it goes by, and whom it picks."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, lottery, places
from recsys.evaluation.details import Exhibits, Sample
from recsys.rank.reasons import contributions_of, in_brief, topic_of
from recsys.rank.scorer import Scored, Scorer

ACTIVITY = "(activity)"
SHOWN = 5
_SAMPLES, _WEIGHED_REQUESTS, _WEIGHED_ROWS = 3, 30, 300
_OTHERS = {"_towers": "(embeddings)", "_all": "(all contexts together)"}


def exhibits(scorer: Scorer, score: Callable[[pa.Table], Scored], requests: pa.Table) -> Exhibits:
    def spread(number: int) -> pa.Table:
        return requests.take(np.unique(np.linspace(0, len(requests) - 1, number).astype(int)))

    shown = spread(_SAMPLES)
    samples = [_sample(scorer, score(shown[row : row + 1])) for row in range(len(shown))]
    return Exhibits(samples=samples, **_weights(scorer, score(spread(_WEIGHED_REQUESTS))))


def _sample(scorer: Scorer, scored: Scored) -> Sample:
    (row,), item = scored.asked.batch.requests.to_pylist(), scored.best(SHOWN)[1]
    return Sample(
        request={each.name: text for each in scored.asked.schema.given if (text := in_brief(row[each.column]))},
        items=dict(zip(scorer.item_ids(item).to_pylist(), scorer.reasons(scored, item), strict=True)),
    )


def _weights(scorer: Scorer, scored: Scored) -> dict:
    """Each group of columns' share of how far scores differ within a list."""
    if scored.scores.model is None:
        return {}
    drawn = np.flatnonzero(lottery(places(scored.pairs.request), 0) * len(scored.pairs) < _WEIGHED_ROWS)
    request, (names, contributions) = scored.pairs.request[drawn], contributions_of(scored.scores, drawn)
    groups: dict[tuple[str, str | None], Floats] = defaultdict(lambda: np.zeros(len(drawn)))
    for name, column in zip(names, contributions.T, strict=True):
        if cell := _cell(scorer, name):
            groups[cell] += column - np.bincount(request, column)[request] / np.bincount(request)[request]
    total = sum(np.abs(each).sum() for each in groups.values()) or 1
    weights: dict[str, dict[str, float]] = defaultdict(dict)
    others: dict[str, float] = {}
    for (row, feedback), each in groups.items():
        (weights[row] if feedback else others)[feedback or row] = np.abs(each).sum() / total
    return {"weights": weights, "other_weights": others}


def _cell(scorer: Scorer, column: str) -> tuple[str, str | None] | None:
    """A context and a feedback, or else the name of something that is neither."""
    schema, config, measures = scorer.matcher.schema, scorer.matcher.config, scorer.matcher.measures
    if (topic := topic_of(column, measures)) is None:
        return None
    if (subject := column.partition(".")[0]) == "_item":
        return next(each.name for each in schema.item_attributes if each.slug == topic[1]), None
    if subject in _OTHERS:
        return _OTHERS[subject], None
    feedback = dict(zip(measures.means, config.interactions.feedback, strict=True))
    is_success = config.target and column.partition(".")[2].startswith(("success", "expected"))
    context = next(each.name for each in schema.contexts if each.slug == subject)
    return context, feedback.get(topic[1], config.target[0] if is_success else ACTIVITY)
