"""The service's answers, its limits and its guards."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recsys.serving import app, bodies
from tests.markets import command
from tests.servers import served

JOB = {"type_of_work": "photography", "budget": 400}


@pytest.fixture(scope="module")
def ranking(trained):
    with served(trained) as client:
        yield client


@pytest.fixture(scope="module")
def pricing(priced):
    with served(priced) as client:
        yield client


def rows_of(path):
    return json.loads(pd.read_csv(path).to_json(orient="records"))


def test_http_python_and_batch_give_the_same_lists(trained, ranking, recommender):
    batch = recommender.score(trained.parent / "new_jobs.csv", top=7).astype({"job_id": int})
    for job in rows_of(trained.parent / "new_jobs.csv")[:20]:
        answer = ranking.post("/recommend", json={"request": job, "top": 7}).json()
        items = [(each["id"], each["score"]) for each in answer["items"]]
        for frame in (recommender.recommend(job, top=7), batch[batch.job_id == job["job_id"]]):
            assert items == list(zip(frame.freelancer_id, frame.score, strict=True))
        assert answer["release"] == "r1" and len(items) == 7


def test_http_python_and_batch_give_the_same_prices(priced, pricing, pricer):
    batch = pricer.score(priced.parent / "new_positions.csv", offers=[65_000, 75_000])
    for record, (_, row) in zip(rows_of(priced.parent / "new_positions.csv")[:20], batch.iterrows(), strict=False):
        answer = pricing.post("/price", json={"record": record, "offers": [65_000, "$75,000"]}).json()
        names = ["market", "tailored", "delta", "low", "high"]
        for expected in (row, pricer.price(record, [65_000, 75_000]).iloc[0]):
            assert [answer[name] for name in names] == pytest.approx(expected[names].tolist(), rel=1e-9)
            assert answer["tenure"] == [
                {"offer": each, "years": pytest.approx(expected[f"tenure_at_{each}"])} for each in (65_000, 75_000)
            ]
    plain = pricing.post("/price", json={"record": record}).json()
    assert [each["offer"] for each in plain["tenure"]] == [plain["market"], plain["tailored"]]


def test_values_are_read_as_a_files_are(ranking):
    def items(**request):
        return ranking.post("/recommend", json={"request": request}).json()["items"]

    clean = items(type_of_work="photography", budget=1200, skills=["photography 1", "photography 2"], client_id=3)
    assert clean == items(
        **{"Type of work": " Photography"}, budget="$1,200.00", skills="photography 2; photography 1", client_id="3"
    )


def test_candidates_and_exclusions(ranking, recommender):
    given = ["17", {"id": "18", "bid": 90}, "never seen", "19"]
    items = ranking.post(
        "/recommend", json={"request": JOB, "candidates": given, "exclude": [19], "explain": True}
    ).json()["items"]
    expected = recommender.recommend(JOB, candidates=given, exclude=["19"], explain=True)
    assert [list(each.values()) for each in items] == expected.drop(columns="rank").to_numpy().tolist()
    assert {each["id"] for each in items} == {"17", "18", "never seen"}
    assert ranking.post("/recommend", json={"request": JOB, "candidates": []}).json()["items"] == []


def test_reasons_are_true_and_in_the_users_terms(ranking, recommender):
    items = ranking.post("/recommend", json={"request": JOB, "explain": True, "top": 20}).json()["items"]
    checked = 0
    for item in items:
        facts = recommender.lookup(item["id"], JOB)["type_of_work=photography"]
        for reason in (each for each in item["reasons"] if each.endswith("with type_of_work photography")):
            numbers, kind = [float(each) for each in re.findall(r"\d[\d.]*", reason)], reason.split()[0]
            if kind == "rating":
                assert numbers == pytest.approx([facts["rating_mean"], facts["rating_count"]], abs=0.006)
            elif kind in ("hired", "messaged"):
                assert numbers == pytest.approx(
                    [facts[f"{kind}_mean"] * facts[f"{kind}_count"], facts[f"{kind}_count"]]
                )
            else:
                assert reason.startswith(f"{facts['interactions']} job")
            checked += 1
    assert checked >= 5 and all(1 <= len(each["reasons"]) <= 3 for each in items[:10])


def test_features(ranking, recommender, pricing, pricer):
    answer = ranking.post("/features", json={"ids": [17, "nobody"], "context": JOB}).json()
    assert answer == {"release": "r1", "features": {"17": recommender.lookup(17, JOB), "nobody": None}}
    assert pricing.post("/features", json={"ids": ["Company 1"]}).json()["features"] == {
        "Company 1": pricer.lookup("company 1")
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "request: Field required"),
        ({"request": {"budget": "lots"}}, 'request.budget: "lots" is not a number'),
        ({"request": {"budget": {"amount": 4}}}, "request.budget: Input should be text, a number"),
        ({"request": {"budgt": 4}}, 'no column "budget"'),
        ({"request": {"posted_at": "soon"}}, 'request.posted_at: "soon" is not a date'),
        ({"request": {}, "top": 0}, "top: Input should be greater than or equal to 1"),
        ({"request": {}, "top": bodies.MAX_TOP + 1}, "top: Input should be less"),
        ({"request": {}, "top": 101, "explain": True}, "top: with explain"),
        ({"request": {}, "tops": 3}, "tops: Extra inputs"),
        ({"request": {}, "exclude": [1] * (bodies.MAX_ITEMS + 1)}, "exclude: List should have at most"),
        ({"request": {}, "candidates": ["1", {"id": "2", "bid": "low"}]}, 'candidates[1].bid: "low" is not a number'),
        ({"request": {}, "candidates": [{"bid": 3}]}, "candidates[0].freelancer_id: the id is empty"),
        (b'{"request": ', "body: Invalid JSON"),
        (b'{"request": {"budget": NaN}}', "request.budget"),
        (b'{"request": {"title": "\\ud800"}}', "body: Invalid JSON"),
        (b"[" * 100_000, "body: Invalid JSON"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_body_names_its_field(ranking, body, message):
    response = ranking.post("/recommend", content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == 422 and message in response.json()["detail"]


def test_limits_on_size_and_rate(ranking, monkeypatch):
    assert ranking.post("/recommend", json={"request": {"title": "a" * bodies.MAX_BODY_BYTES}}).status_code == 413
    monkeypatch.setattr(app, "MAX_IN_FLIGHT", 0)
    assert ranking.post("/recommend", json={"request": {}}).status_code == 429


def test_the_other_tasks_endpoint_says_so(ranking, pricing):
    assert "Call /recommend" in ranking.post("/price", json={"record": {}}).json()["detail"]
    assert "Call /price" in pricing.post("/recommend", json={"request": {}}).json()["detail"]


def test_the_spec_shows_the_users_own_fields(ranking, pricing):
    def fields(client, body, field):
        return list(
            client.get("/openapi.json").json()["components"]["schemas"][body]["properties"][field]["properties"]
        )

    assert fields(ranking, "RecommendBody", "request") == [
        "client_id",
        "job_id",
        "type_of_work",
        "skills",
        "region",
        "budget",
        "title",
        "posted_at",
    ]
    assert fields(pricing, "PriceBody", "record") == ["company", "title", "city", "years", "filled_at"]
    assert ranking.get("/docs").is_success


@pytest.mark.parametrize("service", ["ranking", "pricing"])
def test_schemathesis_finds_no_server_error(service, request, tmp_path):
    url = request.getfixturevalue(service).base_url.join("/openapi.json")
    options = (
        "--checks not_a_server_error,response_schema_conformance --max-examples 60 --seed 1 --phases coverage,fuzzing"
    )
    done = subprocess.run(
        [Path(sys.executable).with_name("st"), "run", str(url), *options.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and re.search(r"\d{3,} generated", done.stdout), done.stdout


def test_metrics(trained):
    def read_after_three_requests():
        for request in (JOB, {"type_of_work": "llama care"}, {"budget": "x"}):
            client.post("/recommend", json={"request": request})
        return dict(line.rsplit(" ", 1) for line in client.get("/metrics").text.splitlines() if line[0] != "#")

    with served(trained) as client:  # its counts may start from those of this process's other services
        before, lines = read_after_three_requests(), read_after_three_requests()
    expected = {
        'recsys_requests_total{endpoint="/recommend",status="200"}': 2,
        'recsys_requests_total{endpoint="/recommend",status="422"}': 1,
        'recsys_request_seconds_count{endpoint="/recommend"}': 3,
        'recsys_fallbacks_total{kind="no_history"}': 1,
        'recsys_fallbacks_total{kind="new_user"}': 1,
    }
    assert {name: float(lines[name]) - float(before[name]) for name in expected} == expected
    assert lines['recsys_release{release="r1",role="live"}'] == "1.0"
    assert 0 < float(lines["recsys_store_age_seconds"]) < float(lines["recsys_data_age_seconds"])


def test_a_token_guards_all_data(trained):
    with served(trained, token="sesame") as client:
        for method, path in [("POST", "/recommend"), ("POST", "/features"), ("GET", "/form"), ("GET", "/metrics")]:
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
                assert client.request(method, path, headers=headers).status_code == 401
        assert client.post("/recommend", json={"request": {}}, headers={"Authorization": "Bearer sesame"}).is_success
        assert client.get("/healthz").json() == {"release": "r1", "is_current": True}


@pytest.mark.parametrize("header", [{"Host": "shop.example"}, {"Origin": "https://shop.example"}])
def test_with_no_token_other_sites_are_refused(ranking, header):
    assert ranking.post("/recommend", json={"request": {}}, headers=header).status_code == 403


def test_another_host_needs_a_token(trained, capsys, monkeypatch):
    monkeypatch.delenv("RECSYS_TOKEN", raising=False)
    status, _, err = command(capsys, "serve", trained, "--host", "0.0.0.0")
    assert status == 2 and "RECSYS_TOKEN" in err and "--no-auth" in err
