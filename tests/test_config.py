import subprocess
import sys
from pathlib import Path

import pytest

from recsys import InputError, config
from recsys.project import Project
from recsys.schema import Schema, slugs

GOOD = """\
task: rank
requests:
  source: jobs.csv
  id: job
  time: posted
  context: {work: category}
interactions:
  source: applications.csv
  request: job
  item: person
  time: applied
  feedback:
    hired: {known_at: hired_at, delay: 2d}
target: [hired]
"""


def opened(tmp_path, text):
    (tmp_path / "recsys.yaml").write_text(text)
    return Project.open(tmp_path / "recsys.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  context:", "  contxt:", 'recsys.yaml, requests: unknown key "contxt". Did you mean "context"?'),
        ("category", "categorical", "requests.context.work.kind: expected 'category', 'set', 'number' or 'text'"),
        ("known_at: hired_at, ", "", "interactions.feedback.hired.known_at: this key is required."),
        ("[hired]", "[hire]", 'target "hire" is not a feedback. Did you mean "hired"?'),
        ("2d", "two days", '"two days" is not a duration'),
        ("2d", "2", "needs a unit"),
        ("  request: job\n", "", "interactions.request is required"),
        ("  id: job\n", "  id: job\n  id: other\n", 'line 5: "id" is given twice'),
        ("  id: job\n", "  id: job\n  crosses: [[work, wrk]]\n", 'crosses names "wrk"'),
        ("  id: job\n", "\tid: job\n", "recsys.yaml, line 4"),
        ("task: rank", "task: rank\nexclude_seen: true", "exclude_seen needs requests.user"),
        (GOOD, "", "expected keys and values, but found nothing"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError) as caught:
        opened(tmp_path, GOOD.replace(old, new))
    assert message in str(caught.value)


def test_yaml_does_not_retype_names(tmp_path):
    project = opened(tmp_path, GOOD.replace("{work: category}", "{no: category, 2024: number, on: set}"))
    assert list(project.config.requests.context) == ["no", "2024", "on"]


def test_slugs():
    assert slugs(["Prix (€)", "Size", "size", 'a"b', "Зарплата", "5 stars"]) == [
        "prix",
        "size",
        "size_2",
        "a_b",
        "column",
        "n5_stars",
    ]


def test_a_context_cannot_take_a_name_that_feast_uses(tmp_path):
    project = opened(
        tmp_path, GOOD.replace("{work: category}", "{event_timestamp: category, Person: set, hired_mean: set}")
    )
    assert [each.slug for each in Schema.of(project.config).given] == ["event_timestamp_2", "person_2", "hired_mean_2"]


def test_a_config_error_comes_before_the_heavy_imports(tmp_path):
    script = (
        "import sys, recsys, recsys.cli.commands\n"
        "try: recsys.run({})\n"
        "except recsys.InputError: print(sorted({'feast', 'xgboost', 'pandas', 'duckdb'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_the_reference_covers_every_key():
    reference = (Path(__file__).parents[1] / "docs/config.md").read_text()
    sections = [
        each
        for module in (config.common, config.rank, config.price)
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, config.common.Section)
    ]
    keys = {name for section in sections for name, field in section.model_fields.items() if not field.exclude}
    assert {key for key in keys if f"`{key}`" not in reference} == set()
