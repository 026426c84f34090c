"""Every kind of source gives what the plain CSV gives, and every kind of output keeps text as text."""

import gzip
import json
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
import xlsxwriter
import yaml
from python_calamine import CalamineWorkbook

import recsys
from recsys.tables import databases, output, text_files
from tests.markets import JOBS, command, error_of, history_of
from tests.servers import PASSWORD, postgres

HEADER = ["job", "posted", "work", "budget"]
ROWS = [[1, datetime(2024, 1, 1), "Photo", 100.5], [2, datetime(2024, 1, 13), "Café", 1200]]


@pytest.fixture
def reading(files):
    """The config, with this source of jobs."""
    return lambda source: files(source=source)


@pytest.fixture(scope="module")
def postgres_url():
    with postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else f"sqlite:///{tmp_path}/shop.db"
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    pd.DataFrame(ROWS, columns=HEADER).rename(columns={"work": "Work"}).assign(**{"a%b": 1}).to_sql(
        "Order", engine, if_exists="replace"
    )
    return url


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 1, row)
    return str(path)


def assert_clean(reading, source):
    found = history_of(reading(source))
    assert (found.requests.read(), found.notes) == (history_of(reading("jobs.csv")).requests.read(), [])


def test_a_workbook_with_titles_gaps_and_cells_typed_as_text(reading, tmp_path):
    rows = [["Jobs"], [], HEADER, ROWS[0], [], ["2", "13 Jan 2024", "Café", "$1,200.00"]]
    assert_clean(reading, workbook(tmp_path / "jobs.xlsx", Notes=[["Read me"]] * 20, Jobs=rows))


def test_two_sheets_with_the_columns_need_a_choice(reading, tmp_path):
    path = workbook(tmp_path / "jobs.xlsx", Old=[HEADER, ROWS[0]], New=[HEADER, *ROWS])
    assert 'several sheets: "Old", "New".\nName one in requests.source.sheet.' in error_of(reading(path))
    assert 'Did you mean "New"?' in error_of(reading({"path": path, "sheet": "Neww"}))
    assert_clean(reading, {"path": path, "sheet": "new"})


def test_a_number_cell_is_not_read_with_the_text_cells_decimal_comma(reading, tmp_path):
    path = workbook(tmp_path / "jobs.xlsx", Jobs=[HEADER, [*ROWS[0][:3], 1.234], [*ROWS[1][:3], "1.200,50"]])
    assert "is not a number" in error_of(reading(path))


def test_json_lines_whose_keys_and_types_vary(reading, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "ROWS_AT_ONCE", 1)
    rows = [
        dict(zip(HEADER, ROWS[0], strict=True)),
        {"more": {}, "work": "Café", "job": "2", "posted": "2024-01-13", "budget": "1200"},
    ]
    (tmp_path / "jobs.jsonl").write_text("\ufeff" + "\n\n".join(json.dumps(row, default=str) for row in rows))
    assert_clean(reading, "jobs.jsonl")
    (tmp_path / "jobs.jsonl").write_text('{"job": 1}\n{"job": ')
    assert "jobs.jsonl, line 2: this is not a JSON object" in error_of(reading("jobs.jsonl"))


def test_a_pattern_joins_files_of_any_kind_and_names_the_one_at_fault(reading, tmp_path):
    (folder := tmp_path / "jobs").mkdir()
    pd.DataFrame(ROWS[:1], columns=HEADER).to_parquet(folder / "a.parquet")
    (folder / "b.csv.gz").write_bytes(gzip.compress("BUDGET;Job;posted;work\n1200;2;2024-01-13;Café\n".encode()))
    assert_clean(reading, "jobs/*")
    (folder / "c.csv").write_text("job,posted,work,budget\n,,,\n3,2024-01-20,x,lots\n")
    assert error_of(reading("jobs/*")).startswith('jobs/c.csv, column "budget", row 2: "lots"')
    (folder / "c.csv").write_text("job,posted,work,cost\n3,2024-01-20,x,1\n")
    assert 'jobs/c.csv has no column "BUDGET"' in error_of(reading("jobs/*"))


def test_a_parquet_file_that_names_a_column_twice(reading, tmp_path):
    columns = [*map(list, zip(*ROWS, strict=True)), [1, 2]]
    pq.write_table(pa.table(columns, names=[*HEADER, "budget"]), tmp_path / "jobs.parquet")
    assert error_of(reading("jobs.parquet")) == 'Cannot read jobs.parquet: 2 columns are called "budget". Rename one.'


def test_a_row_with_only_other_columns_filled_is_counted(files):
    jobs = JOBS.replace("\n", ",\n").replace("budget,", "budget,note") + ",,,,a total\n,,,,\n"
    assert history_of(files(jobs)).notes == ['jobs.csv: left out 1 row with no "posted".']


def test_a_table_and_a_query_in_chunks(reading, database, monkeypatch):
    monkeypatch.setattr(databases, "ROWS_AT_ONCE", 1)
    monkeypatch.setenv("DATABASE", database)
    assert_clean(reading, {"url": "${DATABASE}", "table": "Order"})
    assert_clean(reading, {"url": database, "query": """SELECT * FROM "Order" WHERE "Work" NOT LIKE '%:x%';"""})
    assert history_of(reading({"url": database, "table": "Order"}) | {"eligible": 'request."a%b" = 1'}).requests
    assert "cannot read the table orders" in error_of(reading({"url": database, "table": "orders"}))


def test_postgresqls_own_types(reading, postgres_url):
    id = UUID(int=5)
    query = f"""
        SELECT '{id}'::uuid AS job, '2024-01-01 02:00+02'::timestamptz AS posted, ARRAY['B', 'a'] AS work,
            1.50::numeric AS budget
        UNION ALL SELECT NULL, now(), NULL, NULL"""
    config = reading({"url": postgres_url, "query": query})
    config["requests"]["context"]["work"] = "set"
    config["interactions"]["source"] = pd.DataFrame(
        {"job": [id], "person": Decimal(7), "applied": date(2024, 1, 2), "hired": True, "hired_at": None}
    )
    (row,) = history_of(config).requests.select(["id", "time", "context_work", "context_budget"]).read().to_pylist()
    assert list(row.values()) == [str(id), datetime(2024, 1, 1), ["a", "b"], 1.5]


def test_no_password_reaches_a_release_or_a_message(postgres_url, tmp_path, capsys):
    query = "SELECT n % 7 AS size, 10 + n % 7 AS price FROM generate_series(1, 60) AS n"
    config = tmp_path / "recsys.yaml"

    def run(source):
        config.write_text(
            yaml.safe_dump(
                {"task": "price", "records": {"source": source, "value": "price", "context": {"size": "number"}}}
            )
        )
        status, out, err = command(capsys, "run", config)
        assert "s3cret" not in out + err
        return status

    assert run({"url": postgres_url, "query": query}) == 0
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.glob(".recsys/**/*") if path.is_file())
    assert run({"url": postgres_url.replace(PASSWORD, "s3cret"), "table": "t"}) == 1
    assert run(postgres_url) == run({"url": postgres_url.replace(PASSWORD, "a@s3cret"), "table": "t"}) == 2
    assert recsys.releases(config)[0].sizes["record"] == 60


def test_a_missing_sqlite_file_is_not_created(reading, tmp_path):
    with pytest.raises(recsys.RecsysError, match="there is no file"):
        history_of(reading({"url": "sqlite:///shop.db", "table": "jobs"}))
    assert not (tmp_path / "shop.db").exists()


def test_workbooks_and_json_lines_keep_text_and_long_ids(tmp_path):
    table = pa.table({"=name": ["=1+1", "{=A1}", "007"], "id": [2**60, 7, None], "score": [0.5, float("nan"), 1]})
    for name in ("out.xlsx", "out.jsonl"):
        assert output.write([table[:1], table[1:]], tmp_path / name) == 3
    cells = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells == [table.column_names, ["=1+1", str(2**60), 0.5], ["{=A1}", 7, ""], ["007", "", 1]]
    rows = [list(json.loads(line).values()) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert rows == [["=1+1", 2**60, 0.5], ["{=A1}", 7, None], ["007", None, 1]]


def test_new_requests_may_be_a_workbook(trained, recommender, tmp_path, capsys):
    jobs = pd.read_csv(trained.parent / "new_jobs.csv")
    path = workbook(tmp_path / "new.xlsx", A=[list(jobs), *jobs[:5].values.tolist()], B=[list(jobs)])
    assert "Name one in --sheet." in command(capsys, "score", trained, path, "--out", tmp_path / "out.jsonl")[2]
    command(capsys, "score", trained, path, "--sheet", "A", "--out", tmp_path / "out.jsonl")
    scored = pd.read_json(tmp_path / "out.jsonl", lines=True, dtype=False)
    pd.testing.assert_frame_equal(scored, recommender.score(jobs[:5]), check_dtype=False)


def test_what_would_lose_or_change_values_is_refused(reading, database, tmp_path):
    (tmp_path / "jobs.tsv").write_text('job\tposted\twork\tbudget\n1\t2024-01-01\t"Big\t1\n2\t2024-01-02\t24"\t2\n')
    assert "row 1: a value that starts with a quote" in error_of(reading("jobs.tsv"))
    (tmp_path / "jobs.jsonl").write_text('{"job": 1}\n{"JOB": 2}')
    assert "Spell the key one way" in error_of(reading("jobs.jsonl"))
    path = workbook(tmp_path / "jobs.xlsx", Jobs=[HEADER, ROWS[0], [2, 100, "x", 1]])
    assert '"100" is not a date' in error_of(reading(path))
    assert "cannot read the query" in error_of(reading({"url": database, "query": 'DROP TABLE "Order"'}))
    assert_clean(reading, {"url": database, "table": "Order"})
