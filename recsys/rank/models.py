"""The fitted models of a release, other than the towers."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from recsys.learning.boosting import BoostedRanker
from recsys.rank.matcher import Encodings, Method, Ranker


class _Settings(BaseModel):
    method: Method
    encodings: Encodings


@dataclass(frozen=True)
class Models:
    encodings: Encodings
    ranker: Ranker
    applicants: BoostedRanker | None  # None where the history has too few lists of applicants

    def save(self, folder: Path) -> None:
        (folder / "models").mkdir(exist_ok=True)
        settings = _Settings(method=self.ranker.method, encodings=self.encodings)
        (folder / "models" / "settings.json").write_text(settings.model_dump_json(), "utf-8")
        for name, model in (("ranker", self.ranker.model), ("applicants", self.applicants)):
            if model:
                model.save(folder / "models" / f"{name}.ubj")

    @classmethod
    def open(cls, folder: Path) -> "Models":
        settings = _Settings.model_validate_json((folder / "models" / "settings.json").read_bytes())
        paths = [folder / "models" / f"{name}.ubj" for name in ("ranker", "applicants")]
        ranker, applicants = (BoostedRanker.open(path) if path.exists() else None for path in paths)
        return cls(settings.encodings, Ranker(settings.method, ranker), applicants)
