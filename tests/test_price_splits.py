"""What each price model may see."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import recsys
from recsys.evaluation.prices import concordance
from recsys.features.measures import PriceMeasures
from recsys.learning.survival import Spells, fit_log_linear
from recsys.price.building import manifest_for
from recsys.price.judging import Trial
from recsys.price.ledger import past_of
from recsys.price.market import Market
from recsys.price.peers import write_peers
from recsys.price.splits import NO_FOLD, Division, assert_apart, group_of, held_out_owners
from recsys.project import Project
from recsys.schema import Schema
from recsys.shards import Shards
from recsys.store.workdir import Workdir
from recsys.tables.records import read_records
from tests.markets import day, hires, price_config


def read(frame, **settings):
    config = Project.open(price_config(frame, **settings)).config
    records = read_records(config, Path())
    return config, records, group_of(records.table, Schema.of(config))


@pytest.mark.parametrize("scheme", ["crossfit", "holdout"])
def test_an_owners_rows_never_reach_the_market_that_feeds_its_second_layer(scheme):
    frame = hires(600)
    owner = frame.company.mode()[0]
    changed = frame.copy()
    changed.loc[frame.company == owner, ["salary", "title", "years"]] = [300_000, "principal designer", 30]

    def markets(source):
        config, records, group = read(source, layers=scheme)
        division = Division.of(group, config)
        market, asked = Market.fit(records.table, group, division.fold, config), read(frame)[1].table.read()
        assert np.array_equal(
            market.folds(records.table.read()), division.fold
        )  # serving picks the model that training did
        is_own = asked["owner"].to_numpy() == owner
        return [each[is_own] for each in market.predict(asked, market.folds(asked), np.full(len(asked), NO_FOLD))]

    (blind, shared), (blind_after, shared_after) = markets(frame), markets(changed)
    assert np.array_equal(blind, blind_after) and not np.allclose(shared, shared_after)


def test_holdout_divides_the_owners_80_16_4():
    config, _, group = read(hires(2_000), layers="holdout")
    is_test = held_out_owners(group, config)
    rest = np.unique(group[~is_test], return_inverse=True)[1]
    division = Division.of(rest, config)
    parts = [
        set(group[~is_test][division.fold != NO_FOLD]),
        set(group[~is_test][division.is_tailored]),
        set(group[is_test]),
    ]
    assert [len(each) / len(set(group)) for each in parts] == pytest.approx([0.8, 0.16, 0.04], abs=0.01)
    assert sum(map(len, parts)) == len(set(group))
    with pytest.raises(AssertionError, match="both sides"):
        assert_apart(np.array([1, 2]), np.array([2, 3]))


@pytest.mark.parametrize("scheme", ["crossfit", "holdout"])
def test_held_out_values_change_no_prediction(scheme, tmp_path):
    """Neither the later records nor the test owners are in the market, the totals, the towers or the intervals."""
    config, records, _ = read(hires(900), layers={"scheme": scheme, "folds": 2}, embeddings=True)

    def trial(read, name):
        (tmp_path / name / "feature_repo").mkdir(parents=True)
        measures = PriceMeasures(manifest_for(read, config, tmp_path).decay)
        return Trial.run(read, config, measures, Workdir(tmp_path / name), tmp_path / name / "trial")

    first = trial(records, "a")
    rows, value = np.concatenate(list(first.held_out.values())), records.table["value"].to_numpy().copy()
    value[rows] *= 3
    table = Shards.of(
        records.table.read().set_column(records.table.column_names.index("value"), "value", pa.array(value))
    )
    second = trial(type(records)(table, records.cutoff, records.habits, [], []), "b")
    (levels, quotes), (levels_after, quotes_after) = first.levels(rows), second.levels(rows)
    for method in levels:
        np.testing.assert_allclose(levels[method], levels_after[method], rtol=1e-6)
    np.testing.assert_allclose(quotes.half_width, quotes_after.half_width, rtol=1e-6)
    assert first.fit.ledger.vectors and not np.array_equal(levels["tailored"], levels["market"])


def test_undated_records_are_dealt_by_id():
    frame = hires(400).assign(position=np.arange(400) % 50)
    _, records, _ = read(frame, records={"time": None, "id": "position"})
    dealt = records.table.read().to_pandas()
    assert dealt.groupby("context_position").time.nunique().max() == 1 and dealt.time.nunique() >= 8


@pytest.mark.parametrize("time", ["filled_at", None])
def test_random_values_are_no_better_than_the_baseline(tmp_path, time):
    """With no time, leave-one-out means would let the trees work each row's value out."""
    frame = hires(1_500).assign(salary=np.random.default_rng(0).lognormal(11, 0.4, 1_500))
    report = recsys.run(price_config(frame, tmp_path, records={"time": time}))
    later = report.splits["later"]
    assert "no better than the baseline" in later.verdict
    assert later.methods["tailored"].error < 1.2 * later.methods["median"].error


def test_the_order_of_rows_does_not_matter():
    frame = hires(300)
    assert read(frame)[1].table.read() == read(frame.sample(frac=1, random_state=0))[1].table.read()


@pytest.mark.parametrize("seed", range(3))
def test_the_case_query_and_both_stores_agree(seed, tmp_path):
    random, rows = np.random.default_rng(seed), 150

    def some(values):
        return pd.Series(random.choice(values, rows)).where(random.random(rows) > 0.2)

    frame = pd.DataFrame(
        {
            "company": some(list("abcdef")),
            "thing": some(list("tuvw")),
            "filled_at": day(random.integers(12, size=rows)),
            "salary": random.integers(-50, 100, rows),
            "city": some(list("xyz")),
            "years": some(np.arange(12.0)),
            "title": some(["a b", "c d", "e", "f g", "h"]),
            "perks": some(["p", "p, q", "q, r", ""]),
        }
    )
    context = {"city": "category", "years": "number", "title": "text", "perks": "set"}
    records = {"id": "thing", "context": context, "crosses": [["city", "perks"]], "time": "filled_at" if seed else None}
    config = price_config(frame, tmp_path, records=records, log=False)
    recsys.run(config)
    comparisons = recsys.verify(config)
    assert len(comparisons) == 4 and [each.examples for each in comparisons] == [[]] * 4


def test_a_small_owner_borrows_from_those_that_hire_for_the_same_things(tmp_path):
    """Owners 0 to 99 hire in twenty cities and pay above the market. The rest hire in others, and pay below."""
    random = np.random.default_rng(0)
    owner = np.r_[random.integers(1, 199, 4_000), 0, 199]
    frame = hires(len(owner)).assign(company=owner, city=random.integers(20, size=len(owner)) + 20 * (owner >= 100))
    config, records, _ = read(frame, records={"context": {"city": "category"}}, embeddings=True)
    number = records.table["owner"].cast("int64").to_numpy()
    residual = np.select([np.isin(number, [0, 199]), number < 100], [0, 0.2], -0.2)
    past = past_of(records.table, residual, np.ones(len(owner), bool), records.cutoff, config)
    write_peers(past, np.array([records.cutoff]), config, manifest_for(records, config, tmp_path).vocabulary, tmp_path)
    peers = pd.read_parquet(tmp_path / "vectors" / "owners").set_index("id_text").peer_residual
    assert peers["0"] > 0.15 and peers["199"] < -0.15


def test_tenure_is_cut_off_at_as_of():
    frame = hires(20).assign(filled_at=day(0), years_seen=np.arange(20) / 4, years_at_exit=np.arange(20) / 4)
    config = Project.open(price_config(frame, tenure={"at_least": "years_seen", "at_most": "years_at_exit"})).config
    known = read_records(config, Path(), day(400).value // 1_000).table.read().to_pandas()
    assert known.at_least.max() == pytest.approx(400 / 365.25) and np.isfinite(known.at_most).sum() == 5


def test_censoring_does_not_bias_the_survival_model():
    random = np.random.default_rng(0)
    lever, watched = random.normal(size=5_000), random.uniform(0, 3, 5_000)
    years = np.exp(1 + 0.5 * lever + random.normal(0, 0.7, 5_000))
    spells = Spells.of(
        np.where(years < watched, np.floor(years), watched),
        np.where(years < watched, np.minimum(np.ceil(years), watched), np.inf),
    )
    fitted = fit_log_linear(sparse.csr_array((5_000, 0)), lever, spells)
    assert (fitted.intercept, fitted.slope, np.exp(fitted.log_spread)) == pytest.approx((1, 0.5, 0.7), abs=0.05)


def test_concordance_counts_only_pairs_whose_order_is_sure():
    least, most = np.array([0.0, 1, 1.5, 5]), np.array([1, 2, np.inf, np.inf])
    assert concordance(np.array([2.0, 1, 3, 2]), least, most, np.arange(4)).value == (0 + 1 + 0.5 + 1) / 4
    assert concordance(np.zeros(2), least[2:], most[2:], np.arange(2)) is None
