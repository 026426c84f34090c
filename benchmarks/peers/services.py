"""The two services that `benchmarks/serving.py` sets beside ours. Both score with the live release's own trees."""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import uvicorn
import xgboost as xgb
from fastapi import FastAPI, Response
from feast import FeatureStore
from pydantic import BaseModel

import recsys
from recsys.project import Project
from recsys.store.workdir import Workdir

CANDIDATES = 100


class Body(BaseModel):
    request: dict


def trees_of(config: Path, threads: int = 1) -> xgb.Booster:
    models = Workdir.of(Project.open(config)).live().folder / "models"
    return xgb.Booster({"nthread": threads}, model_file=models / "ranker.ubj")


def peer(config: Path) -> FastAPI:
    """Its retrieval is a table of each type of work's busiest freelancers, which costs it nothing a request."""
    app, store, trees = FastAPI(), FeatureStore(repo_path=str(config.parent / ".recsys/feature_repo")), trees_of(config)
    history = pd.read_parquet(config.parent / "applications.parquet").merge(
        pd.read_parquet(config.parent / "jobs.parquet")
    )
    busiest = {
        work: each.value_counts().index[:CANDIDATES].astype(str)
        for work, each in history.groupby("type_of_work").freelancer_id
    }
    services = {
        name: store.get_feature_service(f"by_{name}") for name in ("type_of_work", "region", "client_id", "skills")
    }
    overall = store.get_feature_service("overall")

    @app.post("/recommend")
    def recommend(body: Body) -> dict:
        ids, parts = busiest[body.request["type_of_work"]], []
        for name, service in services.items():
            values = body.request[name] if name == "skills" else [str(body.request[name])]
            rows = [{"freelancer_id": each, name: value} for each in ids for value in values]
            found = (
                store.get_online_features(service, rows)
                .to_df()
                .drop(columns=name)
                .set_index("freelancer_id")
                .astype(float)
            )
            parts.append(found.groupby(level=0, sort=False).mean() if len(values) > 1 else found)
        parts.append(
            store.get_online_features(overall, [{"freelancer_id": each} for each in ids])
            .to_df()
            .set_index("freelancer_id")
        )
        values = pd.concat(parts, axis=1).to_numpy(np.float32)
        scores = trees.predict(
            xgb.DMatrix(np.pad(values, [(0, 0), (0, trees.num_features() - values.shape[1])]), nthread=1)
        )
        best = parts[0].assign(score=scores, id=ids).nlargest(10, "score")
        return {"items": best[["id", "score", "interactions"]].to_dict("records")}

    return app


def floor(config: Path) -> FastAPI:
    """It predicts on the rows of one real request."""
    app, trees, job = FastAPI(), trees_of(config), pd.read_parquet(config.parent / "new_jobs.parquet")[:1]
    (rows,) = matrices(config, job)

    @app.post("/recommend")
    async def recommend() -> Response:
        trees.inplace_predict(rows)
        return Response("{}")

    return app


def matrices(config: Path, requests: pd.DataFrame) -> list[np.ndarray]:
    """What scoring these requests hands to XGBoost."""
    handed, predict = [], xgb.Booster.inplace_predict
    with patch.object(
        xgb.Booster,
        "inplace_predict",
        lambda trees, rows, **rest: (handed.append(rows), predict(trees, rows, **rest))[1],
    ):
        recsys.load(config).score(requests)
    return handed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("service", choices=["peer", "floor"])
    parser.add_argument("config", type=Path)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    uvicorn.run(
        {"peer": peer, "floor": floor}[arguments.service](arguments.config), port=arguments.port, access_log=False
    )


if __name__ == "__main__":
    main()
