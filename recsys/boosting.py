"""XGBoost's LambdaMART, on arrays. It needs neither the store nor DuckDB."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import xgboost as xgb

from recsys.arrays import Floats, Ints
from recsys.config import Ranker
from recsys.errors import InputError

PATIENCE = 30
MIN_TREES = 30


@dataclass(frozen=True)
class GradedLists:
    """Rows in the order of their lists. Every list has a positive grade."""

    values: Floats  # (rows, columns)
    owners: Ints
    grades: Ints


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

    def next(self, input_data: object) -> bool:
        if self._next == len(self._parts):
            return False
        input_data(data=self._parts[self._next].values, label=self._parts[self._next].grades)  # type: ignore[operator]
        self._next += 1
        return True

    def reset(self) -> None:
        self._next = 0


def _quantised(parts: Sequence[GradedLists], like: xgb.DMatrix | None = None) -> xgb.DMatrix:
    parts = [part for part in parts if len(part.owners)]
    matrix = xgb.QuantileDMatrix(_Parts(parts), max_bin=PARAMETERS["max_bin"], ref=like)
    matrix.set_group(np.concatenate([np.unique(part.owners, return_counts=True)[1] for part in parts]))
    return matrix


PARAMETERS = {
    "objective": "rank:ndcg",
    "tree_method": "hist",
    "max_bin": 64,
    "lambdarank_pair_method": "topk",
    "lambdarank_num_pair_per_sample": 10,
    "colsample_bytree": 0.3,
    "min_child_weight": 1,
    "reg_lambda": 10,
    "eval_metric": "ndcg@20",
}


def fit_ranker(
    parts: Sequence[GradedLists],
    settings: Ranker,
    device: str,
    seed: int,
    *,
    trees: int | None = None,
    validation: Sequence[GradedLists] = (),
) -> xgb.Booster:
    """Grows `trees` trees or, with `validation`, as many as help there."""
    parameters = PARAMETERS | {
        "max_depth": settings.depth,
        "eta": settings.learning_rate,
        "device": device,
        "seed": seed,
    }
    training = _quantised(parts)
    if not validation:
        booster = xgb.train(parameters, training, trees or settings.max_trees)
    else:
        watched = [(_quantised(validation, training), "validation")]
        booster = xgb.train(
            parameters, training, settings.max_trees, evals=watched, early_stopping_rounds=PATIENCE, verbose_eval=False
        )
        booster = booster[: min(max(booster.best_iteration + 1, MIN_TREES), booster.num_boosted_rounds())]
    booster.set_param({"device": "cpu"})  # the rows to score are always in main memory
    return booster
