"""Scores new requests with a release."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import NEVER, Floats, Ints, copied, places, slices, times
from recsys.collaborative.vintages import Vintages, open_lexicon
from recsys.config import Config, RankConfig
from recsys.errors import InputError, count
from recsys.evaluation.details import Exhibits
from recsys.features.catalogue import Catalogue
from recsys.progress import advance, log
from recsys.rank.exhibits import SHOWN, exhibits
from recsys.rank.matcher import Asked, Matcher
from recsys.rank.models import Models
from recsys.rank.scorer import Scored, Scorer, requests_at_once
from recsys.schema import slugs
from recsys.store.loaded import Loaded
from recsys.store.releases import Release
from recsys.store.repository import stored_vectors
from recsys.store.workdir import Workdir
from recsys.tables.columns import request_sources
from recsys.tables.new import TableLike, as_list, read_ids
from recsys.tables.raw import Rows
from recsys.tables.requests import RequestReader, Supplied

MAX_TOP = 10_000
_NO_IDS = pa.array([], pa.string())


@dataclass(frozen=True)
class Shortlist:
    """One request's best items, in order. `fallback` says what the answer had to do without."""

    ids: pa.Array
    scores: Floats
    reasons: list[list[str]] | None
    fallback: str | None


@dataclass(frozen=True)
class _Chunk:
    rows: pa.Table  # of the output
    requests: int
    unserved: int
    earliest: int  # of the times as of which they were scored


class Recommender(Loaded[RankConfig]):
    """One release of a ranking task, ready to score."""

    noun = "item"

    def __init__(self, workdir: Workdir, release: Release, spelled_as: Config) -> None:
        super().__init__(workdir, release, spelled_as)
        self._models = Models.open(release.folder)
        vocabulary, catalogue = release.manifest.vocabulary, Catalogue.open(release.folder)
        vintages = None
        if self._models.ranker.method != "context only":
            users = stored_vectors(self._online.store, release, "user")
            vintages = Vintages(release.folder, open_lexicon(release), catalogue.ids, users)
        self._matcher = Matcher(self.config, vocabulary, release.measures, self._models.encodings, catalogue, vintages)
        self._blocked_path = workdir.blocked_path
        self._blocks: tuple[object, Catalogue] = None, catalogue

    def score(self, requests: TableLike, top: int = 10, candidates: TableLike | None = None) -> pd.DataFrame:
        """The best `top` items for each request: its id, the item's id, `rank` from 1, and `score`.

        With `candidates`, a table of request ids, item ids and any interaction attributes, only those are ranked.
        """
        return pa.concat_tables(self.stream(requests, top, candidates)).to_pandas()

    def recommend(
        self,
        request: Mapping[str, Any] | pd.Series | pd.DataFrame,
        top: int = 10,
        candidates: Sequence[Any] | pd.DataFrame | None = None,
        exclude: Sequence[Any] = (),
        explain: bool = False,
    ) -> pd.DataFrame:
        """The best `top` items for one request, which needs no id. A candidate is an id, or a mapping with `id`."""
        if isinstance(request, pd.DataFrame) and len(request) != 1:
            raise InputError(f"recommend takes one request, but got {len(request):,}. Use score for a table of them.")
        found = self.shortlist(
            request if isinstance(request, pd.DataFrame) else dict(request), top, candidates, exclude, explain
        )
        columns = [found.ids.to_pandas(), np.arange(len(found.ids)) + 1, found.scores, found.reasons]
        item = self.config.interactions.item
        names = [item, *slugs(["rank", "score", *["reasons"] * explain], [self.config.request_id, item])]
        return pd.DataFrame(dict(zip(names, columns, strict=False)))

    def shortlist(
        self,
        request: Mapping[str, Any] | pd.DataFrame,
        top: int = 10,
        candidates: Sequence[Any] | pd.DataFrame | None = None,
        exclude: Sequence[Any] = (),
        explain: bool = False,
    ) -> Shortlist:
        """What `recommend` gives, without the cost of a DataFrame."""
        _check_top(top)
        new = self._reader.one(request if isinstance(request, pd.DataFrame) else Rows("request", request))
        supplied = None if candidates is None else self._reader.candidates_of_one(self._as_table(candidates))
        scorer, as_of = self._scorer(top, supplied, read_ids(exclude, "exclude")), self._as_of(new)
        with self._still_stored():
            reader = self._online if as_of[0] == self.manifest.cutoff else self._offline
            scored = scorer.score(new, np.zeros(1, int), as_of, reader)
            _, item, scores = scored.best(top)
            reasons = scorer.reasons(scored, item) if explain else None
            return Shortlist(
                self._ids(scorer, item), scores, reasons, _fallback(scored.asked) if len(item) else "no_items"
            )

    def stream(self, requests: TableLike, top: int = 10, candidates: TableLike | None = None) -> Iterator[pa.Table]:
        """What `score` gives, as one Arrow table after another, in the order of the requests."""
        _check_top(top)
        return self._chunks(*self._reader.table(requests, candidates), top)

    def warm_up(self) -> None:
        self.shortlist(dict.fromkeys(request_sources(self.config, "requests")))

    def exhibits(self, requests: pa.Table) -> Exhibits:
        """For the release's page, from typed requests."""
        scorer = self._scorer(SHOWN, None, _NO_IDS)

        def score(some: pa.Table) -> Scored:
            return scorer.score(some, np.arange(len(some)), np.full(len(some), self.manifest.cutoff), self._online)

        return exhibits(scorer, score, requests)

    def _codes(self, ids: pa.Array) -> Ints:
        return self._matcher.catalogue.codes(ids)

    @property
    def _reader(self) -> RequestReader:
        return RequestReader(self.config, self.manifest.habits, self.present)

    def _as_table(self, candidates: Any) -> TableLike:
        item = self.config.interactions.item
        if isinstance(candidates, pd.DataFrame):
            return candidates if item in candidates else candidates.rename(columns={"id": item})
        rows = [dict(each) if isinstance(each, Mapping) else {"id": each} for each in as_list(candidates)]
        return Rows("candidates", [{item: row.pop("id", None)} | row for row in rows], [item])

    def _as_of(self, requests: pa.Table) -> Ints:
        return np.minimum(times(requests["time"]), self.manifest.cutoff)

    def _scorer(self, top: int, supplied: Supplied | None, exclude: pa.Array) -> Scorer:
        return Scorer(self._matcher, self._models, top, exclude, supplied, self._offered())

    def _offered(self) -> Catalogue:
        """Every call looks at the file of blocks, which costs a few microseconds unless it has changed."""
        stat = self._blocked_path.stat() if self._blocked_path.exists() else None
        version, (known, catalogue) = stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size), self._blocks
        if version != known:
            self._blocks = version, (catalogue := self._matcher.catalogue.blocking(self._workdir.blocked))
        return catalogue

    def _ids(self, scorer: Scorer, item: Ints) -> pa.Array:
        ids = scorer.item_ids(item)
        return ids.cast(pa.int64()) if self.manifest.integer_ids and scorer.supplied is None else ids

    def _chunks(self, total: int, runs: Iterable[tuple[pa.Table, Supplied | None]], top: int) -> Iterator[pa.Table]:
        def tasks() -> Iterator[Callable[[], _Chunk]]:
            for requests, supplied in runs:
                at_once = requests_at_once(len(requests), supplied, max(self.config.ranker.candidates, top))
                for run in list(slices(len(requests), at_once)) or [slice(0, 0)]:
                    yield partial(self._chunk, copied(requests, run), supplied and supplied.within(run), top)

        done, unserved, earliest, vintages = 0, 0, NEVER, self._matcher.vintages
        for chunk in self._spread(tasks()):
            done, unserved, earliest = done + chunk.requests, unserved + chunk.unserved, min(earliest, chunk.earliest)
            advance(done / max(total, 1))
            yield chunk.rows
        if vintages and self._models.ranker.model is None and earliest < vintages.moments[0]:
            log.warning("Requests from before the first fit of the towers were ranked by recent activity.")
        if unserved:
            log.warning("%s got no item, since none was on offer that met the criteria.", count(unserved, "request"))

    def _chunk(self, requests: pa.Table, supplied: Supplied | None, top: int) -> _Chunk:
        scorer, as_of = self._scorer(top, supplied, _NO_IDS), self._as_of(requests)
        rows, is_current = np.arange(len(requests)), as_of == self.manifest.cutoff
        with self._still_stored():
            parts = [
                scorer.best(requests, rows[is_current], as_of, self._online),
                scorer.best(requests, rows[~is_current], as_of, self._offline),
            ]
        request, item, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(request, kind="stable")
        request, names = request[order], [self.config.request_id, self.config.interactions.item]
        columns = [
            requests["given_id"].take(request),
            self._ids(scorer, item[order]),
            places(request) + 1,
            scores[order],
        ]
        best = pa.table(columns, names=[*names, *slugs(["rank", "score"], names)])
        return _Chunk(best, len(rows), len(rows) - len(np.unique(request)), as_of.min(initial=NEVER))


def _check_top(top: int) -> None:
    if not isinstance(top, int | np.integer) or not 1 <= top <= MAX_TOP:
        raise InputError(f"top must be a whole number from 1 to {MAX_TOP:,}, not {top!r}.")


def _fallback(asked: Asked) -> str | None:
    """`no_history` where none of the request's contexts has any, so that it gets what is popular overall."""
    batch, user = asked.batch, asked.schema.user
    has_history = np.bincount(asked.reader.leaders(batch.keys, 0).key, minlength=len(batch.keys))[batch.slot_key] > 0
    known = set(batch.slot_context[has_history].tolist()) - {0}
    if len(asked.schema.contexts) > 1 and not known:
        return "no_history"
    return "new_user" if user and asked.schema.contexts.index(user) not in known else None
