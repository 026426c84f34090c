"""How long someone stays, given the job, the owner and the offer against the market. An association, not an effect."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import xgboost as xgb
from scipy import sparse

from recsys.arrays import Floats, Ints, Mask, codes, floats, whole
from recsys.config import PriceConfig
from recsys.evaluation.metrics import Estimate, estimate
from recsys.evaluation.prices import TenureFindings, concordance
from recsys.learning.storage import open_model, save_model
from recsys.learning.survival import LogLinear, Spells, fit_log_linear, fit_survival_trees
from recsys.learning.trees import choose_device
from recsys.price.encoding import Encoded, Encoder, Tokenised
from recsys.price.splits import first_share, sample, standing
from recsys.schema import Schema
from recsys.shards import Shards

MIN_ENDED = 30
_OWNER_WEIGHT = 2.0
_JACKKNIFE_GROUPS = 10


@dataclass(frozen=True)
class Hires:
    """`premium` is the level of the pay less the market's."""

    jobs: Tokenised
    owners: pa.Array
    premium: Floats
    spells: Spells
    group: Ints

    @property
    def premiums(self) -> Floats:
        """The least and the most that the models take at face value."""
        return np.quantile(self.premium, [0.005, 0.995])

    def __getitem__(self, rows: Mask) -> "Hires":
        return Hires(self.jobs[rows], self.owners.filter(rows), self.premium[rows], self.spells[rows], self.group[rows])


@dataclass(frozen=True)
class Tenure:
    """Trees that correct a log-linear model. Neither falls as the premium rises, nor goes beyond the premiums seen."""

    encoder: Encoder
    owners: list[str]
    coefficients: Floats  # the encoder's columns, then the owners, and 0 for any other
    intercept: float
    slope: float
    premiums: Floats  # (2,): the least and the most
    booster: xgb.Booster

    @classmethod
    def fit(cls, hires: Hires, config: PriceConfig) -> "Tenure":
        encoder, owners = Encoder.fit(hires.jobs, np.arange(len(hires.jobs))), _names(hires)
        encoded, premiums = encoder.encode(hires.jobs), hires.premiums
        design, premium = _design(encoded, hires), hires.premium.clip(*premiums)
        linear = fit_log_linear(design, premium, hires.spells)
        if linear.slope < 0:
            linear = fit_log_linear(
                design,
                0 * premium,
                hires.spells,
                LogLinear(linear.intercept, 0, linear.log_spread, linear.coefficients),
            )
        own = linear.intercept + design @ linear.coefficients
        is_held = first_share(np.arange(len(own)), 0.2, config.seed)
        values, start = np.c_[premium, own, encoded.dense], own + linear.slope * premium
        booster = fit_survival_trees(
            values, start, hires.spells, linear.log_spread, is_held, choose_device(config.device), config.seed
        )
        return cls(
            encoder,
            owners.to_pylist(),
            np.r_[linear.coefficients, 0],
            linear.intercept,
            linear.slope,
            premiums,
            booster,
        )

    def years(self, jobs: Tokenised, owners: pa.Array, premiums: Floats) -> Floats:
        """The median tenure at each premium, or NaN where that is. Shapes (records, offers)."""
        encoded, offers = self.encoder.encode(jobs), premiums.shape[1]
        columns = encoded.sparse.shape[1]
        owner = np.array([self._place.get(name, len(self.owners)) for name in owners.to_pylist()], int)
        own = (
            self.intercept
            + encoded.sparse @ self.coefficients[:columns]
            + _OWNER_WEIGHT * self.coefficients[columns + owner]
        )
        premium = np.nan_to_num(premiums.ravel()).clip(*self.premiums)
        values = np.c_[premium, np.c_[own, encoded.dense].repeat(offers, axis=0)]
        years = self.booster.inplace_predict(values, base_margin=values[:, 1] + self.slope * premium)
        return np.where(np.isnan(premiums), np.nan, years.reshape(premiums.shape))

    @cached_property
    def _place(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.owners)}

    def save(self, stem: Path) -> None:
        self.booster.set_attr(owners=json.dumps(self.owners))
        own = {name: getattr(self, name) for name in ("coefficients", "intercept", "slope", "premiums")}
        save_model(stem, self.booster, self.encoder.arrays | own)

    @classmethod
    def open(cls, stem: Path) -> "Tenure":
        booster, arrays = open_model(stem)
        owners, line = (
            json.loads(booster.attributes()["owners"] or ""),
            (arrays["intercept"].item(), arrays["slope"].item()),
        )
        return cls(Encoder.from_arrays(arrays), owners, arrays["coefficients"], *line, arrays["premiums"], booster)


def _names(hires: Hires) -> pa.Array:
    return hires.owners.unique().drop_null().sort()


def _design(encoded: Encoded, hires: Hires) -> sparse.csr_array:
    owner = codes(hires.owners, _names(hires))
    rows = np.flatnonzero(owner >= 0)
    owners = sparse.csr_array(
        (np.full(len(rows), _OWNER_WEIGHT), (rows, owner[rows])), (len(owner), len(_names(hires)))
    )
    return sparse.hstack([encoded.sparse, owners], "csr")


def train_tenure(
    everyone: Shards, premium: Floats, group: Ints, config: PriceConfig
) -> tuple[Tenure, TenureFindings] | None:
    """None where too few have left to learn from."""
    least, most = floats(everyone["at_least"]), floats(everyone["at_most"])
    rows = sample((least > 0) | np.isfinite(most), config)

    if np.isfinite(most[rows]).sum() < MIN_ENDED:
        return None
    records, contexts = everyone.take(rows), Schema.of(config).given
    hires = Hires(
        Tokenised.of(contexts, records),
        whole(records["owner"]),
        premium[rows],
        Spells.of(least[rows], most[rows]),
        group[rows],
    )
    title = next(
        (each for kind in ("text", "category", "set", "number") for each in contexts if each.kind == kind), None
    )
    plain = Hires(
        Tokenised.of([title] if title else [], records),
        pa.nulls(len(rows), pa.string()),
        0 * hires.premium,
        hires.spells,
        hires.group,
    )

    is_test = first_share(np.arange(len(rows)), 0.2, config.seed + 5)
    guesses = {"constant": np.zeros(is_test.sum())}
    for name, seen in {**({f"{title.name} only": plain} if title else {}), "tenure model": hires}.items():
        test = seen[is_test]
        guesses[name] = Tenure.fit(seen[~is_test], config).years(test.jobs, test.owners, test.premium[:, None])[:, 0]
    spells = hires.spells[is_test]
    findings = TenureFindings(
        records=len(rows),
        ended=int(np.isfinite(hires.spells.most).sum()),
        concordance={
            name: concordance(each, spells.least, spells.most, hires.group[is_test])
            for name, each in reversed(guesses.items())
        },
        slope=(slope := _slope(hires, config.seed)),
        stretch=float(np.exp(np.minimum(slope.value * np.ptp(hires.premiums), 50))),
    )
    return Tenure.fit(hires, config), findings


def _slope(hires: Hires, seed: int) -> Estimate:
    """Of log tenure on the premium, free to be negative. Its interval is a jackknife over groups of owners."""
    design = _design(Encoder.fit(hires.jobs, np.arange(len(hires.jobs))).encode(hires.jobs), hires)
    premium = hires.premium.clip(*hires.premiums)
    whole_fit, group = fit_log_linear(design, premium, hires.spells), standing(hires.group, seed)
    part = (group if group.max() + 1 >= _JACKKNIFE_GROUPS else np.arange(len(group))) % _JACKKNIFE_GROUPS
    slopes = np.array(
        [
            fit_log_linear(design[kept], premium[kept], hires.spells[kept], whole_fit).slope
            for kept in (part != each for each in range(_JACKKNIFE_GROUPS))
        ]
    )
    return estimate(whole_fit.slope, slopes * (_JACKKNIFE_GROUPS - 1) / _JACKKNIFE_GROUPS)
