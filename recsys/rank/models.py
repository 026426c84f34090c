"""The fitted models of a release."""

from dataclasses import dataclass
from pathlib import Path

from recsys.arrays import Floats
from recsys.learning.boosting import BoostedRanker
from recsys.rank.matcher import Encodings, Matrix


@dataclass(frozen=True)
class Models:
    """A model is None where there were too few lists to learn it from."""

    encodings: Encodings
    ranker: BoostedRanker | None
    applicants: BoostedRanker | None

    def save(self, folder: Path) -> None:
        (folder / "models").mkdir()
        (folder / "models" / "encodings.json").write_text(self.encodings.model_dump_json(), "utf-8")
        for name, model in (("ranker", self.ranker), ("applicants", self.applicants)):
            if model:
                model.save(folder / "models" / f"{name}.ubj")

    @classmethod
    def open(cls, folder: Path) -> "Models":
        paths = [folder / "models" / f"{name}.ubj" for name in ("ranker", "applicants")]
        encodings = Encodings.model_validate_json((folder / "models" / "encodings.json").read_bytes())
        return cls(encodings, *(BoostedRanker.open(path) if path.exists() else None for path in paths))


def predict(model: BoostedRanker | None, matrix: Matrix) -> Floats:
    """Without a model, an item scores its share of the recent activity in the request's contexts."""
    if model is None:
        return matrix["all.interactions_long_share"] + matrix["all.successes_long_share"]
    return model.predict(matrix.values)
