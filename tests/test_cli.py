import json
import subprocess
import sys

import pandas as pd
import pytest

from recsys.learning.trees import choose_device
from tests.markets import command


def test_the_demo_ends_with_a_shortlist(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "recsys", "demo", tmp_path, "--interactions", "1000"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Release r1 is live" in done.stdout and "Building running totals" in done.stderr
    assert pd.read_csv(tmp_path / "shortlist.csv").groupby("job_id").size().tolist() == [10] * 50
    for prices in ("salaries/offers.csv", "rentals/prices.csv"):
        assert (pd.read_csv(tmp_path / prices).tailored > 0).sum() == 50


def test_the_demo_does_not_replace_a_users_files(tmp_path, capsys):
    (tmp_path / "jobs.csv").write_text("mine")
    assert command(capsys, "demo", tmp_path)[0] == 2
    assert (tmp_path / "jobs.csv").read_text() == "mine"


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet"])
def test_score_writes_what_python_returns(trained, recommender, tmp_path, capsys, ending):
    new, out = trained.parent / "new_jobs.csv", tmp_path / f"out.{ending}"
    assert command(capsys, "score", trained, new, "--out", out, "--top", 4)[0] == 0
    expected = recommender.score(new, top=4)
    written = (
        pd.read_parquet(out)
        if ending == "parquet"
        else pd.read_csv(out, sep=None, engine="python", dtype=dict(expected.dtypes))
    )
    pd.testing.assert_frame_equal(written, expected)


def test_a_spreadsheet_gets_no_formula(trained, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("job_id,budget\n=1+1,5\n-7,5\n007,5\n")
    command(capsys, "score", trained, tmp_path / "new.csv", "--out", tmp_path / "out.csv", "--top", 1)
    assert pd.read_csv(tmp_path / "out.csv", dtype=str).job_id.tolist() == ["'=1+1", "-7", "007"]


def test_a_failed_score_keeps_the_earlier_output(trained, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("job_id,budget\n1,lots\n")
    (tmp_path / "out.csv").write_text("earlier")
    status, _, err = command(capsys, "score", trained, tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert (status, (tmp_path / "out.csv").read_text()) == (2, "earlier")
    assert 'column "budget", row 1: "lots" is not a number' in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere.yaml", "Cannot read the config nowhere.yaml"),
        ("run recsys.yaml --as-of someday", '--as-of: "someday" is not a date'),
        ("run recsys.yaml --as-of 1999-01-01", "no rows to learn from"),
        ("score recsys.yaml new_jobs.csv --out jobs.csv", "would be overwritten"),
        ("score recsys.yaml new_jobs.csv --out out.pdf", "Use .csv, .tsv, .xlsx"),
        ("score recsys.yaml new_jobs.csv --out out.csv --top 0", "top must be"),
        ("lookup recsys.yaml nobody", 'has no item "nobody"'),
        ("lookup recsys.yaml 1 regio=north", 'Did you mean "region"?'),
    ],
)
def test_mistakes_exit_with_2(copied, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(copied.parent)
    status, out, err = command(capsys, *arguments.split())
    assert (status, out) == (2, "") and message in err


def test_cuda_fails_where_there_is_none(copied, capsys):
    if choose_device("auto") == "cuda":
        pytest.skip("this machine has a GPU")
    copied.write_text(copied.read_text() + "device: cuda\n")
    status, _, err = command(capsys, "run", copied)
    assert status == 2 and "no CUDA GPU" in err


def test_json_is_all_that_goes_to_standard_output(copied, capsys):
    assert json.loads(command(capsys, "materialize", copied, "--json")[1])["release"] == "r2"


def test_sql_prints_the_definition(trained, capsys):
    _, out, _ = command(capsys, "sql", trained)
    assert "CASE WHEN past_request.context_type_of_work = this_request.context_type_of_work" in out


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "recsys.yaml"], ["score", "recsys.yaml", "a.csv", "--out", "b.csv"]]
)
def test_help_and_config_errors_import_nothing_heavy(tmp_path, arguments):
    (tmp_path / "recsys.yaml").write_text("task: rank\nrequest: {}")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "recsys", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "pyarrow", "duckdb", "torch", "feast", "xgboost"}
