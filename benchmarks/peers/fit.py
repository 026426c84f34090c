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
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

TOP = 10


def save(folder: Path, name: str, scores: np.ndarray, seen: sparse.csr_matrix | None) -> None:
    if seen is not None:
        scores[seen.nonzero()] = -np.inf
    best = np.argsort(-scores, axis=1)[:, :TOP]
    query, place = np.indices(best.shape).reshape(2, -1)
    pd.DataFrame({"query": query, "item": best.ravel(), "rank": place + 1}).to_parquet(folder / f"{name}.parquet")


def matrix(rows: pd.Series, columns: pd.Series, values: pd.Series | float, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.broadcast_to(np.float32(values), len(rows)), (rows, columns)), shape)


def factorise(peer: str, folder: Path) -> None:
    events, asked, tokens = (pd.read_parquet(folder / f"{name}.parquet") for name in ("events", "asked", "tokens"))
    users, items = events.user.max() + 2, events.item.max() + 1  # the last user stands for a new one
    counts = matrix(events.user, events.item, events.weight, (users, items))
    seen = counts[asked.user] if json.loads((folder / "settings.json").read_text())["exclude_seen"] else None
    if peer == "als":
        from implicit.cpu.als import AlternatingLeastSquares

        for factors, alpha in ((16, 3), (64, 3), (64, 15)):
            model = AlternatingLeastSquares(factors, regularization=10, alpha=alpha, random_state=0)
            model.fit(counts.log1p(), show_progress=False)
            scores = model.user_factors[asked.user] @ model.item_factors.T
            scores[asked.user < 0] = counts.sum(axis=0)  # it has nothing for a new user, who gets popularity
            save(folder, f"als-{factors}-{alpha}", scores, seen)
        return

    from lightfm import LightFM

    rows, width = events.row.max() + 1, tokens.token.max() + 1
    sizes = {"row": rows, "query": len(asked), "item": items}
    features = {kind: matrix(each.id, each.token, 1, (sizes[kind], width)) for kind, each in tokens.groupby("kind")}
    features = {
        kind: sparse.csr_matrix(each.multiply(1 / np.sqrt(each.sum(axis=1) + 1e-9))) for kind, each in features.items()
    }
    model, positives = (
        LightFM(64, loss="warp", random_state=0),
        matrix(events.row, events.item, 1, (rows, items)).sign(),
    )
    for epochs in (5, 10, 15, 20, 25, 30):
        model.fit_partial(positives, features["row"], features["item"], epochs=5)
        (bias, vectors), (_, queries) = (
            model.get_item_representations(features["item"]),
            model.get_user_representations(features["query"]),
        )
        save(folder, f"lightfm-{epochs}", queries @ vectors.T + bias, seen)


def sasrec(folder: Path) -> None:
    """Three epochs of RecTools' SASRec at its default size, on windows of 200 as in the published MovieLens runs."""
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    events, asked = (pd.read_parquet(folder / f"{name}.parquet") for name in ("events", "asked"))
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
    sasrec(where) if name == "sasrec" else factorise(name, where)
