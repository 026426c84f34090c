"""Prices, on simulated salaries and rentals whose truth is known."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from feast import FeatureStore

import recsys
from recsys.simulate import rentals, salaries
from tests.conftest import SALARY_ROWS
from tests.markets import command

JOB = {"title": "senior designer", "city": "austin", "years": 7}
OUTPUTS = ["market", "tailored", "delta", "low", "high"]


@pytest.fixture(scope="module")
def truth():
    return salaries.simulate(SALARY_ROWS)


@pytest.fixture(scope="module")
def report(priced):
    return json.loads((priced.parent / ".recsys/releases/r1/report.json").read_text())


@pytest.fixture
def own_copy(priced, tmp_path):
    return shutil.copytree(priced.parent, tmp_path / "salaries", symlinks=True) / priced.name


def test_the_market_is_recovered(pricer, truth):
    market = pricer.score(truth.new_positions.to_pandas()).market
    assert np.abs(np.log(market / truth.new_market)).mean() < 0.06


def test_company_effects_are_recovered(pricer, truth):
    sizes = truth.positions.to_pandas().company.value_counts()
    companies = sizes.index[sizes >= 10]
    quotes = pricer.score(pd.DataFrame({"company": companies, **JOB}))
    found, planted = np.log(quotes.tailored / quotes.market), companies.map(truth.company_effect).to_numpy(float)
    assert np.corrcoef(found, planted)[0, 1] > 0.9
    assert np.polyfit(planted, found, 1)[0] == pytest.approx(1, abs=0.15)
    assert quotes.market.nunique() == 1
    np.testing.assert_allclose(quotes.delta, quotes.tailored - quotes.market)


def test_the_tenure_slope_is_recovered(pricer, truth, report):
    assert report["tenure"]["slope"]["value"] == pytest.approx(salaries.TENURE_SLOPE, abs=0.25)
    new = pricer.score(truth.new_positions.to_pandas())
    quotes = pricer.score(new.assign(less=new.market / 1.1, more=new.market * 1.1), offers=["less", "more"])
    slope = np.log(quotes.tenure_at_more / quotes.tenure_at_less).mean() / np.log(1.21)
    assert slope == pytest.approx(salaries.TENURE_SLOPE, abs=0.3)
    figures = {name: each["value"] for name, each in report["tenure"]["concordance"].items()}
    assert figures["tenure model"] > figures["title only"] > figures["constant"] == 0.5


def test_tenure_never_falls_as_the_offer_rises(pricer, truth):
    years = pricer.score(truth.new_positions.to_pandas(), offers=np.geomspace(1e3, 1e7, 150).round()).iloc[:, -150:]
    assert (np.diff(years) >= 0).all() and (years.iloc[:, -1] > years.iloc[:, 0]).all()


def test_the_evaluation(report):
    later, unseen = (report["splits"][name] for name in ("later", "new_owners"))
    errors = {name: each["log_error"]["value"] for name, each in later["methods"].items()}
    assert (
        0.06 < errors["tailored"] < errors["single model"] < errors["market"] < errors["median"]
    )  # noise alone is 0.064
    assert unseen["methods"]["tailored"] == unseen["methods"]["market"]
    for split in (later, unseen):
        assert abs(split["coverage"]["value"] - 0.8) < 0.03 + split["coverage"]["margin"]


def test_strangers_get_the_market_and_a_wider_interval(pricer):
    quotes = pricer.score(pd.DataFrame({"company": ["nobody", None, "company 1", "  COMPANY 1 "], **JOB}))
    width = quotes.high / quotes.low
    assert quotes.delta[:2].tolist() == [0, 0] and width[0] == width[1] > width[2] > 1
    assert quotes.tailored[2] == quotes.tailored[3] != quotes.market[2]


def test_unseen_and_missing_contexts_get_finite_prices(pricer):
    quotes = pricer.price(
        pd.DataFrame([{"title": "llama wrangler", "city": "oslo", "years": 1e9}, {"company": "company 1"}])
    )
    assert quotes[OUTPUTS].notna().all(axis=None) and quotes.tailored.between(2e4, 4e5).all()


def test_a_record_gets_one_price_alone_in_a_batch_and_after_a_reload(priced, pricer, truth):
    new = truth.new_positions.to_pandas()
    new["filled_at"] = pd.Series(pd.date_range("2018-06-01", "2025-06-01", periods=len(new)))
    batch = pricer.score(new)
    pd.testing.assert_frame_equal(recsys.load(priced).score(new.sample(frac=1, random_state=0)).sort_index(), batch)
    alone = pd.concat([pricer.price(new.iloc[[row]]) for row in range(0, len(new), 7)])
    pd.testing.assert_frame_equal(alone, batch[::7], rtol=1e-9)
    assert pricer.score(new[:0]).columns.tolist() == batch.columns.tolist()


def test_a_record_does_not_see_its_own_day(pricer, truth):
    first = truth.positions.to_pandas().groupby("company").head(1)
    assert (pricer.score(first).delta == 0).all()


def test_five_high_salaries_move_tailored_and_not_the_market(own_copy):
    job = {"company": "newco", "filled_at": "2026-01-01", **JOB}
    before = recsys.load(own_copy).price(job).iloc[0]
    earlier = pd.read_csv(own_copy.parent / "new_positions.csv").assign(filled_at="2024-12-15")
    unchanged = recsys.load(own_copy).score(earlier)
    hires = pd.DataFrame(
        {"company": "NewCo", "title": ["data analyst", "recruiter", "designer", "data scientist", "junior designer"]}
    )
    hires = hires.assign(city="denver", years=3, filled_at=pd.date_range("2025-01-05", periods=5).date, years_seen=0)
    hires["salary"] = (1.4 * recsys.load(own_copy).score(hires).market).round()
    source = own_copy.parent / "positions.csv"
    pd.concat([pd.read_csv(source), hires]).to_csv(source, index=False)
    recsys.materialize(own_copy)

    model = recsys.load(own_copy)
    after = model.price(job).iloc[0]
    assert after.market == before.market == before.tailored
    assert 1.25 < after.tailored / after.market < 1.45
    features = model.lookup("NEWCO", {"city": "Denver"})
    assert features["city=denver"]["records"] == 5 and features["overall"]["peer_similarity"] > 0
    assert features["overall"]["residual_mean"] == pytest.approx(np.log(1.4), abs=1e-3)
    pd.testing.assert_frame_equal(model.score(earlier), unchanged, rtol=1e-4)
    assert not any(each.differences for each in recsys.verify(own_copy))


def test_a_stock_feast_client_reads_an_owners_features(priced, truth):
    rows = truth.positions.to_pandas()
    company, city = rows.value_counts(["company", "city"]).index[0]
    own = rows[(rows.company == company) & (rows.city == city)]
    store = FeatureStore(repo_path=str(priced.parent / ".recsys/feature_repo"))

    def read(service):
        return store.get_online_features(
            store.get_feature_service(service),
            [{"company": company, **({"city": city} if service == "by_city" else {})}],
        ).to_dict()

    found = read("by_city")
    assert found["records"] == [len(own)] and found["value_mean"] == pytest.approx([own.salary.mean()])
    assert found["last_value"] == pytest.approx([own[own.filled_at == own.filled_at.max()].salary.mean()])
    assert np.linalg.norm(read("owner_embedding")["embedding"][0]) == pytest.approx(1, abs=1e-4)


def test_the_weekend_premium_is_found_for_the_hosts_who_ask_it(tmp_path):
    market = rentals.simulate(5_000)
    context = {"district": "category", "room": "category", "guests": "number", "weekend": "category"}
    records = {"source": market.nights.to_pandas(), "id": "listing_id", "owner": "host_id", "time": "priced_at"}
    config = {"task": "price", "records": records | {"value": "price", "context": context}, "workdir": str(tmp_path)}
    recsys.run(config | {"evaluation": {"later_share": 0, "owner_share": 0}})
    levels = np.log(recsys.load(config).score(market.new_nights.to_pandas())[["market", "tailored"]])
    premium = levels[1::2].to_numpy() - levels[::2].to_numpy()
    assert premium[:, 0].mean() == pytest.approx(rentals.WEEKEND_PREMIUM / 2, abs=0.04)
    assert np.abs(premium[:, 1] - market.new_premium).mean() < 0.045


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_score_keeps_the_rows_as_they_came(priced, pricer, tmp_path, capsys, ending):
    (tmp_path / "new.csv").write_text(
        "Ref;Company;Title;market;asked\n007;company 1;designer;=1+1;90000\n8;;recruiter;EU;\n"
    )
    out = tmp_path / f"out.{ending}"
    assert (
        command(
            capsys, "score", priced, tmp_path / "new.csv", "--out", out, "--offer", "asked", "--offer", "$80,000.00"
        )[0]
        == 0
    )
    written = pd.read_parquet(out) if ending == "parquet" else pd.read_csv(out, dtype={"Ref": str})
    tenure = [f"tenure_at_{each}" for each in ("market", "tailored", "asked", 80000)]
    assert written.columns.tolist() == ["Ref", "Company", "Title", "market", "asked", "market_2", *OUTPUTS[1:], *tenure]
    assert written.Ref.tolist() == ["007", "8"] and written.market[0] == ("=1+1" if ending == "parquet" else "'=1+1")
    assert written.tenure_at_asked.isna().tolist() == [False, True]
    assert written.tailored[0] == pytest.approx(pricer.price({"company": "company 1", "title": "designer"}).tailored[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score recsys.yaml new_positions.csv --out out.csv --top 3", "--top does not apply to task: price"),
        ("score recsys.yaml new_positions.csv --out out.csv --offer lots", '"lots" is not a number'),
        ("score recsys.yaml new_positions.csv --out out.csv --offer 0", "above zero"),
        ("lookup recsys.yaml nobody", 'has no owner "nobody"'),
    ],
)
def test_mistakes_exit_with_2(priced, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(priced.parent)
    status, out, err = command(capsys, *arguments.split())
    assert (status, out) == (2, "") and message in err


def test_each_task_names_its_own_call(pricer, recommender):
    with pytest.raises(recsys.InputError, match="call price or score"):
        pricer.recommend({})
    with pytest.raises(recsys.InputError, match="call recommend or score"):
        recommender.price({})


def test_sql_prints_the_definition(priced, capsys):
    assert "CASE WHEN past_record.context_city = this_record.context_city" in command(capsys, "sql", priced)[1]
