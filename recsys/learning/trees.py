"""Grows XGBoost's trees: here, or with `xgboost.dask` where a cluster has been joined."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import xgboost as xgb
from threadpoolctl import threadpool_limits

from recsys import spreading
from recsys.arrays import Floats, Ints, slices
from recsys.errors import InputError
from recsys.learning.lists import SavedRows
from recsys.spreading import Result

MIN_ROWS_TO_SPREAD = 50_000
"""With fewer, the workers would spend longer waiting for each other than one machine takes."""

_ROWS_TO_BIN_BY = 100_000
_PARTS = 16


@dataclass(frozen=True)
class Part:
    """Rows that stay together. Shapes (rows,), but for `data`. `qid` numbers the lists, and rises from part to part."""

    data: Floats | SavedRows
    label: Floats | Ints
    weight: Floats | None = None
    base_margin: Floats | None = None
    qid: Ints | None = None
    label_lower_bound: Floats | None = None
    label_upper_bound: Floats | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: each for name, each in vars(self).items() if each is not None}

    def cut(self) -> list["Part"]:
        """For workers to share, where the rows are not in lists."""
        runs = slices(len(self.label), max(len(self.label) // _PARTS + 1, 1_000))
        return [Part(**{name: each[run] for name, each in self.arrays.items()}) for run in runs]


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


def grow(
    parameters: dict[str, Any], parts: Sequence[Part], trees: int, watched: Sequence[Part] = (), **options: Any
) -> xgb.Booster:
    """`options` are `xgb.train`'s. No part is empty."""
    options |= {"num_boost_round": trees, "verbose_eval": False}
    if (workers := spreading.workers()) and sum(len(part.label) for part in parts) >= MIN_ROWS_TO_SPREAD:
        booster = workers.grow(parameters, [each.arrays for each in parts], [each.arrays for each in watched], options)
    else:
        training = _quantised(parts, parameters["max_bin"])
        evals = [(_quantised(watched, parameters["max_bin"], training), "watched")] if watched else None
        booster = xgb.train(parameters, training, evals=evals, **options)
    booster.set_param({"device": "cpu"})  # the rows to score are always in main memory
    return booster


def side_by_side(fits: Sequence[Callable[[], Result]], device: str) -> Iterator[Result]:
    """Small fits use a share of the cores better than all of them. A cluster or a GPU takes one at a time."""
    if choose_device(device) == "cuda" or spreading.workers():
        yield from (fit() for fit in fits)
        return

    def on_its_share(fit: Callable[[], Result]) -> Result:
        with xgb.config_context(nthread=max(spreading.cores() // len(fits), 1)):
            return fit()

    with threadpool_limits(1, "blas"):
        yield from spreading.spread([partial(on_its_share, fit) for fit in fits], is_light=True)


class _Parts(xgb.DataIter):
    """Hands XGBoost one part after another, so that they are never joined into one array."""

    def __init__(self, parts: Sequence[Part]) -> None:
        super().__init__()
        self._parts, self._next = parts, 0

    def next(self, input_data: Callable[..., None]) -> bool:
        if self._next == len(self._parts):
            return False
        input_data(data=np.asarray(self._parts[self._next].data))
        self._next += 1
        return True

    def reset(self) -> None:
        self._next = 0


def _quantised(parts: Sequence[Part], bins: int, like: xgb.DMatrix | None = None) -> xgb.DMatrix:
    if like is None and (step := sum(len(part.label) for part in parts) // _ROWS_TO_BIN_BY) > 1:
        like = xgb.QuantileDMatrix(np.concatenate([np.asarray(part.data[::step]) for part in parts]), max_bin=bins)
    matrix = xgb.QuantileDMatrix(_Parts(parts), max_bin=bins, ref=like)
    rest: dict[str, Any] = {
        name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays if name != "data"
    }
    matrix.set_info(**rest)
    return matrix
