"""A booster and the arrays that go with it, as UBJSON and safetensors."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xgboost as xgb
from safetensors.numpy import load_file, save_file


def save_model(stem: Path, booster: xgb.Booster, arrays: Mapping[str, np.ndarray | float]) -> None:
    booster.save_model(stem.with_suffix(".ubj"))
    save_file({name: np.array(each, order="C") for name, each in arrays.items()}, stem.with_suffix(".safetensors"))


def open_model(stem: Path) -> tuple[xgb.Booster, dict[str, np.ndarray]]:
    return xgb.Booster(model_file=stem.with_suffix(".ubj")), load_file(stem.with_suffix(".safetensors"))
