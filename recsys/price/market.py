"""Layer one: what the market would pay, whoever asks."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost as xgb
from scipy import sparse

from recsys.arrays import Floats, Ints, floats, slices, times, whole
from recsys.config import PriceConfig
from recsys.learning.regression import fit_ridge, fit_trees, typical_deviation
from recsys.learning.storage import open_model, save_model
from recsys.learning.trees import choose_device, side_by_side
from recsys.price.calendar import Calendar
from recsys.price.encoding import Encoder, Tokenised
from recsys.price.splits import NO_FOLD, assert_apart, even_sample, has_one_owner, standing
from recsys.progress import advancing
from recsys.schema import Schema
from recsys.shards import Shards

PENALTY = 35.0
BEND = 0.3  # in typical deviations, like every size here
INNER_FOLDS = 4
_RECORDS_AT_ONCE = 50_000


def to_level(values: Floats, config: PriceConfig) -> Floats:
    return np.log(values) if config.log else values


def to_value(levels: Floats, config: PriceConfig) -> Floats:
    return np.exp(levels) if config.log else levels


def levels_of(records: pa.Table | Shards, config: PriceConfig) -> Floats:
    return to_level(floats(records["value"]), config)


@dataclass(frozen=True)
class Regressor:
    """Trees that correct a ridge regression. Every part of it comes from the rows that it was fitted on."""

    encoder: Encoder
    coefficients: Floats
    booster: xgb.Booster
    centre: float
    unit: float
    slope: float  # on the trend

    @classmethod
    def fit(cls, records: Tokenised, level: Floats, weight: Floats, group: Ints, config: PriceConfig) -> "Regressor":
        """The trees see the ridge's view of each group from outside, as they will for a stranger."""
        encoder, centre, unit = Encoder.fit(records, group), float(np.median(level)), typical_deviation(level)
        encoded, target, weight = encoder.encode(records), (level - centre) / unit, weight / weight.mean()
        middle, stretch = records.trend.mean(), PENALTY**0.5  # stretched, the trend is all but free of the penalty
        with_trend = sparse.hstack([encoded.sparse, stretch * (records.trend - middle)[:, None]], "csr")
        solution = fit_ridge(with_trend, target, weight, PENALTY, BEND)
        coefficients, slope = solution[:-1], float(stretch * solution[-1])
        target, centre = target - slope * (records.trend - middle), float(centre - unit * slope * middle)
        group = standing(group, config.seed + 4)
        fold = (group if group.max() else np.arange(len(group))) % INNER_FOLDS
        parts = encoder.by_context(encoded, coefficients)
        for held in (fold == each for each in np.unique(fold)):
            outside = fit_ridge(encoded.sparse[~held], target[~held], weight[~held], PENALTY, BEND)
            parts[held] = encoder.by_context(encoded, outside)[held]
        start, trees = parts.sum(axis=1), int(np.clip(1.2 * len(level) ** 0.5, 20, 300))
        values = np.c_[start, parts, encoded.dense].astype(np.float32)
        options = {"max_depth": 7, "eta": 0.07, "device": choose_device(config.device), "seed": config.seed}
        return cls(
            encoder,
            coefficients,
            fit_trees(values, target - start, weight, BEND, trees, **options),
            centre,
            unit,
            slope,
        )

    def predict(self, records: Tokenised) -> Floats:
        encoded = self.encoder.encode(records)
        parts = self.encoder.by_context(encoded, self.coefficients)
        start = parts.sum(axis=1)
        correction = self.booster.inplace_predict(np.c_[start, parts, encoded.dense].astype(np.float32))
        return self.centre + self.unit * (self.slope * records.trend + start + correction)

    def save(self, stem: Path) -> None:
        own = {"coefficients": self.coefficients, "centre": self.centre, "unit": self.unit, "slope": self.slope}
        save_model(stem, self.booster, self.encoder.arrays | own)  # type: ignore[arg-type]

    @classmethod
    def open(cls, stem: Path) -> "Regressor":
        booster, arrays = open_model(stem)
        return cls(
            Encoder.from_arrays(arrays),
            arrays["coefficients"],
            booster,
            *(arrays[name].item() for name in ("centre", "unit", "slope")),
        )


def tokenise(schema: Schema, calendar: Calendar, records: pa.Table) -> Tokenised:
    time = times(records["time"])
    return replace(Tokenised.of(schema.given, records).with_numbers(calendar.columns(time)), trend=calendar.trend(time))


@dataclass(frozen=True)
class Market:
    """`shared` is the market that users see. `blind[k]` never saw the owners of fold k."""

    schema: Schema
    calendar: Calendar
    shared: Regressor
    blind: list[Regressor]
    fold_of: dict[str, int]  # by owner, for those that `shared` learnt from

    @classmethod
    def fit(cls, records: Shards, group: Ints, fold: Ints, config: PriceConfig) -> "Market":
        schema, calendar = Schema.of(config), Calendar.fit(times(records["time"]), config)
        own = np.flatnonzero(fold != NO_FOLD)
        sample, weight = even_sample(group[own], config.layers.max_rows, config.seed)
        rows, folds = own[sample], int(fold.max()) + 1
        tokenised, level = tokenise(schema, calendar, drawn := records.take(rows)), levels_of(drawn, config)

        def without(left_out: int) -> Regressor:
            kept = fold[rows] != left_out
            assert_apart(group[rows[kept]], group[fold == left_out])
            return Regressor.fit(tokenised[kept], level[kept], weight[kept], group[rows[kept]], config)

        fits = [partial(without, each) for each in (NO_FOLD, *range(folds if folds > 1 else 0))]
        shared, *blind = advancing(side_by_side(fits, config.device), len(fits))
        first = own[np.unique(group[own], return_index=True)[1]]
        owners = zip(records.select(["owner"]).take(first)["owner"].to_pylist(), fold[first].tolist(), strict=True)
        is_split = bool(blind) and not has_one_owner(records)
        return cls(schema, calendar, shared, blind, {name: each for name, each in owners if name and is_split})

    def folds(self, records: pa.Table) -> Ints:
        owners = whole(records["owner"]).dictionary_encode(null_encoding="encode")
        return np.array([self.fold_of.get(name, NO_FOLD) for name in owners.dictionary.to_pylist()], int)[
            owners.indices.to_numpy()
        ]

    def predict(self, records: pa.Table, *folds: Ints) -> list[Floats]:
        """For each array of folds, every record's level by the model blind to its fold, or else by the shared one."""
        levels: list[Floats] = [np.empty(len(records)) for _ in folds]
        models = dict(enumerate(self.blind))
        for run in slices(len(records), _RECORDS_AT_ONCE):
            tokenised = tokenise(self.schema, self.calendar, records[run])
            for level, fold in zip(levels, folds, strict=True):
                for each in np.unique(fold[run]):
                    rows = fold[run] == each
                    level[run][rows] = models.get(each, self.shared).predict(
                        tokenised if rows.all() else tokenised[rows]
                    )
        return levels

    def blind_levels(self, records: Shards, fold: Ints | None = None) -> tuple[Floats, Floats]:
        """Every record's level by its fold, and as it will be served, when a record with no owner has no fold."""
        levels = records.mapped(self._blind_levels, *([] if fold is None else [fold]))
        return floats(levels["blind"]), floats(levels["served"])

    def _blind_levels(self, records: pa.Table, fold: Ints | None = None) -> pa.Table:
        (served,) = self.predict(records, as_served := self.folds(records))
        blind = served.copy()
        if fold is not None:
            (blind[as_served != fold],) = self.predict(records.filter(as_served != fold), fold[as_served != fold])
        return pa.table({"blind": blind, "served": served})

    def save(self, folder: Path) -> None:
        for name, model in [("market", self.shared), *((f"market-{k}", each) for k, each in enumerate(self.blind))]:
            model.save(folder / name)
        folds = {"owner": pa.array(self.fold_of, pa.string()), "fold": pa.array(self.fold_of.values(), pa.int8())}
        pq.write_table(pa.table(folds), folder / "folds.parquet")
        (folder / "calendar.json").write_text(self.calendar.model_dump_json(), "utf-8")

    @classmethod
    def open(cls, folder: Path, config: PriceConfig) -> "Market":
        blind = [Regressor.open(folder / f"market-{k}") for k in range(len(list(folder.glob("market-*.ubj"))))]
        fold_of = dict(zip(*pq.read_table(folder / "folds.parquet").to_pydict().values(), strict=True))
        calendar = Calendar.model_validate_json((folder / "calendar.json").read_bytes())
        return cls(Schema.of(config), calendar, Regressor.open(folder / "market"), blind, fold_of)
