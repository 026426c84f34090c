"""Scores new requests with a release."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import places, slices, times
from recsys.collaborative.vintages import Vintages, open_lexicon
from recsys.config import Config, RankConfig
from recsys.errors import InputError, count
from recsys.features.catalogue import Catalogue
from recsys.progress import log
from recsys.rank.matcher import Matcher
from recsys.rank.models import Models
from recsys.rank.scorer import Scorer
from recsys.schema import slugs
from recsys.store.loaded import Loaded
from recsys.store.lookup import code_of, lookup
from recsys.store.releases import Release, Workdir
from recsys.store.repository import stored_vectors
from recsys.tables.new import NewRequests, Supplied, TableLike, as_list, read_candidates, read_ids, read_requests

MAX_TOP = 10_000


class Recommender(Loaded[RankConfig]):
    """One release of a ranking task, ready to score."""

    def __init__(self, workdir: Workdir, release: Release, spelled_as: Config) -> None:
        super().__init__(workdir, release, spelled_as)
        self._models = Models.open(release.folder)
        vocabulary, catalogue = release.manifest.vocabulary, Catalogue.open(release.folder)
        vintages = None
        if self._models.ranker.method != "context only":
            users = stored_vectors(self._online.store, release, "user")
            vintages = Vintages(release.folder, open_lexicon(release), catalogue.ids, users)
        self._matcher = Matcher(self.config, vocabulary, release.measures, self._models.encodings, catalogue, vintages)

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
    ) -> pd.DataFrame:
        """The best `top` items for one request, which needs no id. A candidate is an id, or a mapping with `id`."""
        item = self.config.interactions.item
        frame = request if isinstance(request, pd.DataFrame) else pd.DataFrame([dict(request)])
        if len(frame) != 1:
            raise InputError(f"recommend takes one request, but got {len(frame):,}. Use score for a table of them.")
        new = self._read(frame, needs_id=False)
        supplied = None if candidates is None else self._read_candidates(_as_frame(candidates, item), None)
        return next(self._chunks(new, top, supplied, read_ids(exclude, "exclude"))).remove_column(0).to_pandas()

    def stream(
        self, requests: TableLike, top: int = 10, candidates: TableLike | None = None, encoding: str = "utf-8"
    ) -> Iterator[pa.Table]:
        """What `score` gives, as one Arrow table after another, in the order of the requests."""
        new = self._read(requests, encoding=encoding)
        supplied = None if candidates is None else self._read_candidates(candidates, new, encoding)
        return self._chunks(new, top, supplied, pa.array([], pa.string()))

    def lookup(self, item: Any, context: Mapping[str, Any] | None = None) -> dict[str, dict[str, Any]]:
        """An item's online features, overall and under each of the given context values."""
        code = code_of(self._release, "item", read_ids([item], "the item"), self._matcher.catalogue.ids)
        with self._still_stored():
            return lookup(self._release, self._online, code, context or {})

    def _read(self, requests: TableLike, needs_id: bool = True, encoding: str = "utf-8") -> NewRequests:
        return read_requests(requests, self.config, self._release.manifest.habits, self._present, encoding, needs_id)

    def _read_candidates(self, candidates: TableLike, new: NewRequests | None, encoding: str = "utf-8") -> Supplied:
        return read_candidates(candidates, self.config, self._release.manifest.habits, new, encoding)

    def _chunks(self, new: NewRequests, top: int, supplied: Supplied | None, exclude: pa.Array) -> Iterator[pa.Table]:
        if not isinstance(top, int | np.integer) or not 1 <= top <= MAX_TOP:
            raise InputError(f"top must be a whole number from 1 to {MAX_TOP:,}, not {top!r}.")
        manifest, config = self._release.manifest, self.config
        scorer = Scorer(self._matcher, self._models, top, exclude, supplied)
        as_of = np.minimum(times(new.table["time"]), manifest.cutoff)
        id_names, unserved = [config.request_id, config.interactions.item], 0
        for run in list(slices(len(as_of), scorer.requests_at_once(len(as_of)))) or [slice(0, 0)]:
            rows, is_current = np.arange(run.start, run.stop), as_of[run] == manifest.cutoff
            with self._still_stored():
                parts = [
                    scorer.best(new.table, rows[is_current], as_of, self._online),
                    scorer.best(new.table, rows[~is_current], as_of, self._offline),
                ]
            request, item, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
            ids = scorer.item_ids(item)
            ids = ids.cast(pa.int64()) if manifest.integer_ids and supplied is None else ids
            order = np.argsort(request, kind="stable")
            rank = places(request[order] - run.start) + 1
            columns = [new.given_ids.take(request[order]), ids.take(order), rank, scores[order]]
            unserved += len(rows) - len(np.unique(request))
            yield pa.table(columns, names=[*id_names, *slugs(["rank", "score"], id_names)])
        if unserved:
            log.warning("%s got no item, since none was on offer that met the criteria.", count(unserved, "request"))


def _as_frame(candidates: Any, item: str) -> pd.DataFrame:
    if not isinstance(candidates, pd.DataFrame):
        rows = [dict(each) if isinstance(each, Mapping) else {"id": each} for each in as_list(candidates)]
        candidates = pd.DataFrame(rows or {"id": []}, dtype=object)
    return candidates if item in candidates else candidates.rename(columns={"id": item})
