"""The fitted models of a release."""

from dataclasses import dataclass
from pathlib import Path

import xgboost as xgb

from recsys.arrays import Floats
from recsys.rank.matcher import Encodings, Matrix


@dataclass(frozen=True)
class Models:
    """A model is None where there were too few lists to learn it from."""

    encodings: Encodings
    ranker: xgb.Booster | None
    applicants: xgb.Booster | None

    def save(self, folder: Path) -> None:
        (folder / "models").mkdir()
        (folder / "models" / "encodings.json").write_text(self.encodings.model_dump_json(), "utf-8")
        for name, booster in (("ranker", self.ranker), ("applicants", self.applicants)):
            if booster:
                booster.save_model(folder / "models" / f"{name}.ubj")

    @classmethod
    def open(cls, folder: Path) -> "Models":
        paths = [folder / "models" / f"{name}.ubj" for name in ("ranker", "applicants")]
        encodings = Encodings.model_validate_json((folder / "models" / "encodings.json").read_bytes())
        return cls(encodings, *(xgb.Booster(model_file=path) if path.exists() else None for path in paths))


def predict(booster: xgb.Booster | None, matrix: Matrix) -> Floats:
    """Without a model, an item scores its share of the recent activity in the request's contexts."""
    if booster is None:
        return matrix["all.interactions_long_share"] + matrix["all.successes_long_share"]
    return booster.inplace_predict(matrix.values)
