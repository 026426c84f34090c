"""Simulated nightly prices, with a weekend premium that some hosts ask and others do not."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats

WEEKEND_PREMIUM = 0.2
"""On the logarithm of the price, for the half of the hosts who ask one."""

NEW = 25
_START = np.datetime64("2024-01-01")
_DISTRICTS = {"old town": 1.4, "harbour": 1.25, "university": 0.95, "station": 0.9, "hills": 1.1, "airport": 0.7}
_ROOMS = {"entire home": 1.0, "private room": 0.55}


@dataclass(frozen=True)
class Rentals:
    nights: pa.Table
    new_nights: pa.Table  # some listings, each on a weekday and then on a weekend
    new_premium: Floats  # what each of those listings truly adds on a weekend


def simulate(rows: int, seed: int = 0) -> Rentals:
    random, listings = np.random.default_rng(seed), max(rows // 16, NEW)
    host = (random.random(listings) ** 2 * listings / 2).astype(int)
    district, room = random.integers(len(_DISTRICTS), size=listings), (random.random(listings) < 0.3).astype(int)
    guests = np.where(room == 0, random.integers(2, 9, listings), random.integers(1, 3, listings))
    usual = 70 * np.array(list(_DISTRICTS.values()))[district] * np.array(list(_ROOMS.values()))[room] * guests**0.45
    usual *= np.exp(random.normal(0, 0.18, listings)[host] + random.normal(0, 0.1, listings))
    premium = WEEKEND_PREMIUM * (random.random(listings) < 0.5)[host]

    listing = np.r_[random.integers(listings, size=rows), np.repeat(np.arange(NEW), 2)]
    weekend = np.r_[random.random(rows) < 0.35, np.tile([False, True], NEW)]
    price = usual[listing] * np.exp(premium[listing] * weekend + random.normal(0, 0.04, len(listing)))
    table = pa.table(
        {
            "listing_id": listing + 1,
            "host_id": host[listing] + 1,
            "district": np.array(list(_DISTRICTS))[district[listing]],
            "room": np.array(list(_ROOMS))[room[listing]],
            "guests": guests[listing],
            "weekend": weekend,
            "priced_at": _START + np.sort(random.integers(365, size=len(listing))).astype("timedelta64[D]"),
            "price": price.round().astype(int),
        }
    )
    return Rentals(table[:rows], table[rows:].drop_columns(["priced_at", "price"]), premium[:NEW])
