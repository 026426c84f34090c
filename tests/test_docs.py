"""What the docs show, run on the demo's files."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from recsys.project import Project
from recsys.simulate.demo import FREELANCE
from tests.markets import command, history_of
from tests.servers import served

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    """Those that end by themselves."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("recsys")]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.split()[1] not in ("serve", "demo")]


def test_the_readme(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FREELANCE.write(tmp_path, 1_500).unlink()
    assert [command(capsys, *each)[0] for each in commands("README.md")] == [0] * 3
    exec(blocks("README.md", "python")[0], {})
    assert len(history_of(yaml.safe_load(blocks("README.md", "yaml")[0])).interactions) > 1_000


def test_the_serving_page(copied, capsys, monkeypatch):
    monkeypatch.chdir(copied.parent)
    assert {command(capsys, *each)[0] for each in commands("docs/serving.md")} == {0}
    with served(copied) as client:
        for path, body in re.findall(
            r"localhost:8000(/\w+) --json '(.*?)'", "".join(blocks("docs/serving.md", "sh")), re.DOTALL
        ):
            assert client.post(path, content=body).is_success


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles]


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
    found = [block for page in ROOT.glob("docs/*.md") for block in blocks(page, "yaml")]
    configs = [yaml.safe_load(block) for block in found if block.startswith("task")]
    assert configs and all(map(Project.open, configs))


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs one, and returns its variables."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        cells, names = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text())["cells"], {}
        for cell in cells:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
        return names

    return run


def test_the_ranking_notebook(notebook):
    names = notebook("ranking")
    assert names["shortlist"].true_skill.mean() > names["market"].skill.mean() + 0.5


def test_the_salaries_notebook(notebook):
    names = notebook("salaries")
    assert names["quotes"].market.nunique() == 1 and names["tenure"].is_monotonic_increasing


def test_the_embeddings_notebook(notebook):
    assert notebook("embeddings")["first"] == {"photography": 9001, "translation": 9002}
