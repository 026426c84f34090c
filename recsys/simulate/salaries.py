"""Simulated hires, with a known effect of each company on pay, and of pay on tenure."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats

TENURE_SLOPE = 1.5
"""Log tenure rises by this much for each unit of log pay above the market."""

NEW = 50
_YEARS = 6
_START = np.datetime64("2019-01-01")
_ROLES = {
    "software engineer": 105,
    "data scientist": 110,
    "data analyst": 72,
    "product manager": 112,
    "designer": 82,
    "recruiter": 62,
    "account manager": 70,
    "support specialist": 48,
}
_GRADES = {"junior ": 0.75, "": 1, "senior ": 1.28, "principal ": 1.65}
_CITIES = {"san francisco": 1.3, "new york": 1.22, "seattle": 1.15, "austin": 1, "denver": 0.97, "cleveland": 0.82}


@dataclass(frozen=True)
class Salaries:
    positions: pa.Table
    new_positions: pa.Table
    company_effect: dict[str, float]  # on the logarithm of pay
    new_market: Floats  # the true market value of each new position


def simulate(rows: int, seed: int = 0, tenure_slope: float = TENURE_SLOPE) -> Salaries:
    """Companies of one industry hire for the same roles and pay alike, so a small one resembles its peers."""
    random, companies, size = np.random.default_rng(seed), max(rows // 20, 10), rows + NEW
    industry = random.integers(6, size=companies)
    effect = random.normal(0, 0.08, 6)[industry] + random.normal(0, 0.12, companies)
    effect -= effect.mean()
    weight = random.lognormal(0, 1, companies)
    company = random.choice(companies, size, p=weight / weight.sum())
    tastes = random.dirichlet(np.full(len(_ROLES), 0.7), 6).cumsum(axis=1)[:, :-1]
    role = (random.random((size, 1)) > tastes[industry[company]]).sum(axis=1)
    grade = random.choice(len(_GRADES), size, p=[0.25, 0.4, 0.27, 0.08])
    home = random.integers(len(_CITIES), size=companies)
    city = np.where(random.random(size) < 0.6, home[company], random.integers(len(_CITIES), size=size))
    years = np.maximum(np.round(3 * grade + random.normal(2, 2, size)), 0)
    when = np.r_[np.sort(random.uniform(0, _YEARS, rows)), np.full(NEW, _YEARS)]

    factors = [
        np.array(list(each.values()))[pick] for each, pick in ((_ROLES, role), (_GRADES, grade), (_CITIES, city))
    ]
    market = 1_000 * np.prod(factors, axis=0) * np.exp(0.012 * years + 0.03 * when)
    salary = np.round(market * np.exp(effect[company] + random.normal(0, 0.08, size)), -2)
    loyalty = random.normal(0, 0.25, companies)[company] + random.normal(0, 0.2, len(_ROLES))[role] + 0.1 * grade
    tenure = np.exp(0.8 + tenure_slope * np.log(salary / market) + loyalty + random.normal(0, 0.6, size))
    seen = np.round(np.minimum(tenure, _YEARS - when), 2)

    names = np.char.add("company ", np.arange(1, companies + 1).astype(str))
    table = pa.table(
        {
            "company": names[company],
            "title": np.char.add(np.array(list(_GRADES))[grade], np.array(list(_ROLES))[role]),
            "city": np.array(list(_CITIES))[city],
            "years": years.astype(int),
            "filled_at": _START + (when * 365.25).astype("timedelta64[D]"),
            "salary": salary.astype(int),
            "years_seen": seen,
            "years_at_exit": pa.array(seen, mask=tenure > _YEARS - when),
        }
    )
    effects = dict(zip(names.tolist(), effect.tolist(), strict=True))
    return Salaries(table[:rows], table[rows:].select(["company", "title", "city", "years"]), effects, market[rows:])
