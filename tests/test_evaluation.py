import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys.arrays import best_in_lists
from recsys.evaluation.metrics import Ranking, mean
from recsys.evaluation.report import RankReport
from recsys.simulate.freelance import TYPES_OF_WORK, simulate
from tests.markets import config_for, day


def test_metrics_by_hand():
    # List 0 has its two winners second and fourth. List 1 misses its winner.
    ranking = Ranking(*map(np.array, ([0, 0, 0, 0, 1, 1], [5, 6, 7, 8, 5, 9], [0, 0, 1], [6, 8, 3])), lists=2)
    second = 1 / np.log2(3)
    assert ranking.ndcg(3) == pytest.approx([second / (1 + second), 0])
    assert (ranking.recall(3).tolist(), ranking.recall(4).tolist()) == ([0.5, 0], [1, 0])
    figures = ranking.figures(3, np.array([0, 1]), catalogue=10)
    assert (figures.mrr.value, figures.hit_rate.value, figures.coverage.value) == (0.25, 0.5, 0.4)


def test_intervals_cover_the_truth_when_a_users_lists_resemble_each_other():
    random, user = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    estimates = [mean(random.normal(size=40)[user] + 0.3 * random.normal(size=400), user) for _ in range(1_000)]
    assert 0.93 < np.mean([abs(each.value) < each.margin for each in estimates]) < 0.97


@given(
    st.lists(st.lists(st.floats(-9, 9, width=16), max_size=12), min_size=1, max_size=5),
    st.integers(1, 6),
    st.sampled_from([0, 900]),
)
def test_best_in_lists_is_a_sort(lists, most, empty_lists):
    rows = [(owner, 20 - place, score) for owner, scores in enumerate(lists) for place, score in enumerate(scores)]
    owners, items, scores = (
        np.array([row[place] for row in rows], kind) for place, kind in enumerate((int, int, "f4"))
    )
    ordered = sorted(rows, key=lambda row: (row[0], -row[2], row[1]))
    expected = [row for owner in range(len(lists)) for row in [row for row in ordered if row[0] == owner][:most]]
    assert list(zip(*best_in_lists(owners, items, scores, len(lists) + empty_lists, most), strict=True)) == expected


def test_a_run_reports_every_split_beside_the_baselines(trained):
    report = RankReport.model_validate_json((trained.parent / ".recsys/releases/r1/report.json").read_bytes())
    for split in (report.splits[name] for name in ("later", "new_users", "applicants")):
        assert split.methods["ranker"].ndcg.value > split.methods["popularity"].ndcg.value
        assert {"retrieval alone", "recent popularity"} < set(split.methods)


def coin_flips(workdir, hint):
    random, size = np.random.default_rng(0), 900
    winner = random.integers(30, size=size)
    jobs = pd.DataFrame({"job": range(size), "posted": day(range(size)), "hint": hint(winner)})
    rows = pd.DataFrame(
        {"job": range(size), "person": winner, "applied": jobs.posted, "hired": True, "hired_at": jobs.posted}
    )
    return config_for(jobs, rows, workdir, context={"hint": "category"})


def test_random_labels_are_no_better_than_the_baseline(tmp_path):
    report = recsys.run(coin_flips(tmp_path, lambda winner: np.arange(len(winner)) % 7))
    assert "no better than the baseline" in report.splits["later"].verdict
    assert not any("leak" in note for note in report.notes)


def test_a_context_that_copies_the_label_is_a_likely_leak(tmp_path):
    assert any("Likely leak" in note for note in recsys.run(coin_flips(tmp_path, lambda winner: winner)).notes)


def test_held_out_users_are_unknown_to_the_totals(tmp_path):
    """Each client always hires the same person, which only that client's own history could reveal."""
    config = coin_flips(tmp_path, lambda winner: winner)
    config["requests"] |= {"user": "hint", "context": {}}
    splits = recsys.run(config | {"evaluation": {"user_share": 0.3}}).splits
    assert splits["later"].methods["ranker"].mrr.value > 0.9
    assert splits["new_users"].candidate_recall.value == 1
    assert splits["new_users"].methods["ranker"].mrr.value < 0.1


def test_the_simulator_is_seeded_sized_and_true_to_its_skills():
    market = simulate(100_000, seed=1)
    assert market.applications == simulate(100_000, seed=1).applications != simulate(100_000, seed=2).applications
    assert [len(simulate(size).applications) for size in (1_000, 100_000)] == pytest.approx([1_000, 100_000], rel=0.02)
    rated = market.applications.to_pandas().dropna(subset="rating").merge(market.jobs.to_pandas(), on="job_id")
    skill = market.skill[rated.freelancer_id, rated.type_of_work.map(TYPES_OF_WORK.index)]
    assert np.corrcoef(skill, rated.rating)[0, 1] > 0.5
    assert (rated.completed_at > rated.hired_at).all() and (rated.hired_at > rated.applied_at).all()
