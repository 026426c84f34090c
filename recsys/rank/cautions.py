"""What a user should know about a run, beyond its figures."""

from collections.abc import Mapping

import numpy as np

from recsys.collaborative.fitting import MIN_EVENTS
from recsys.errors import count
from recsys.evaluation.report import MODEL, Split
from recsys.rank.lists import MIN_LISTS, ListMaker
from recsys.rank.matcher import Ranker
from recsys.rank.timeline import Window

LEAK_MRR = 0.9
BARRED_SHARE = 0.2


def cautions(maker: ListMaker, ranker: Ranker, splits: Mapping[str, Split]) -> list[str]:
    timeline, config, notes = maker.timeline, maker.timeline.config, []
    if (barred := _share_barred(maker)) > BARRED_SHARE:
        notes.append(
            f"{barred:.0%} of recent winners could not have been recommended. Check eligible, and the ids in items."
        )
    if config.requests and config.ranker.enabled and (unlabelled := int((~timeline.has_success).sum())):
        notes.append(f"{count(unlabelled, 'request')} with no known success gave no training list.")
    if config.embeddings.enabled and maker.matcher.vintages is None:
        notes.append("There are too few interactions to learn embeddings from.")
    elif not config.ranker.enabled and len(timeline.history.interactions) < MIN_EVENTS:
        notes.append(f"With fewer than {MIN_EVENTS} interactions, the embeddings are mostly noise.")
    if ranker.method != "collaborative only" and ranker.model is None:
        notes.append(
            f"There are fewer than {MIN_LISTS} lists to learn from, so no ranker was trained. "
            "Items are ranked by their recent activity in the request's contexts."
        )
    elif "new_users" not in splits and config.evaluation.user_share and config.ranker.enabled:
        reason = "there are too few of them" if timeline.schema.user else "the config names no user column"
        notes.append(f"No users were held out, since {reason}.")
    if later := splits.get("later"):
        mrr = {name: figures.mrr.value for name, figures in later.methods.items()}
        if later.lists >= MIN_LISTS and mrr[MODEL] > LEAK_MRR and mrr["popularity"] < mrr[MODEL] / 2:
            notes.append(
                "Likely leak: the winner comes first almost every time. Check that each context and attribute "
                "was known when the request was made."
            )
    return notes


def _share_barred(maker: ListMaker) -> float:
    """Of the later winners, those that `eligible` bars or that `items` lacks."""
    timeline = maker.timeline
    if not (timeline.config.eligible or timeline.config.items):
        return 0
    outcomes = timeline.outcomes(Window(timeline.test_start, timeline.history.cutoff), 1_000)
    asked, winners = maker.ask(timeline.windows[-1], outcomes.request), outcomes.winners(timeline.history.cutoff)
    return float(np.mean(~np.isin(winners.item, asked.catalogue.listed) | ~asked.meet_rule(winners)))
