"""XGBoost's LambdaMART."""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xgboost as xgb

from recsys.arrays import Floats
from recsys.config import RankerSettings
from recsys.errors import InputError
from recsys.learning.linear import Linear, fit_linear
from recsys.learning.lists import GradedLists

PATIENCE = 50
MIN_TREES = 50
_ROWS_TO_BIN_BY = 100_000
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


@cache
def choose_device(setting: str) -> str:
    if setting == "cpu":
        return "cpu"
    with warnings.catch_warnings(action="ignore"):  # XGBoost warns, and moves to the CPU, where it finds no GPU
        probe = xgb.train({"device": "cuda"}, xgb.DMatrix(np.zeros((2, 1)), label=np.zeros(2)), 1)
    if json.loads(probe.save_config())["learner"]["generic_param"]["device"].startswith("cuda"):
        return "cuda"
    if setting == "cuda":
        raise InputError("device is cuda, but XGBoost finds no CUDA GPU here. Set device: auto to use the CPU.")
    return "cpu"


class _Parts(xgb.DataIter):
    """Hands XGBoost one part after another, so that they are never joined into one array."""

    def __init__(self, parts: Sequence[GradedLists]) -> None:
        super().__init__()
        self._parts, self._next = parts, 0

    def next(self, input_data: Callable[..., None]) -> bool:
        if self._next == len(self._parts):
            return False
        input_data(data=self._parts[self._next].values, label=self._parts[self._next].grades)
        self._next += 1
        return True

    def reset(self) -> None:
        self._next = 0


def _quantised(parts: Sequence[GradedLists], start: Linear, like: xgb.DMatrix | None = None) -> xgb.DMatrix:
    if like is None and (step := sum(len(part.grades) for part in parts) // _ROWS_TO_BIN_BY) > 1:
        sample = np.concatenate([part.values[::step] for part in parts])
        like = xgb.QuantileDMatrix(sample, max_bin=_PARAMETERS["max_bin"])
    matrix = xgb.QuantileDMatrix(_Parts(parts), max_bin=_PARAMETERS["max_bin"], ref=like)
    matrix.set_group(np.concatenate([part.sizes for part in parts]))
    matrix.set_base_margin(np.concatenate([start.predict(part.values) for part in parts]))
    return matrix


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
    training = _quantised(parts, start)
    if validation:
        watched = [(_quantised(validation, start, training), "validation")]
        booster = xgb.train(
            parameters, training, trees, evals=watched, early_stopping_rounds=PATIENCE, verbose_eval=False
        )
        booster = booster[: min(max(booster.best_iteration + 1, MIN_TREES), booster.num_boosted_rounds())]
    else:
        booster = xgb.train(parameters, training, trees)
    booster.set_param({"device": "cpu"})  # the rows to score are always in main memory
    return BoostedRanker(start, booster)
