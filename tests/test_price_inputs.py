"""Price files as they really come."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.project import Project
from recsys.simulate import salaries
from recsys.tables.records import read_records
from tests.markets import hires, price_config

UNJUDGED = {"evaluation": {"later_share": 0, "owner_share": 0}}
TENURE = {"at_least": "years_seen", "at_most": "years_at_exit"}


def run(frame, folder, **settings):
    config = price_config(frame, folder, **settings)
    return " ".join(recsys.run(config).notes), recsys.load(config)


def read(frame, **settings):
    return read_records(Project.open(price_config(frame, **settings)).config, Path())


def test_empty_zero_and_negative_values_are_left_out_and_counted():
    frame = hires(10).assign(salary=[None, 0, -5, *range(1, 8)])
    records = read(frame)
    assert len(records.table) == 7
    assert [
        '1 row with no "salary"' in records.notes[0],
        '2 rows whose "salary" is zero or negative' in records.notes[1],
    ] == [True] * 2
    assert len(read(frame, log=False).table) == 9


def test_negative_values_are_fine_without_logarithms(tmp_path):
    frame = hires(800).assign(salary=lambda rows: rows.salary - 100_000)
    quotes = run(frame, tmp_path, log=False, **UNJUDGED)[1].score(frame.drop(columns="filled_at"))
    assert (quotes.tailored < 0).any() and np.corrcoef(quotes.tailored, frame.salary)[0, 1] > 0.9


@pytest.mark.parametrize("log", [True, False])
def test_one_absurd_price_moves_no_other(tmp_path, log):
    frame = hires(800)
    slip = frame.tail(1).assign(salary=150 * frame.salary.median())
    new = pd.concat([slip, frame.tail(100)]).drop(columns="filled_at")
    clean = run(frame, tmp_path / "a", log=log, **UNJUDGED)[1].score(new)
    notes, model = run(pd.concat([frame, slip]), tmp_path / "b", log=log, **UNJUDGED)
    change = np.abs(np.log(model.score(new).tailored / clean.tailored))
    assert 'Left out 1 row whose "salary" is absurdly far' in notes
    assert change.iloc[0] < 0.05 and change.mean() < 0.02  # no more than another seed would


def test_hourly_and_yearly_wages_are_pointed_out(tmp_path):
    frame = hires(400)
    assert "mix units" not in run(frame, tmp_path / "a", **UNJUDGED)[0]
    frame["salary"] = np.where(np.arange(400) % 10, frame.salary, frame.salary // 2_080)
    assert "may mix units, such as hourly and yearly pay: 40 values" in run(frame, tmp_path / "b", **UNJUDGED)[0]


@pytest.mark.parametrize(
    "quoted",
    [
        "$120,000",
        "$120k - 150k",
        "120,000 USD",
        "EUR 120.000",
        "120 000 €",
        "120-150K",
        "120000",
        "£45 to 60",
        "45/hour",
        "$1.2 million",
        "45.50 hourly",
        "1200 pcm",
        "65 thousand",
        "$90,000 - $120,000",
        "90,000 - 120,000 USD",
    ],
)
def test_money_in_text_is_masked(quoted):
    frame = hires(1).assign(title=f"level 3 engineer, pays {quoted} in 2024")
    assert read(frame).table["context_title"][0].as_py().split() == ["level", "3", "engineer,", "pays", "in", "2024"]


def test_masking_keeps_a_grade():
    frame = hires(2).assign(title=["level 3 $90,000", "level 2 - 90,000 USD"])
    assert sorted(each.split()[1] for each in read(frame).table["context_title"].to_pylist()) == ["2", "3"]


def test_a_slipped_digit_does_not_become_the_next_quote(tmp_path):
    frame = hires(800)
    job = frame[frame.company == frame.company.mode()[0]].tail(1)
    _, model = run(frame.drop(job.index), tmp_path, **UNJUDGED)
    before = model.price(job.drop(columns="filled_at")).tailored.item()
    config = price_config(pd.concat([frame.drop(job.index), job.assign(salary=10 * job.salary)]), tmp_path)
    recsys.materialize(config)
    assert recsys.load(config).price(job.drop(columns="filled_at")).tailored.item() == pytest.approx(before, rel=0.3)


def test_materialize_refuses_a_change_of_unit(tmp_path):
    run(hires(200), tmp_path, **UNJUDGED)
    with pytest.raises(recsys.InputError, match="If the unit has changed"):
        recsys.materialize(price_config(hires(200).assign(salary=lambda rows: 100 * rows.salary), tmp_path))


def test_one_owners_interval_is_calibrated_on_rows_that_were_held_out(tmp_path):
    random = np.random.default_rng(0)
    frame = hires(2_000).assign(
        company="ours", title=[" ".join(map(str, random.integers(300, size=8))) for _ in range(2_000)]
    )
    quotes = run(frame[:1_400], tmp_path, **UNJUDGED)[1].score(frame[1_400:])
    assert 0.72 < quotes.salary.between(quotes.low, quotes.high).mean() < 0.88


def test_an_exit_with_no_lower_bound_is_exact():
    table = read(hires(2).assign(years_seen=[None, 1], years_at_exit=[3, None]), tenure=TENURE).table
    assert sorted(zip(table["at_least"].to_pylist(), table["at_most"].to_pylist(), strict=True)) == [
        (1, np.inf),
        (3, 3),
    ]


def test_a_context_that_copies_the_value_is_a_likely_leak(tmp_path):
    frame = hires(300).assign(years=lambda rows: rows.salary / 12)
    assert 'Likely leak: "years" follows "salary"' in run(frame, tmp_path, **UNJUDGED)[0]


@pytest.mark.parametrize("company", [None, "", "only one"])
def test_files_with_no_owner_or_one(tmp_path, company):
    frame = hires(300).assign(company=company)
    roles = {} if company is not None else {"owner": None}
    notes, model = run(frame, tmp_path, records=roles)
    quotes = model.score(frame.drop(columns="filled_at"))
    assert np.corrcoef(quotes.market, frame.salary)[0, 1] > 0.8
    assert (quotes.delta == 0).all() != bool(company) and ("no owner" in notes) != bool(company)
    assert [each.differences for each in recsys.verify(price_config(frame, tmp_path, records=roles))] == [0] * 4


def test_records_with_no_owner_are_never_pooled(tmp_path):
    frame = hires(400)
    frame.loc[::4, "salary"] *= 2
    frame.loc[::4, "company"] = None
    notes, model = run(frame, tmp_path, **UNJUDGED)
    assert "100 records with no owner" in notes and (model.score(frame[::4]).delta == 0).all()


@pytest.mark.parametrize("rows", [10, 40])
@pytest.mark.parametrize("scheme", ["crossfit", "holdout"])
def test_a_few_rows_give_a_simple_model(tmp_path, rows, scheme):
    notes, model = run(hires(rows), tmp_path, layers=scheme, tenure=TENURE, embeddings=True)
    assert "No second layer" in notes and "No tenure model" in notes and "too few" in notes
    assert model.score(hires(rows)).tailored.between(3e4, 3e5).all()
    with pytest.raises(recsys.InputError, match="need a tenure model"):
        model.price({}, offers=[1])


def test_one_value_one_time_and_no_context(tmp_path):
    frame = hires(300).assign(salary=50_000, filled_at="2024-01-01")
    _, model = run(frame, tmp_path, records={"context": {}})
    assert model.price({"company": "company 1"}).tailored[0] == pytest.approx(50_000)


def test_the_report_says_when_pay_and_tenure_are_unrelated(tmp_path):
    frame = salaries.simulate(1_500, tenure_slope=-1).positions.to_pandas()
    config = price_config(frame, tmp_path, tenure=TENURE, **UNJUDGED)
    assert "shows no association" in recsys.run(config).tenure.verdict
    assert (np.diff(recsys.load(config).score(frame[:50], offers=[5e4, 1e5, 2e5]).iloc[:, -3:]) >= 0).all()


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (hires(5), {}, "It takes 10 records"),
        (
            hires(20).assign(years_seen=2, years_at_exit=1),
            {"tenure": TENURE},
            'row 1: the tenure is below "years_seen"',
        ),
        (hires(20), {"records": {"context": {"salary": "number"}}}, '"salary" is the value'),
        (hires(20), {"layers": {"shares": [0.5, 0.1, 0.1]}}, "shares are"),
        (hires(20), {"records": {"context": {"rate": {"kind": "number", "sql": "salary / 2"}}}}, 'reads "salary"'),
        (hires(20), {"task": "prise"}, "Write task: rank or task: price"),
    ],
)
def test_mistakes_are_named(tmp_path, frame, settings, message):
    with pytest.raises(recsys.InputError, match=message):
        run(frame, tmp_path, **settings)
