"""From files to the history."""

import pandas as pd
import pytest

from recsys.project import Project
from recsys.tables.requests import RequestReader
from tests.markets import APPLICATIONS, JOBS, config_for, day, error_of, history_of


@pytest.mark.parametrize(
    "jobs",
    [
        "\ufeff" + JOBS.replace("\n", "\r\n"),
        JOBS.replace(",", "\t"),
        "Jobs, as exported\n\n" + JOBS + ",,,\n  \n\n",
        JOBS.replace("job,posted,work", " Job ,POSTED,Work"),
        "job;posted;work;budget\n2;13.01.2024;café ;1.200,00\n1;01.01.2024;photo;100,5\n",
        'job,note,posted,work,budget\n1.0,"a\n""b""",2024-01-01,Photo,$100.50\n2.0,,2024-01-13,Café,"$1,200.00"',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(files, jobs):
    clean, saved = history_of(files()), history_of(files(jobs))
    assert (saved.requests.read(), saved.interactions.read(), saved.notes) == (
        clean.requests.read(),
        clean.interactions.read(),
        [],
    )
    assert clean.requests["context_work"].to_pylist() == ["photo", "café"]
    assert clean.item_ids.to_pylist() == ["007", "7"]


def test_another_encoding_is_asked_for_and_then_read(files):
    assert "requests.source.encoding" in error_of(files(JOBS.encode("cp1252")))
    config = files(JOBS.encode("cp1252"), source={"path": "jobs.csv", "encoding": "cp1252"})
    assert history_of(config).requests["context_work"].to_pylist() == ["photo", "café"]


def test_a_bad_value_is_named_with_its_place_and_its_fix(files):
    assert error_of(files(applications=APPLICATIONS.replace("2024-01-15", "soon"))) == (
        'applications.csv, column "hired_at", row 2: "soon" is not a date (1 such row).\n'
        'Correct it, or add "soon" to interactions.source.missing.'
    )


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        (
            JOBS.replace("budget", "budgets"),
            'no column "budget", which requests.context needs.\nDid you mean "budgets"?',
        ),
        (JOBS + "1,2024-01-05,x,1\n", 'column "job", row 3: "1" is also on row 1'),
        (JOBS + "3,2024-01-05,x,1,200\n", "jobs.csv, line 4: the row does not have the header's 4 columns"),
        (JOBS + '3,2024-01-05,x,"1\n4,2024-01-05,x,1\n', "jobs.csv, line 4: a quote"),
        ("job,posted,work,budget,budget\n1,2024-01-01,a,1,2\n", '2 columns called "budget"'),
        ("", "jobs.csv is empty"),
        ("job,posted,work,budget\n", "no rows to learn from"),
    ],
)
def test_faulty_files(files, jobs, message):
    assert message in error_of(files(jobs))


def test_rows_that_are_left_out_are_counted(files):
    extra = "9,a,2024-01-02,false,\n1,,2024-01-02,false,\n1,b,,false,\n1,c,2250-01-01,false,\n1,007,2024-01-02,true,\n"
    history = history_of(files(applications=APPLICATIONS + extra))
    assert len(history.interactions) == 2
    assert history.notes == [
        'applications.csv: left out 1 row with no "applied".',
        "applications.csv: left out 1 row dated in the future.",
        'applications.csv: left out 1 row with no "person".',
        'applications.csv: left out 1 row whose "job" is not among the requests.',
        '"hired" has no "hired_at" on 1 row, so it is not known there.',
        "Merged 1 interaction that repeated a request and an item.",
    ]


def test_where_and_derived_contexts_see_typed_columns(files):
    context = {"size": {"kind": "category", "sql": "CASE WHEN budget > 200 THEN 'Big' END || month(posted)"}}
    history = history_of(files(where="work <> 'PHOTO' AND job > 0", context=context))
    assert history.requests["context_size"].to_pylist() == ["big1"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("budget >", "cannot read this as SQL"),
        ("true; DROP TABLE x", "one SQL expression"),
        ("job IN (SELECT 1)", "one SQL expression"),
        ("budget + 1", "must be true or false"),
        ("nothing(budget)", "requests.where: Catalog Error"),
        ("item.budget > 1", "cannot read item.budget"),
        ("budgit > 1", 'no column "budgit", which requests.where needs'),
    ],
)
def test_faulty_expressions(files, where, message):
    assert message in error_of(files(where=where))


def test_feedback_may_read_the_request():
    jobs = pd.DataFrame({"job": [1], "posted": day([0]), "delivered": day([0]), "due": day([5]), "closed": day([9])})
    rows = pd.DataFrame({"job": "1.0", "person": ["a", "b"], "applied": day([1, 1]), "delivered": day([4, 6])})
    config = config_for(
        jobs,
        rows,
        feedback={
            "on time": {"sql": "delivered <= due AND requests.delivered < interaction.delivered", "known_at": "closed"}
        },
    )
    interactions = history_of(config).interactions.read()
    assert interactions["on_time_value"].to_pylist() == [1, 0]
    assert interactions["on_time_known_at"].to_pylist() == [day(9)] * 2


def test_an_event_log_must_say_when_an_undated_false_settles():
    events = pd.DataFrame({"user": 1, "item": [1, 2], "at": day([0, 1]), "clicked_at": day([1, None])})
    feedback = {"clicked": {"sql": "clicked_at IS NOT NULL", "known_at": "clicked_at"}}
    spec = {"source": events, "user": "user", "item": "item", "time": "at", "feedback": feedback}
    assert "settles_after" in error_of({"task": "rank", "interactions": spec})


@pytest.mark.parametrize(
    "where",
    [
        "list_contains(skills, 'Python')",
        "NOT ('PYTHON' NOT IN skills)",
        "list_has_any(skills, ['Python', 'R']) AND need = 'python'",
        "list_contains(skills, need)",
        "zip = code",
    ],
)
def test_expressions_ignore_case_in_sets_and_compare_codes_as_text(files, where):
    jobs = "job,posted,skills,need,zip,code\n1,2024-01-01,Python|SQL,Python,12,12\n2,2024-01-01,Go,Python,K1A,13\n"
    assert history_of(files(jobs, where=where, context={"skills": "set"})).requests["context_skills"].to_pylist() == [
        ["python", "sql"]
    ]


def test_a_new_file_is_read_as_the_history_was(files):
    config = files('job,posted,work,budget\n1,01/01/2024,a,"1.200,50"\n2,13/01/2024,b,7\n')
    new = pd.DataFrame({"job": [3], "posted": ["03/04/2024"], "budget": ["2.500"]})
    table = RequestReader(Project.open(config).config, history_of(config).habits, 0).one(new)
    assert (table["time"][0].as_py().month, table["context_budget"].to_pylist()) == (4, [2500])
