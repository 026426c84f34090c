"""What the docs show, run on the demo's files."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from recsys.project import Project
from tests.markets import command

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme(copied, capsys, monkeypatch):
    monkeypatch.chdir(copied.parent)
    copied.write_text(blocks("README.md", "yaml")[0])
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines() if line.startswith("recsys")]
    assert [command(capsys, *shlex.split(line, comments=True)[1:])[0] for line in lines] == [0] * 5
    exec(blocks("README.md", "python")[0], {})


@pytest.mark.parametrize("page", ["docs/usage.md", "docs/feast.md"])
def test_python_examples_run(page, copied, monkeypatch):
    monkeypatch.chdir(copied.parent)
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        exec(block, {})


def test_the_pricing_page(priced, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(priced.parent, tmp_path / "salaries", symlinks=True))
    assert yaml.safe_load(blocks("docs/pricing.md", "yaml")[0]) == yaml.safe_load(priced.read_text())
    for line in blocks("docs/pricing.md", "sh")[0].splitlines()[1:]:  # the fixture has done the run
        assert command(capsys, *shlex.split(line)[1:])[0] == 0
    exec(blocks("docs/pricing.md", "python")[0], {})


def test_whole_configs_in_the_reference_are_valid():
    configs = [yaml.safe_load(block) for block in blocks("docs/config.md", "yaml") if block.startswith("task")]
    assert configs and all(map(Project.open, configs))


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells, names = json.loads((ROOT / "notebooks/ranking.ipynb").read_text())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["shortlist"].true_skill.mean() > names["market"].skill.mean() + 0.5
