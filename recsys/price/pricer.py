"""Prices new records with a release."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import tee
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.arrays import Floats, Index, Ints, copied, floats, slices, times, whole
from recsys.config import Config, PriceConfig
from recsys.errors import InputError
from recsys.evaluation.details import Exhibits
from recsys.features.catalogue import read_item_ids
from recsys.price.encoding import Tokenised
from recsys.price.exhibits import exhibits
from recsys.price.layers import Layers
from recsys.price.ledger import Ledger
from recsys.price.market import to_level, to_value
from recsys.price.tenure import Tenure
from recsys.shards import Shards
from recsys.store.loaded import Loaded
from recsys.store.lookup import Features
from recsys.store.releases import Release
from recsys.store.repository import stored_vectors
from recsys.store.vectors import PEER_FEATURES
from recsys.store.workdir import Workdir
from recsys.tables import columns as source_columns
from recsys.tables.new import TableLike, as_list, read_numbers
from recsys.tables.raw import Rows, fold
from recsys.tables.records import as_owners, open_new_records, typed_new_records
from recsys.tables.sheet import Sheet
from recsys.tables.sheets import Sheets

OUTPUTS = ("market", "tailored", "delta", "low", "high")
MAX_OFFERS = 200
_RECORDS_AT_ONCE = 20_000
_OFFER = "offer_"

Offers = Sequence[float | str] | float | str


@dataclass(frozen=True)
class Quote:
    """`tenure` pairs amounts with years: the market value, the tailored one, and then each offer."""

    values: dict[str, float]  # OUTPUTS
    tenure: list[tuple[float, float]]


class Pricer(Loaded[PriceConfig]):
    """One release of a price task, ready to score."""

    noun = "owner"

    def __init__(self, workdir: Workdir, release: Release, spelled_as: Config) -> None:
        super().__init__(workdir, release, spelled_as)
        models = release.folder / "models"
        self._layers = Layers.open(models, self.config)
        self._tenure = Tenure.open(models / "tenure") if (models / "tenure.ubj").exists() else None
        vectors = stored_vectors(self._online.store, release, "owner") if release.vector_kinds else None
        owners, unit = Index(read_item_ids(release.folder)), self._layers.tailor.unit
        self._ledger = Ledger(
            self.config, release.schema, release.manifest.vocabulary, release.measures, owners, vectors, unit
        )

    @property
    def has_tenure(self) -> bool:
        return self._tenure is not None

    def score(self, records: TableLike, offers: Offers = ()) -> pd.DataFrame:
        """The records as they came, with `market`, `tailored`, `delta`, and `low` and `high`, an 80% interval.

        With a tenure model, also `tenure_at_market`, `tenure_at_tailored`, and `tenure_at_<offer>` for each of the
        `offers`. An offer is an amount, or the name of a column of amounts.
        """
        if not isinstance(records, pd.DataFrame):
            return pa.concat_tables(self.stream(records, offers)).to_pandas()
        return self._beside(records, offers, is_quiet=False)

    def price(self, record: Mapping[str, Any] | pd.Series | pd.DataFrame, offers: Offers = ()) -> pd.DataFrame:
        """What `score` gives, for one record or several. Whatever a record leaves out is empty."""
        frame = pd.DataFrame([dict(record)] if isinstance(record, Mapping | pd.Series) else record)
        return self._beside(frame, offers, is_quiet=True)

    def stream(self, path: TableLike, offers: Offers = ()) -> Iterator[pa.Table]:
        """What `score` gives for a file, as one Arrow table after another."""
        listed, named = self._listed(offers)
        sheets, absent = open_new_records(Sheets, path, self.config, self.manifest.habits, named)
        typed = sheets.typed(partial(self._typed, listed, absent, self.present))
        runs, ahead = tee(_given_and_typed(sheets, typed))
        priced = self._spread(partial(self._priced, records) for _, records in ahead)
        for (given, _), columns in zip(runs, priced, strict=True):
            rows = given.rename_columns(_distinct(given.column_names))
            for name, column in columns.items():
                rows = rows.append_column(_unused(name, sheets.header), [pa.array(column, from_pandas=True)])
            yield rows

    def identify(self, fields: Mapping[str, Any]) -> tuple[str | None, str | None]:
        owner, thing = super().identify(fields)
        return owner and as_owners(pa.array([owner]))[0].as_py(), thing

    def warm_up(self) -> None:
        self.quote_one(dict.fromkeys(source_columns.needed(self.config.records.context, "records.context")))

    def exhibits(self, records: pa.Table) -> Exhibits:
        """For the release's page, from typed records."""
        return exhibits(self._columns, records, self.config, self.has_tenure)

    def _codes(self, ids: pa.Array) -> Ints:
        return self._ledger.owners.codes(as_owners(ids))

    def _features(self, code: Ints, context: Mapping[str, Any]) -> list[Features]:
        found = super()._features(code, context)
        if vectors := self._ledger.vectors:
            peers = vectors.peers(self._ledger.owners.known.take(code), np.full(len(code), self.manifest.cutoff))
            for features, own in zip(found, peers.round(7).tolist(), strict=True):
                features["overall"] |= dict(zip(PEER_FEATURES, own, strict=True))
        return found

    def quote_one(self, record: Mapping[str, Any], offers: Sequence[Any] = ()) -> Quote:
        """What `price` gives for one record and some amounts, without the cost of a DataFrame."""
        self._check_offers(len(offers))
        amounts = self._amounts(offers, "offers") if offers else np.empty(0)
        sheet, absent = open_new_records(
            Sheet.whole, Rows("record", record), self.config, self.manifest.habits, is_quiet=True
        )
        records = typed_new_records(sheet, self.config, self.present, absent)
        columns = self._columns(records, {str(place): amounts[[place]] for place in range(len(amounts))})
        values = [float(each[0]) for each in columns.values()]
        asked = [values[0], values[1], *amounts.tolist()]
        return Quote(dict(zip(OUTPUTS, values, strict=False)), list(zip(asked, values[len(OUTPUTS) :], strict=False)))

    def _columns(self, records: pa.Table, offers: Mapping[str, Floats]) -> dict[str, Floats]:
        """The output columns for typed records."""
        cutoff = self._release.manifest.cutoff
        as_of, levels = np.minimum(times(records["time"]), cutoff), np.empty((4, len(records)))
        for rows, reader in ((as_of == cutoff, self._online), (as_of < cutoff, self._offline)):
            if rows.any():
                with self._still_stored():
                    quotes = self._layers.quote(
                        records if rows.all() else records.filter(rows), as_of[rows], self._ledger, reader
                    )
                levels[:, rows] = quotes.market, quotes.blind, quotes.tailored, quotes.half_width
        market, blind, tailored, half_width = levels
        values = to_value(np.array([market, tailored, tailored - half_width, tailored + half_width]), self.config)
        columns = dict(zip(OUTPUTS, [values[0], values[1], values[1] - values[0], values[2], values[3]], strict=True))
        if self._tenure:
            asked = {"market": market, "tailored": tailored} | {
                name: to_level(each, self.config) for name, each in offers.items()
            }
            premiums = np.array([each - blind for each in asked.values()]).T
            jobs = Tokenised.of(self._release.schema.given, records)
            years = self._tenure.years(jobs, whole(records["owner"]), premiums) if len(records) else premiums
            columns |= {f"tenure_at_{name}": each for name, each in zip(asked, years.T, strict=True)}
        return columns

    def _beside(self, frame: pd.DataFrame, offers: Offers, is_quiet: bool) -> pd.DataFrame:
        listed, named = self._listed(offers)
        sheet, absent = open_new_records(Sheet.whole, frame, self.config, self.manifest.habits, named, is_quiet)
        records = self._typed(listed, absent, self.present, sheet)
        parts = list(self._spread(partial(self._priced, copied(records, run)) for run in _runs(records)))
        columns = {_unused(name, sheet.header): np.concatenate([each[name] for each in parts]) for name in parts[0]}
        return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1)

    def _listed(self, offers: Offers) -> tuple[list[Any], list[str]]:
        """The offers, and those of them that may name a column."""
        listed = [each for each in as_list(offers) if each is not None]
        self._check_offers(len(listed))
        return listed, [each for each in listed if isinstance(each, str)]

    def _typed(self, offers: Sequence[Any], absent: Sequence[str], default_time: int, sheet: Sheet) -> pa.Table:
        """The records, with a column for each offer."""
        records, amounts = typed_new_records(sheet, self.config, default_time, absent), {}
        for offer in offers:
            if isinstance(offer, str) and sheet.has(offer):
                amounts[_unused(offer, ["market", "tailored"])] = self._checked(
                    floats(sheet.typed(offer, "number", "an offer")), partial(sheet.place, offer)
                )
            else:
                (amount,) = self._amounts([offer], "an offer that is not a column")
                amounts[f"{amount:.12g}"] = np.full(len(records), amount)
        for name, column in amounts.items():
            records = records.append_column(_OFFER + name, [column])
        return records

    def _priced(self, typed: pa.Table) -> dict[str, Floats]:
        names = [name for name in typed.column_names if name.startswith(_OFFER)]
        return self._columns(typed, {name.removeprefix(_OFFER): floats(typed[name]) for name in names})

    def _check_offers(self, offers: int) -> None:
        if offers and not self._tenure:
            raise InputError(
                f"Offers need a tenure model, and release {self.release} has none. See tenure in the config."
            )
        if offers > MAX_OFFERS:
            raise InputError(f"There are {offers:,} offers, and the limit is {MAX_OFFERS}.")

    def _amounts(self, offers: Sequence[Any], label: str) -> Floats:
        if np.isnan(amounts := read_numbers(offers, self.config, label)).any():
            raise InputError(f"{label}: the amount is empty.")
        return self._checked(amounts, lambda _: label)

    def _checked(self, amounts: Floats, place: Callable[[int], str]) -> Floats:
        for row in np.flatnonzero(amounts <= 0)[:1] if self.config.log else ():
            raise InputError(f"{place(row)}: an offer must be above zero, not {amounts[row]:g}.")
        return amounts


def _runs(records: pa.Table) -> list[slice]:
    return list(slices(len(records), _RECORDS_AT_ONCE)) or [slice(0, 0)]


def _given_and_typed(sheets: Sheets, typed: Shards) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Each run of rows as it was given, and typed."""
    for sheet, (_, part) in zip(sheets, typed.parts(), strict=True):
        records = part.read()
        yield from ((sheet.table[run], copied(records, run)) for run in _runs(records))


def _unused(name: str, taken: Sequence[str]) -> str:
    """`market`, or else `market_2`, so that a column of the user's is never replaced."""
    folded, copies = set(map(fold, taken)), (f"{name}_{copy}" for copy in range(2, len(taken) + 3))
    return next(each for each in [name, *copies] if fold(each) not in folded)


def _distinct(header: Sequence[str]) -> list[str]:
    names: list[str] = []
    for name in header:
        names.append(_unused(name, [*header, *names]) if name in names else name)
    return names
