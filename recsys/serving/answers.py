"""From a body to its answer: picks the release, asks it, and logs the exposure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recsys.errors import InputError
from recsys.experiments.exposures import Exposure, ExposureLog, is_treated, unit_of
from recsys.price.pricer import Pricer
from recsys.rank.recommender import Recommender
from recsys.serving import bodies
from recsys.serving.lineup import Follower, Lineup, Model
from recsys.serving.metrics import Metrics


@dataclass(frozen=True)
class _Choice:
    lineup: Lineup
    user: str | None = None
    request: str | None = None
    is_treated: bool = False

    @classmethod
    def of(cls, lineup: Lineup, fields: Mapping[str, Any], is_trial: bool) -> "_Choice":
        """A trial, as from the page, gets the live release and is not logged."""
        user, request = lineup.live.identify(fields) if lineup.experiment and not is_trial else (None, None)
        unit = unit_of(user, request)
        return cls(lineup, user, request, bool(unit and lineup.experiment and is_treated(lineup.experiment, unit)))

    @property
    def model(self) -> Model:
        return self.lineup.treatment if self.is_treated and self.lineup.treatment else self.lineup.live


@dataclass(frozen=True)
class Answers:
    follower: Follower
    exposures: ExposureLog
    metrics: Metrics

    def recommend(self, body: bodies.RecommendBody, is_trial: bool) -> bodies.Recommendation:
        choice = _Choice.of(self.follower.lineup, body.request, is_trial)
        if not isinstance(model := choice.model, Recommender):
            raise InputError("This service prices records. Call /price.")
        if body.explain and body.top > bodies.MAX_EXPLAINED:
            raise InputError(f"top: with explain, it can be at most {bodies.MAX_EXPLAINED}.")
        found = model.shortlist(body.request, body.top, body.candidates, body.exclude, body.explain)
        ids = found.ids.to_pylist()
        self._record(choice, ids, found.fallback)
        rows = zip(ids, found.scores.tolist(), found.reasons or [[]] * len(ids), strict=True)
        items = [bodies.Item(id=each, score=score, reasons=reasons) for each, score, reasons in rows]
        return bodies.Recommendation(release=model.release, items=items)

    def price(self, body: bodies.PriceBody, is_trial: bool) -> bodies.Price:
        choice = _Choice.of(self.follower.lineup, body.record, is_trial)
        if not isinstance(model := choice.model, Pricer):
            raise InputError("This service ranks items. Call /recommend.")
        quote = model.quote_one(body.record, body.offers)
        self._record(choice, [quote.values["tailored"]], None if quote.values["delta"] else "new_owner")
        tenure = [bodies.TenureAt(offer=offer, years=years) for offer, years in quote.tenure[2 if body.offers else 0 :]]
        return bodies.Price(release=model.release, tenure=tenure, **quote.values)

    def features(self, body: bodies.FeaturesBody, is_trial: bool) -> bodies.FeatureValues:
        model = self.follower.lineup.live
        return bodies.FeatureValues(release=model.release, features=model.lookups(body.ids, body.context))

    def health(self) -> bodies.Health:
        model = self.follower.lineup.live
        model.check()
        return bodies.Health(release=model.release, is_current=not self.follower.is_behind)

    def _record(self, choice: _Choice, shown: list[Any], fallback: str | None) -> None:
        for kind in filter(None, [fallback, self.follower.is_behind and "last_good_release"]):
            self.metrics.fallbacks.labels(kind).inc()
        if (experiment := choice.lineup.experiment) and (unit := unit_of(choice.user, choice.request)):
            model = choice.model
            exposure = Exposure(
                unit, choice.user, choice.request, choice.is_treated, model.release, model.present, shown
            )
            if not self.exposures.add(experiment, exposure):
                self.metrics.lost_exposures.inc()
