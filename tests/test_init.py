"""`recsys init`, on files with planted faults."""

import numpy as np
import pandas as pd
import pytest
import yaml

from recsys.project import Project
from recsys.simulate.demo import FREELANCE
from recsys.tables.records import read_records
from tests.markets import command, day, hires, history_of


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Saves the tables, and returns the config that is drafted for them and what was said."""
    monkeypatch.chdir(tmp_path)

    def draft(*options, runs=True, **tables):
        for name, frame in tables.items():
            frame.to_csv(f"{name}.csv", index=False)
        status, _, said = command(capsys, "init", *(f"{name}.csv" for name in tables), *options)
        assert status == 0 and ("does not run yet" not in said) == runs, said
        return yaml.safe_load((tmp_path / "recsys.yaml").read_text()), said

    return draft


@pytest.fixture
def market(tmp_path):
    folder = FREELANCE.write(tmp_path / "market", 4_000).parent
    return {name: pd.read_csv(folder / f"{name}.csv") for name in ("freelancers", "applications", "jobs")}


def records():
    return read_records(Project.open("recsys.yaml").config, Project.open("recsys.yaml").folder).table


def test_a_marketplace_gets_its_roles_whatever_the_order_of_the_files(init, market):
    config, _ = init(**market)
    assert [config[name]["source"] for name in ("requests", "interactions", "items")] == [
        "jobs.csv",
        "applications.csv",
        "freelancers.csv",
    ]
    assert [config["requests"][key] for key in ("id", "time", "user")] == ["job_id", "posted_at", "client_id"]
    assert config["requests"]["context"] == {
        "type_of_work": "category",
        "skills": "set",
        "region": "category",
        "budget": "number",
        "title": "text",
    }
    feedback = config["interactions"]["feedback"]
    assert feedback["hired"] == {"known_at": "hired_at", "settles_after": "30d"} and config["target"][0] == "hired"
    assert feedback["rating"] == {"known_at": "completed_at"} and feedback["messaged"]["delay"]
    assert len(history_of("recsys.yaml").interactions) == len(market["applications"])


def test_columns_that_give_the_target_away_are_left_out(init, market):
    jobs, rows, people = market["jobs"], market["applications"], market["freelancers"]
    won = rows[rows.hired == True]  # noqa: E712
    jobs["pick"] = jobs.job_id.map("person " + won.groupby("job_id").freelancer_id.first().astype(str))
    rows["contract_price"] = rows.bid.where(rows.hired == True)  # noqa: E712
    people["experience"] = people.freelancer_id.map(won.freelancer_id.value_counts()).fillna(0)
    rows["price_paid"] = rows.contract_price.fillna(0)
    config, said = init(**market)
    for name in ("pick", "contract_price", "price_paid", "experience"):
        assert f'Likely leak: "{name}"' in said and name not in str(config)
    assert "freelancers.csv are undated" in said


def test_an_event_log(init):
    random = np.random.default_rng(0)
    events = pd.DataFrame(
        {
            "productId": random.integers(30, size=600),
            "userId": random.integers(50, size=600),
            "ts": np.arange(600) + 1_700_000_000,
            "event": random.choice(["view", "view", "purchase"], 600),
        }
    )
    config, said = init(events=events.assign(brand="brand " + (events.productId % 3).astype(str)))
    assert [config["interactions"][key] for key in ("user", "item", "time")] == ["userId", "productId", "ts"]
    assert config["target"] == ["purchase"] and '"brand" describes the item' in said
    assert (
        history_of("recsys.yaml").interactions["purchase_value"].to_numpy().sum() == (events.event == "purchase").sum()
    )


def test_salaries_with_a_leak_two_units_and_a_constant_time(init):
    frame = hires(600).assign(filled_at=day(0), gender=["f", "m"] * 300, period=["Hour", *["Year"] * 9] * 60)
    frame["salary"] = frame.salary.where(frame.period == "Year", frame.salary // 2_000)
    frame["withheld"] = frame.salary * 0.3
    config, said = init(pay=frame)
    assert (config["records"]["value"], config["records"]["owner"]) == ("salary", "company")
    assert {"title", "city", "years"} <= set(config["records"]["context"]) and "gender" not in str(config)
    for warning in ('Likely leak: "withheld"', "may mix units", '"filled_at" is constant'):
        assert warning in said
    assert records()["value"].to_numpy().sum() == frame.salary[frame.period == "Year"].sum()


def test_hand_typed_values_are_declared_and_awkward_names_survive(init):
    frame = hires(300)[["salary", "city"]].astype(str)
    frame.loc[:1, "salary"] = ["ask: me", "2000-3400"]
    config, said = init("--value", 'Prix (€)\n"net"', pay=frame.set_axis(['Prix (€)\n"net"', "no"], axis=1))
    assert config["records"]["source"]["missing"] == ["ask: me", "2000-3400"] and "count as empty" in said
    assert config["records"]["context"] == {"no": "category"} and len(records()) == 298


def test_an_ambiguous_date_is_left_for_the_user(init, tmp_path):
    frame = pd.DataFrame(
        {"price": np.arange(40) + 10, "date": [f"0{1 + row % 9}/0{1 + row % 4}/2024" for row in range(40)]}
    )
    assert "Set date_order: dmy or date_order: mdy" in init(sales=frame, runs=False)[1]
    (config := tmp_path / "recsys.yaml").write_text(config.read_text().replace("# date_order", "date_order"))
    assert len(records()) == 40


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "Name one with --value"),
        ("a,b\n", "no rows"),
        ("user_id,item_id\n1,1\n1,2\n2,1\n", "has no date"),
    ],
)
def test_what_cannot_be_drafted_says_why(tmp_path, capsys, text, message):
    (tmp_path / "rows.csv").write_text(text)
    status, _, said = command(capsys, "init", tmp_path / "rows.csv", "--out", tmp_path / "recsys.yaml")
    assert status == 2 and message in said and not (tmp_path / "recsys.yaml").exists()


def test_a_config_is_never_replaced(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("mine")
    assert command(capsys, "init", "x.csv", "--out", tmp_path / "mine.yaml")[0] == 2
    assert (tmp_path / "mine.yaml").read_text() == "mine"


def test_a_status_with_later_stages_and_a_rating_with_no_date(init, market):
    rows = market["applications"]
    rows["state"] = np.select([rows.rating.notna(), rows.pop("hired")], ["Completed", "Hired"], "Rejected")
    config, said = init(**market | {"applications": rows.drop(columns="completed_at")})
    assert (
        config["interactions"]["feedback"]["rating"] == {"known_at": "hired_at", "delay": "7d"} and '"rating"' in said
    )
    assert np.nansum(history_of("recsys.yaml").interactions["hired_value"]) == (rows.state != "Rejected").sum()


def test_no_target_is_guessed_from_a_flag_of_unknown_meaning(init, market):
    rows = market["applications"][["job_id", "freelancer_id", "applied_at", "hired"]].rename(
        columns={"hired": "is_mobile"}
    )
    config, said = init(**market | {"applications": rows})
    assert "target" not in config and "every row counts as one" in said
