"""The rules of time."""

import copy
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys import database
from recsys.features.definition import defined_totals
from recsys.features.gather import Cells
from recsys.features.keys import Batch, Pairs, Vocabulary
from recsys.features.measures import Decay, RankMeasures
from recsys.features.totals import write_totals
from recsys.project import Project
from recsys.schema import Schema
from recsys.store.repository import define_totals
from recsys.store.workdir import Workdir
from tests.markets import config_for, day, history_of, random_market, stored_totals

seeds = st.integers(0, 10_000)
DECAY = Decay(short=86_400 * 10**6, long=5 * 86_400 * 10**6, origin=day(0).value // 1_000)


def totals_at(config, moment, vocabulary=None, by_definition=False):
    """Every request's totals with every item, as of one time, by (request time and contexts, item id)."""
    checked, history = Project.open(config).config, history_of(config)
    schema = Schema.of(checked)
    vocabulary = vocabulary or Vocabulary.fit(schema.given, history.requests.read(), checked.features)
    measures, requests, items = RankMeasures(schema.feedback, DECAY), len(history.requests), len(history.item_ids)
    pairs = Pairs(np.repeat(np.arange(requests), items), np.tile(np.arange(items), requests))
    as_of = np.full(len(pairs), moment.value // 1_000)
    if by_definition:
        totals = defined_totals(history, schema, vocabulary, measures, pairs, as_of)
    else:
        with tempfile.TemporaryDirectory() as folder:
            workdir = Workdir(Path(folder))
            workdir.feature_repo.mkdir()
            write_totals(history, schema, vocabulary, measures, workdir.root / "r1", as_of[:1].tolist())
            batch = Batch.of(schema, vocabulary, history.requests.read(), as_of[:requests])
            reader = define_totals(workdir, workdir.root / "r1", measures)
            totals = Cells.read(reader, batch, pairs, len(schema.contexts)).by_context()
    return totals.reshape(requests, items, len(schema.contexts), -1), measures, vocabulary


def with_another_future(config, moment, seed):
    """Rewrites everything that became known at or after the moment, and keeps everything else."""
    random, changed = np.random.default_rng(seed), copy.deepcopy(config)
    jobs, rows, profiles = (changed[name]["source"] for name in ("requests", "interactions", "items"))
    jobs.loc[jobs.posted >= moment, ["work", "budget", "title"]] = ["other", 999.0, "a b c"]
    happened = np.maximum(rows.applied, rows.job.map(jobs.set_index("job").posted))
    is_late = happened >= moment
    rows.loc[is_late, "person"] = random.permutation(rows.person[is_late].to_numpy())
    rows.loc[is_late, "bid"] = 1.0
    rows.loc[is_late | (rows.rated_at + pd.Timedelta("1D") >= moment), "rating"] = 3.0
    undecided = is_late | ~(rows.hired_at < moment)
    hired = undecided & (random.random(len(rows)) < 0.5)
    rows.loc[undecided, "hired"] = hired[undecided]
    rows.loc[undecided, "hired_at"] = pd.Series(moment, rows.index).where(hired)[undecided]
    profiles["skills"] = [
        ["w", "new"] if late else own for late, own in zip(profiles.valid_from >= moment, profiles.skills, strict=True)
    ]
    return changed


@settings(max_examples=8)
@given(seeds)
def test_the_case_query_and_both_stores_agree(seed):
    with tempfile.TemporaryDirectory() as folder:
        config = random_market(seed, folder)
        recsys.run(config)
        comparisons = recsys.verify(config)
    assert [(each.values > 0, each.examples) for each in comparisons] == [(True, [])] * 4


@settings(max_examples=8)
@given(seeds, st.integers(2, 14))
def test_the_future_changes_no_feature(seed, number):
    config, moment = random_market(seed, "unused"), day(number)
    before, _, vocabulary = totals_at(config, moment)
    changed = with_another_future(config, moment, seed)
    after, _, _ = totals_at(changed, moment, vocabulary)
    earlier = (config["requests"]["source"].posted < moment).sum()
    np.testing.assert_allclose(after[:earlier], before[:earlier], rtol=1e-6)
    assert not np.allclose(
        totals_at(changed, day(40), vocabulary, True)[0], totals_at(config, day(40), vocabulary, True)[0]
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_the_future_changes_no_model_trained_as_of(seed, tmp_path):
    config, moment = random_market(seed, tmp_path / "a", jobs=300, people=20, days=60), day(45)
    changed = with_another_future(config, moment, seed) | {"workdir": str(tmp_path / "b")}
    assert recsys.run(config, as_of=moment).splits == recsys.run(changed, as_of=moment).splits != {}
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / name).glob("releases/r1/models/**/*.*")} for name in "ab"
    )
    assert [name for name in first | second if first.get(name) != second.get(name)] == []
    assert "applicants.ubj" in first and any(name.endswith("safetensors") for name in first)
    new = config["requests"]["source"].drop(columns="posted")
    pd.testing.assert_frame_equal(recsys.load(config).score(new), recsys.load(changed).score(new))


def test_totals_are_the_same_to_the_last_bit_on_any_number_of_threads(tmp_path, monkeypatch):
    config = random_market(1, tmp_path, jobs=3_000, people=20, days=60)
    checked, history = Project.open(config).config, history_of(config)
    schema = Schema.of(checked)
    vocabulary = Vocabulary.fit(schema.given, history.requests.read(), checked.features)
    for threads in dict.fromkeys([1, 3, os.cpu_count()]):
        database.limit(threads, 0)
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        write_totals(history, schema, vocabulary, RankMeasures(schema.feedback, DECAY), tmp_path / str(threads), [])
        pd.testing.assert_frame_equal(*(stored_totals(tmp_path / str(each)) for each in (1, threads)), check_exact=True)


def test_a_back_dated_request_scores_as_it_would_have_then(tmp_path):
    config, moment = random_market(3, tmp_path, jobs=300, people=20, days=60), day(31)
    new = config["requests"]["source"].head(40).assign(posted=moment)
    recsys.run(config, as_of=moment)
    then = recsys.load(config).score(new)
    recsys.materialize(config)
    pd.testing.assert_frame_equal(recsys.load(config).score(new), then, atol=1e-5)
    assert not recsys.load(config).score(new.drop(columns="posted")).equals(then)
    with pytest.raises(recsys.InputError, match="learnt from data up to"):
        recsys.materialize(config, as_of=day(30))


def test_a_future_amount_does_not_change_what_a_zero_means():
    def count(amount):
        rows = [(0, "a", 1, 1, 2), (0, "b", 1, 0, None), (1, "c", 1, amount, 50)]
        return overall([0, 0], rows, 9, "hired_count", {"hired": {"known_at": "hired_at", "settles_after": "3d"}})

    assert count(1) == count(2) == [1, 1, 1]


def overall(jobs, applications, number, measure, feedback=None):
    """Each person's overall total as of a day, by the CASE query and by the running totals alike."""
    jobs = pd.DataFrame({"job": range(len(jobs)), "posted": day(jobs)})
    rows = pd.DataFrame(applications, columns=["job", "person", "applied", "hired", "hired_at"])
    rows = rows.assign(applied=day(rows.applied), hired_at=day(rows.hired_at.astype(float)))
    config = config_for(jobs, rows, feedback=feedback)
    totals, measures, _ = totals_at(config, day(number))
    np.testing.assert_allclose(totals, totals_at(config, day(number), by_definition=True)[0], rtol=1e-6)
    return totals[0, :, 0, measures[measure]].tolist()


def test_feedback_counts_only_after_it_is_known():
    rows = [(0, "a", 1, True, 20)]
    assert [overall([1], rows, number, "hired_sum") for number in (10, 20, 21)] == [[0], [0], [1]]


def test_two_requests_at_one_time_do_not_see_each_other():
    rows = [(0, "a", 5, True, 5), (1, "a", 5, True, 5)]
    assert [overall([5, 5], rows, number, "interactions") for number in (5, 6)] == [[0], [2]]


def test_a_wrong_clock_does_not_show_a_request_its_own_outcome():
    rows = [(0, "a", 2, True, 3)]
    assert overall([9], rows, 9, "interactions") == overall([9], rows, 9, "hired_sum") == [0]


def test_an_undated_false_is_known_at_the_first_success():
    rows = [(0, "a", 1, True, 4), (0, "b", 1, False, None), (1, "c", 1, False, None)]
    assert [overall([0, 0], rows, number, "hired_count") for number in (4, 99)] == [[0, 0, 0], [1, 1, 0]]


def test_an_undated_false_is_otherwise_known_once_settled():
    rows, feedback = [(0, "a", 1, False, None)], {"hired": {"known_at": "hired_at", "settles_after": "30d"}}
    assert [overall([0], rows, number, "hired_count", feedback) for number in (31, 32)] == [[0], [1]]


def test_a_later_hire_was_a_false_until_it_happened():
    rows = [(0, "a", 1, True, 4), (0, "b", 1, False, None), (0, "c", 1, True, 9)]
    assert overall([0], rows, 6, "hired_count") == overall([0], rows, 10, "hired_count") == [1, 1, 1]
    assert [overall([0], rows, number, "hired_sum") for number in (6, 10)] == [[1, 0, 0], [1, 0, 1]]


def test_a_repeated_application_counts_once():
    rows = [(0, "a", 3, True, 8), (0, "a", 1, False, 2), (0, "a", 3, True, 8)]
    assert [overall([0], rows, 9, name) for name in ("interactions", "hired_count", "hired_sum")] == [[1]] * 3


def test_a_set_weights_a_past_request_by_the_members_it_shares():
    jobs = pd.DataFrame({"job": [0, 1, 2, 3], "posted": day([0, 1, 2, 3]), "skills": ["a, b", "b", None, "a;B|c"]})
    rows = pd.DataFrame({"job": [0, 1, 2], "person": "p", "applied": day([0, 1, 2]), "rating": [5, 2, 1]})
    config = config_for(jobs, rows, context={"skills": "set"}, feedback={"rating": {"known_at": "applied"}})
    totals, measures, _ = totals_at(config, day(3))
    assert totals[:, 0, 1, measures["rating_sum"]].tolist() == [12, 7, 0, 12]
