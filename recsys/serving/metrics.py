"""Prometheus metrics. Counts are added up over the workers; the rest describe the worker that is asked."""

from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from recsys.serving.lineup import Follower
from recsys.tables.intake import now

_BUCKETS = (0.002, 0.004, 0.006, 0.008, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class Metrics:
    def __init__(self, follower: Follower, is_shared: bool) -> None:
        """`is_shared` where `launch` has made a folder for the workers' counts."""
        self._follower, self._registry = follower, CollectorRegistry()
        own = None if is_shared else self._registry
        self.seconds = Histogram(
            "recsys_request_seconds", "Time to answer", ["endpoint"], buckets=_BUCKETS, registry=own
        )
        self.requests = Counter("recsys_requests", "Answers, errors included", ["endpoint", "status"], registry=own)
        self.fallbacks = Counter("recsys_fallbacks", "Answers that did without something", ["kind"], registry=own)
        self.lost_exposures = Counter("recsys_lost_exposures", "Exposures that the log had no room for", registry=own)
        if is_shared:
            MultiProcessCollector(self._registry)
        self._registry.register(self)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        lineup = self._follower.lineup
        manifest, served = (
            lineup.live.manifest,
            GaugeMetricFamily("recsys_release", "What is being served", labels=["release", "role"]),
        )
        for role, model in (("live", lineup.live), ("treatment", lineup.treatment)):
            if model:
                served.add_metric([model.release, role], 1)
        yield served
        yield GaugeMetricFamily(
            "recsys_release_behind", "1 while a newer release cannot be loaded", self._follower.is_behind
        )
        age = (datetime.now(UTC) - manifest.created_at).total_seconds()
        yield GaugeMetricFamily("recsys_store_age_seconds", "Since the live release was built", age)
        if manifest.config.time_kind == "date" and manifest.config.asking.time:
            yield GaugeMetricFamily(
                "recsys_data_age_seconds", "Since the live release's cutoff", (now() - manifest.cutoff) / 1e6
            )
