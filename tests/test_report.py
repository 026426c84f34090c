"""A release's page, in Chromium."""

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

import recsys
from recsys.evaluation.drift import Mix, shifts
from recsys.evaluation.report import read_report
from tests.markets import hires, price_config


def opened(page, path):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"file://{path}")
    assert len(asked) == 1 and "nan" not in page.inner_text("body").lower().split()
    return page.locator("h2").all_inner_texts()


def test_the_page_of_a_ranking(page, trained):
    folder = trained.parent / ".recsys/releases/r1"
    assert {"Beside the baselines", "By segment and over time", "What matters", "Sample recommendations"} < set(
        opened(page, folder / "report.html")
    )
    report = read_report(folder)
    later, details = report.splits["later"], report.details
    expect(page.locator("tr.ours").first).to_contain_text(f"{later.methods['ranker'].ndcg}")
    periods = details.evidence.breakdowns[-1].slices
    mean = np.average([each.model.value for each in periods], weights=[each.rows for each in periods])
    assert mean == pytest.approx(later.methods["ranker"].ndcg.value)
    weights = {context: sum(row.values()) for context, row in details.exhibits.weights.items()}
    assert sum(weights.values()) + sum(details.exhibits.other_weights.values()) == pytest.approx(1)
    assert weights["type_of_work"] > weights["region"]  # as the simulator has it
    expect(page.locator(".samples li")).to_have_count(15)


def test_the_page_of_prices(page, priced):
    assert {"Owners' deltas", "Tenure"} < set(opened(page, priced.parent / ".recsys/releases/r1/report.html"))
    details = read_report(priced.parent / ".recsys/releases/r1").details
    expect(page.get_by_label("Tailored against actual").locator("circle")).to_have_count(len(details.evidence.points))
    years = [each for _, each in details.exhibits.tenure]
    assert years == sorted(years) and years[0] < years[-1]


def test_drift_and_left_out_rows_are_shown_and_text_stays_text(page, tmp_path):
    frame, hostile = hires(800), "<script>document.title = 1</script><b>x"
    frame.loc[:2, "salary"] = 0
    recsys.run(price_config(frame, tmp_path))
    report = recsys.materialize(
        price_config(frame.assign(city=frame.city.where(frame.index % 2 == 0, hostile)), tmp_path)
    )
    assert "Drift since r1" in opened(page, report.page) and page.title() == "Release r2"
    expect(page.locator("tr.large")).to_contain_text([f'cityshare of "{hostile}"0%50%'], use_inner_text=False)
    expect(page.get_by_text('3 rows whose "salary" is zero')).to_have_count(1)
    assert report.splits and sum("has drifted" in note for note in report.notes) == 1


@pytest.mark.parametrize(("move", "is_large"), [(0, False), (1, True)])
def test_a_shift_is_large_only_beyond_chance(move, is_large):
    random = np.random.default_rng(0)
    for rows in (100, 5_000):
        before, now = (Mix.of("x", pa.chunked_array([random.normal(mean, size=rows)]), "number") for mean in (0, move))
        assert shifts([before], [now])[0].is_large == is_large
