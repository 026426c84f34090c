"""Runs in the peers' environment: `fit.py PEER FOLDER`. Reads what `benchmarks.contest` wrote, and adds top tens.

    events.parquet   user, row (what LightFM takes for a user), item, weight, time
    asked.parquet    query, user (-1 if new)
    tokens.parquet   for LightFM: kind (row, query or item), id, token
    settings.json    exclude_seen

Each setting of a peer writes `<peer>-<setting>.parquet`, with query, item and rank.
"""

import json
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

TOP = 10


def save(folder: Path, name: str, scores: np.ndarray, seen: sparse.csr_matrix | None) -> None:
    if seen is not None:
        scores[seen.nonzero()] = -np.inf
    best = np.argpartition(-scores, range(TOP), axis=1)[:, :TOP]
    query, place = np.indices(best.shape).reshape(2, -1)
    pd.DataFrame({"query": query, "item": best.ravel(), "rank": place + 1}).to_parquet(folder / f"{name}.parquet")


def matrix(rows: pd.Series, columns: pd.Series, values: pd.Series | float, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.broadcast_to(np.float32(values), len(rows)), (rows, columns)), shape)


@dataclass(frozen=True)
class Data:
    folder: Path
    events: pd.DataFrame
    asked: pd.DataFrame
    features: dict[str, sparse.csr_matrix]  # by kind
    counts: sparse.csr_matrix  # users by items; the last user stands for a new one
    positives: sparse.csr_matrix  # rows by items
    seen: sparse.csr_matrix | None

    @classmethod
    def read(cls, folder: Path) -> "Data":
        events, asked, tokens = (pd.read_parquet(folder / f"{name}.parquet") for name in ("events", "asked", "tokens"))
        sizes = {"row": events.row.max() + 1, "query": len(asked), "item": events.item.max() + 1}
        width = tokens.token.max() + 1
        features = {kind: matrix(each.id, each.token, 1, (sizes[kind], width)) for kind, each in tokens.groupby("kind")}
        counts = matrix(events.user, events.item, events.weight, (events.user.max() + 2, sizes["item"]))
        positives = matrix(events.row, events.item, events.weight, (sizes["row"], sizes["item"]))
        seen = counts[asked.user] if json.loads((folder / "settings.json").read_text())["exclude_seen"] else None
        return cls(folder, events, asked, features, counts, positives, seen)


def als(data: Data) -> None:
    """Once on users, and once on context tokens, whose factors a query sums. With neither, it gets popularity."""
    from implicit.cpu.als import AlternatingLeastSquares

    by_user = matrix(
        data.asked["query"], data.asked.user % data.counts.shape[0], 1, (len(data.asked), data.counts.shape[0])
    )
    views = {
        "users": (data.counts, by_user),
        "tokens": (data.features["row"].T @ data.positives, data.features["query"]),
    }
    for (view, (counts, queries)), factors, penalty in product(views.items(), (16, 128), (1, 30)):
        model = AlternatingLeastSquares(factors, regularization=penalty, alpha=4, iterations=8, random_state=0)
        model.fit(counts.tocsr().log1p(), show_progress=False)
        scores = queries @ model.user_factors @ model.item_factors.T
        scores[~scores.any(axis=1)] = data.counts.sum(axis=0)
        save(data.folder, f"als-{view}-{factors}-{penalty}", scores, data.seen)


def lightfm(data: Data) -> None:
    from lightfm import LightFM

    for power, tries in product((0.5, 1), (10, 100)):
        features = {
            kind: sparse.diags(1 / (each.sum(axis=1).A1 + 1e-9) ** power) @ each for kind, each in data.features.items()
        }
        model = LightFM(64, loss="warp", max_sampled=tries, random_state=0)
        for epochs in range(4, 25, 4):
            model.fit_partial(data.positives.sign(), features["row"], features["item"], epochs=4)
            bias, vectors = model.get_item_representations(features["item"])
            scores = model.get_user_representations(features["query"])[1] @ vectors.T + bias
            save(data.folder, f"lightfm-{power}-{tries}-{epochs}", scores, data.seen)


def sasrec(data: Data) -> None:
    """Three epochs of RecTools' SASRec at its default size, on windows of 200 as in the published MovieLens runs."""
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    folder, events, asked = data.folder, data.events, data.asked
    table = pd.DataFrame({"user_id": events.user, "item_id": events.item, "weight": 1.0})
    dataset = Dataset.construct(table.assign(datetime=pd.to_datetime(events.time, unit="s")))
    model = SASRecModel(session_max_len=200, n_factors=256, n_blocks=2, n_heads=4, loss="softmax", epochs=3, verbose=0)
    start = time.perf_counter()
    model.fit(dataset)
    (folder / "sasrec.json").write_text(json.dumps({"seconds": time.perf_counter() - start}))
    best = model.recommend(asked.user, dataset, TOP, filter_viewed=True).merge(
        asked, left_on="user_id", right_on="user"
    )
    best.rename(columns={"item_id": "item"})[["query", "item", "rank"]].to_parquet(folder / "sasrec-3.parquet")


if __name__ == "__main__":
    name, where = sys.argv[1], Path(sys.argv[2])
    {"als": als, "lightfm": lightfm, "sasrec": sasrec}[name](Data.read(where))
