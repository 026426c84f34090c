"""XGBoost's LambdaMART."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xgboost as xgb

from recsys.arrays import Floats
from recsys.config import RankerSettings
from recsys.learning.linear import Linear, fit_linear
from recsys.learning.lists import GradedLists
from recsys.learning.trees import Part, grow

PATIENCE = 50
MIN_TREES = 50
_PARAMETERS: dict[str, Any] = {
    "objective": "rank:ndcg",
    "lambdarank_pair_method": "topk",
    "lambdarank_num_pair_per_sample": 10,
    "lambdarank_score_normalization": False,
    "eval_metric": "ndcg@20",
    "base_score": 0,
    "tree_method": "hist",
    "max_bin": 64,
    "colsample_bytree": 0.3,
    "subsample": 0.5,
    "min_child_weight": 5,
    "reg_lambda": 10,
}


@dataclass(frozen=True)
class BoostedRanker:
    """Trees that correct a log-linear start."""

    start: Linear
    booster: xgb.Booster

    @property
    def trees(self) -> int:
        return self.booster.num_boosted_rounds()

    def predict(self, values: Floats) -> Floats:
        return self.start.predict(values) + self.booster.inplace_predict(values, validate_features=False)

    def contributions(self, values: Floats, rivals: Floats) -> Floats:
        """What each column adds: the trees' SHAP values, and the start's terms less their mean among the rivals."""
        trees = self.booster.predict(xgb.DMatrix(values), pred_contribs=True)[:, :-1]
        return trees + self.start.terms(values) - self.start.terms(rivals).mean(axis=0)

    def save(self, path: Path) -> None:
        self.booster.set_attr(start=json.dumps([self.start.unit.tolist(), self.start.weight.tolist()]))
        self.booster.save_model(path)

    @classmethod
    def open(cls, path: Path) -> "BoostedRanker":
        booster = xgb.Booster(model_file=path)
        return cls(Linear(*np.array(json.loads(booster.attributes()["start"] or ""), np.float32)), booster)


def _parts(lists: Sequence[GradedLists], start: Linear) -> list[Part]:
    firsts = np.cumsum([0, *map(len, lists)])
    return [
        Part(each.values, each.grades, base_margin=start.predict(np.asarray(each.values)), qid=first + each.owners)
        for each, first in zip(lists, firsts, strict=False)
    ]


def fit_ranker(
    parts: Sequence[GradedLists],
    validation: Sequence[GradedLists],
    trees: int,
    settings: RankerSettings,
    device: str,
    seed: int,
) -> BoostedRanker:
    """Grows this many trees or, with `validation`, as many of them as help there. No part is empty."""
    parameters = _PARAMETERS | {
        "max_depth": settings.depth,
        "eta": settings.learning_rate,
        "device": device,
        "seed": seed,
    }
    start = fit_linear(parts)
    patience = PATIENCE if validation else None
    booster = grow(parameters, _parts(parts, start), trees, _parts(validation, start), early_stopping_rounds=patience)
    if validation:
        booster = booster[: min(max(booster.best_iteration + 1, MIN_TREES), booster.num_boosted_rounds())]
    return BoostedRanker(start, booster)
