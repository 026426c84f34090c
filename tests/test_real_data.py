import shutil
from pathlib import Path

import pandas as pd
import pytest

import recsys
from recsys.project import Project
from tests.markets import command

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_public_tenders(real_data, tmp_path):
    folder = real_data / "quebec_tenders_2009"
    config = tmp_path / "recsys.yaml"
    config.write_text(
        (folder / "recsys.yaml").read_text().replace("source: ", f"source: {folder}/") + "evaluation: {user_share: 0}\n"
    )
    later = recsys.run(config, as_of="2009-10-01").splits["later"]
    assert later.lift.is_above_zero
    assert not any(each.differences for each in recsys.verify(config))
    new = pd.read_parquet(folder / "jobs.parquet").query("posted_at >= '2009-10-01'").head(100)
    assert recsys.load(config).score(new).groupby("job_id").size().tolist() == [10] * 100


@pytest.mark.parametrize(
    ("name", "options", "rows", "total"),
    [
        ("h1b_disclosure_fy2017.csv", [], 685, 57_188_490.74),  # the yearly wages
        ("airbnb_dc_listings_2023_12.csv", [], 326, 70_061),
        ("airbnb_madrid_semicolons.csv", [], 1_463, 237_142),
        ("campinas_payroll_decimal_commas.csv", [], 342, 2_955_034.25),
        ("dou_salary_survey_2025_cp1251.csv", ["--encoding", "cp1251"], 925, 2_911_259.47),
        ("koodiklinikka_salary_survey_2021.tsv", [], 500, 2_123_197),  # those typed as plain digits
        ("data_professional_salary_survey.xlsx", [], 1_500, 183_132_138.68),
    ],
)
def test_files_as_people_saved_them(real_data, tmp_path, capsys, name, options, rows, total):
    arguments = ["init", real_data.parent / "raw" / name, "--out", tmp_path / "recsys.yaml"]
    if options:
        assert options[0] in command(capsys, *arguments)[2]
    assert command(capsys, *arguments, *options)[0] == 0
    report = recsys.run(tmp_path / "recsys.yaml")
    assert (report.sources[0].rows, report.value_sum) == (rows, pytest.approx(total, abs=0.01))


@pytest.mark.parametrize(
    ("example", "name"),
    [
        ("h1b_wages", "h1b_disclosure_fy2017.csv"),
        ("airbnb_prices", "airbnb_dc_listings_2023_12.csv"),
        ("data_salaries", "data_professional_salary_survey.xlsx"),
    ],
)
def test_the_price_examples(real_data, tmp_path, example, name):
    config = shutil.copy(EXAMPLES / f"{example}.yaml", tmp_path)
    (tmp_path / Project.open(config).config.records.source.path).symlink_to(real_data.parent / "raw" / name)
    figures = recsys.run(config).splits["new_owners"].methods
    assert figures["market"].error < figures["median"].error


def test_the_movielens_example(real_data, tmp_path):
    names = {"user_id": "userId", "item_id": "movieId"}
    ratings, movies = (
        pd.read_parquet(real_data / f"movielens_100k/{name}.parquet").rename(columns=names)
        for name in ("events", "items")
    )
    ratings = ratings[ratings.userId % 20 == 0]
    ratings.assign(timestamp=ratings.timestamp.map(pd.Timestamp.timestamp).astype(int)).to_csv(tmp_path / "ratings.csv")
    movies.assign(genres=movies.genres.map("|".join)).to_csv(tmp_path / "movies.csv")
    assert recsys.run(shutil.copy(EXAMPLES / "movielens.yaml", tmp_path)).interactions == len(ratings)
