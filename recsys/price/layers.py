"""The fitted layers together, and the quotes that they give."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import xgboost as xgb
from pydantic import BaseModel

from recsys.arrays import Floats, Ints
from recsys.config import PriceConfig
from recsys.features.totals import TotalsReader
from recsys.price.evidence import Evidence
from recsys.price.ledger import Ledger
from recsys.price.market import Market
from recsys.price.splits import NO_FOLD
from recsys.price.tailoring import Intervals, Tailor


@dataclass(frozen=True)
class Quotes:
    """Levels, of shape (records,). `blind` is the market that has not seen the record's owner."""

    market: Floats
    blind: Floats
    tailored: Floats
    half_width: Floats
    evidence: Evidence


class _Settings(BaseModel):
    intervals: Intervals
    absurd_beyond: float


@dataclass(frozen=True)
class Layers:
    market: Market
    tailor: Tailor
    intervals: Intervals
    absurd_beyond: float

    def quote(self, records: pa.Table, as_of: Ints, ledger: Ledger, reader: TotalsReader) -> Quotes:
        """An owner with no history gets the market."""
        market, blind = self.market.predict(records, np.full(len(records), NO_FOLD), self.market.folds(records))
        evidence = ledger.evidence(records, blind, as_of, reader)
        tailored, is_known = market.copy(), evidence.is_known
        tailored[is_known] = blind[is_known] + self.tailor.residual(evidence[is_known])
        return Quotes(market, blind, tailored, self.intervals.half_width(evidence), evidence)

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.market.save(folder)
        if self.tailor.booster:
            self.tailor.booster.save_model(folder / "tailored.ubj")
        settings = _Settings(intervals=self.intervals, absurd_beyond=self.absurd_beyond)
        (folder / "settings.json").write_text(settings.model_dump_json(), "utf-8")

    @classmethod
    def open(cls, folder: Path, config: PriceConfig) -> "Layers":
        market, settings = (
            Market.open(folder, config),
            _Settings.model_validate_json((folder / "settings.json").read_bytes()),
        )
        booster = xgb.Booster(model_file=path) if (path := folder / "tailored.ubj").exists() else None
        return cls(market, Tailor(booster, market.shared.unit), settings.intervals, settings.absurd_beyond)
