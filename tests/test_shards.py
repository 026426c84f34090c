"""However a table is cut into shards, the result is that of the whole."""

import gc
import json
import pickle
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import recsys
from recsys import InputError, shards
from recsys.collaborative import archive, fitting
from recsys.config import Source
from recsys.evaluation.report import MODEL
from recsys.project import Project
from recsys.shards import Shards
from recsys.simulate.demo import FREELANCE
from recsys.tables import text_files
from recsys.tables.new import open_new
from recsys.tables.records import read_records
from recsys.tables.sheet import Habits
from recsys.tables.sheets import Sheets
from tests.markets import QUICK, config_for, error_of, hires, history_of, price_config, random_market


@contextmanager
def shards_of(rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "ROWS_A_SHARD", rows)
        patch.setattr(text_files, "ROWS_AT_ONCE", rows)
        yield


@settings(max_examples=25)
@given(st.integers(1, 40), st.lists(st.integers(0, 59), max_size=30))
def test_shards_read_like_a_table(size, rows):
    table, rows = pa.table({"n": np.arange(60), "name": [f"x{each % 7}" for each in range(60)]}), np.array(rows, int)
    with shards_of(size):
        cut = Shards.of(table)
    is_kept = np.isin(np.arange(60), rows)
    assert len(cut.files) > 1 and cut.read() == table and cut.take(rows) == table.take(rows)
    assert cut.filter(is_kept).read() == cut.having("n", pa.array(rows)) == table.filter(is_kept)
    names, code = cut.coded("name")
    assert names.take(code).to_pylist() == table["name"].to_pylist()
    starts, piles = cut.through("FROM rows ORDER BY name, n").in_ranges("n")
    assert [sorted(pile["n"].to_pylist()) for pile in piles] == [
        each.tolist() for each in np.split(np.arange(60), starts[1:])
    ]


def test_wide_rows_make_shorter_shards_and_smaller_samples(monkeypatch):
    monkeypatch.setattr(shards, "BYTES_A_SHARD", 10_000)
    monkeypatch.setattr(shards, "SAMPLE_BYTES", 100_000)
    cut = Shards.of(pa.table({"text": ["x" * 1_000] * 500}))
    assert max(each.rows for each in cut.files) < 20 and 60 < len(cut.sample()) < 140


def test_the_files_go_with_their_maker_and_not_with_a_workers_copy():
    cut = Shards.of(pa.table({"n": [1]}))
    folder = cut.scratch.path
    assert len(pickle.loads(pickle.dumps(cut)).read()) == 1 and gc.collect() >= 0 and folder.exists()
    del cut
    assert not folder.exists()


def outcome(config):
    try:
        history = history_of(config)
    except InputError as error:
        return str(error)
    kinds = {section: each.kinds for section, each in history.habits.items()}
    return history.requests.read(), history.interactions.read(), history.profiles, history.cutoff, history.notes, kinds


def with_column(folder, values, context, ending="csv"):
    jobs = pd.DataFrame({"job": range(len(values)), "posted": "2024-01-01", "x": pd.Series(values, dtype=object)})
    if ending == "csv":
        jobs.to_csv(folder / "jobs.csv", index=False)
    else:
        rows = [{name: each for name, each in row.items() if each is not None} for row in jobs.to_dict("records")]
        (folder / "jobs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    applications = pd.DataFrame({"job": [0], "person": 1, "applied": "2024-01-02"})
    return config_for(str(folder / f"jobs.{ending}"), applications, context=context, feedback={})


SPELLINGS = [
    ["", "n/a", "1", "0", "12", "007", "1.5", "1.200", "1,200", "1,5", "€5", "$1,200", "yes", "abc"],
    ["", "01/02/2024", "13/02/2024", "02/13/2024", "2024-02-01", "20240201", "soon"],
]


@settings(max_examples=60)
@given(st.one_of(st.lists(st.sampled_from(each), min_size=2, max_size=4) for each in SPELLINGS), st.booleans())
@example(["1.200", "1,5"], False)
@example(["1,200", "1.5"], False)
@example(["1,5", "$1,200"], False)
@example(["1.200", "€5"], False)
@example(["01/02/2024", "", "02/13/2024"], True)
@example(["13/02/2024", "02/13/2024"], True)
@example(["", "1", "yes"], True)
def test_a_column_is_read_by_all_of_its_values_whichever_part_has_them(tmp_path_factory, values, is_inferred):
    context = {"y": {"kind": "text", "sql": "typeof(x) || CAST(x AS TEXT)"}} if is_inferred else {"x": "number"}
    config = with_column(tmp_path_factory.mktemp("column"), values, context)
    whole = outcome(config)
    with shards_of(1):
        in_parts = outcome(config)
    if isinstance(whole, str):  # of two rows at odds, either may be blamed
        assert isinstance(in_parts, str) and 'column "x"' in in_parts
    else:
        assert in_parts == whole


@pytest.mark.parametrize(
    "values", [[None, 1, 2.5], [1, "a", 1.234], [None, None, "b"], [2**60 + 1, 0.5, None], [True, 2, None]]
)
def test_types_and_keys_may_change_from_part_to_part(tmp_path, values):
    config = with_column(tmp_path, values, {"x": "category"}, "jsonl")
    whole = outcome(config)
    with shards_of(1):
        assert outcome(config) == whole and not isinstance(whole, str)


ZONED = pd.to_datetime(["2024-01-01 23:30", "2023-05-05 01:00"], utc=True)


@pytest.mark.parametrize(
    ("first", "second", "sql"),
    [
        ([True, False], [np.nan] * 2, "x"),
        (ZONED.tz_localize(None), [np.nan] * 2, "year(x)"),
        ([1, 2], pd.array([None] * 2, "string"), "x * 2"),
        (ZONED, ZONED.tz_convert("Asia/Tokyo"), "hour(x)"),
        (
            pd.Categorical(["a", "b"], [*"ab", *map(str, range(100))]),
            pd.Categorical(["c", None], [*map(str, range(100, 200)), "c"]),
            "length(x)",
        ),
    ],
)
def test_the_files_of_a_pattern_may_type_a_column_differently(tmp_path, first, second, sql):
    config = with_column(tmp_path, [0], {"y": {"kind": "number", "sql": sql}})
    for place, values in enumerate([first, second]):
        pd.DataFrame({"job": [2 * place, 2 * place + 1], "posted": "2024-01-01", "x": values}).to_parquet(
            tmp_path / f"{place}.parquet"
        )
    config["requests"]["source"] = str(tmp_path / "*.parquet")
    whole = outcome(config)
    with shards_of(2):
        assert outcome(config) == whole and not isinstance(whole, str)


def test_true_and_false_in_one_part_bar_numbers_from_another():
    jobs = pd.DataFrame({"job": [1], "posted": "2024-01-01"})
    rows = pd.DataFrame(
        {"job": 1, "person": range(4), "applied": "2024-01-02", "hired": ["true", "false", "5", "-1"], "hired_at": None}
    )
    with shards_of(2):
        assert 'row 3: "5" is not true or false (2 such rows)' in error_of(config_for(jobs, rows))


def test_a_new_file_whose_parts_are_at_odds_with_a_saved_reading():
    frame = pd.DataFrame({"x": ["1,5", "$1,200"]})
    with shards_of(1), pytest.raises(InputError, match='row 1: "1,5" is not a number'):
        sheets = open_new(
            Sheets, frame, Source(path="old.csv"), "records", ["x"], {"records": Habits(readings={"x": ["."]})}
        )
        sheets.typed(lambda sheet: pa.table({"x": sheet.typed("x", "number", "")}))


def test_unused_columns_of_any_type_come_back_from_pricing(priced, pricer, tmp_path):
    given = pa.Table.from_pandas(pd.read_csv(priced.parent / "new_positions.csv")[:4])
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((4, 2, 2)))
    given = given.append_column("tensor", tensors).append_column("part", [["a", None, "b", "b"]])
    pq.write_to_dataset(given, tmp_path / "new.parquet", partition_cols=["part"])
    whole = pa.concat_tables(pricer.stream(tmp_path / "new.parquet"))
    with shards_of(1):
        assert pa.concat_tables(pricer.stream(tmp_path / "new.parquet")) == whole
    assert whole["part"].to_pylist() == [None, "a", "b", "b"] and whole["tensor"].type == tensors.type


def test_errors_count_and_place_rows_across_parts(tmp_path):
    config = with_column(tmp_path, ["1", "2", "3", "ask", "5", "6", "ask", "ask"], {"x": "number", "z": "number"})
    pd.read_csv(tmp_path / "jobs.csv").assign(z=["oops", *"2345678"]).to_csv(tmp_path / "jobs.csv", index=False)
    with shards_of(3):
        assert 'column "x", row 4: "ask" is not a number (3 such rows).\nCorrect them' in error_of(config)
        (tmp_path / "jobs.csv").write_text("job,posted,x,z\n" + "".join(f"{job},2024-01-01,1,1\n" for job in "1234526"))
        assert 'column "job", row 6: "2" is also on row 2 (1 such row)' in error_of(config)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("time_kind", [None, "date", "position"])
def test_the_history_is_the_same(seed, time_kind):
    config = random_market(seed, "unused")
    config["requests"]["where"] = "job % 5 > 0"
    config["interactions"]["feedback"]["cheap"] = {"sql": "bid < budget", "known_at": "posted"}
    if time_kind:
        events = config["interactions"]["source"].merge(config.pop("requests")["source"])
        events = events.assign(applied=events.applied.dt.day) if time_kind == "position" else events
        log = {"source": events, "user": "client", "item": "person", "time": "applied", "context": {"skills": "set"}}
        config |= {"interactions": log, "items": None, "target": [], "time_kind": time_kind, "ranker": False}
    whole = outcome(config)
    with shards_of(7):
        assert outcome(config) == whole and not isinstance(whole, str)


@pytest.mark.parametrize("time", ["filled_at", None])
def test_records_are_the_same(time):
    config = Project.open(price_config(hires(200), records={"time": time})).config
    whole = read_records(config, Path()).table.read()
    with shards_of(23):
        assert read_records(config, Path()).table.read() == whole


def test_a_run_gives_the_same_scores(tmp_path):
    def scores(name):
        recsys.run(config := random_market(0, tmp_path / name, jobs=250, people=40, days=100))
        assert not any(each.differences for each in recsys.verify(config))
        return recsys.load(config).score(config["requests"]["source"].drop(columns="posted"))

    whole = scores("whole")
    with shards_of(90):
        pd.testing.assert_frame_equal(scores("in parts"), whole)
    assert not (tmp_path / "whole/scratch").exists()


def test_scoring_in_parts(copied, recommender, priced, pricer):
    jobs, positions = pd.read_csv(copied.parent / "new_jobs.csv"), priced.parent / "new_positions.csv"
    candidates = jobs[["job_id"]][3:].merge(pd.DataFrame({"freelancer_id": range(9), "bid": range(9)}), how="cross")

    def scored():
        shuffled = candidates.sample(frac=1, random_state=0)
        return recommender.score(jobs), recommender.score(jobs, 3, shuffled), pricer.score(positions, [70_000])

    whole = scored()
    with shards_of(17):
        for found, expected in zip(scored(), whole, strict=True):
            pd.testing.assert_frame_equal(found, expected)


def test_towers_learn_as_much_from_streamed_shards(tmp_path, monkeypatch):
    def figure(name):
        config = FREELANCE.write(tmp_path / name, 8_000)
        config.write_text(config.read_text() + f"ranker: false\nembeddings: {QUICK['embeddings'] | {'max_epochs': 8}}")
        later = recsys.run(config).splits["later"]
        assert not any(each.differences for each in recsys.verify(config))
        return later.methods[MODEL].ndcg, later.methods["popularity"].ndcg

    (held, popularity), finish, streamed_from = figure("held"), fitting.Fitter._finish, []
    monkeypatch.setattr(archive, "EVENTS_AT_ONCE", 2_000)
    monkeypatch.setattr(
        fitting.Fitter, "_finish", lambda *given: streamed_from.append(len(given[1].more)) or finish(*given)
    )
    streamed, _ = figure("streamed")
    assert min(streamed_from) >= 3 and streamed.value > max(held.value - held.margin, popularity.value)
