import os
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

import recsys
from recsys.simulate.demo import FREELANCE, SALARIES
from tests.markets import APPLICATIONS, JOBS, QUICK, config_for
from tests.servers import Redis, program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SALARY_ROWS = 5_000


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The config of a small simulated marketplace with a live release. Tests must not change it."""
    config = FREELANCE.write(tmp_path_factory.mktemp("market"), 8_000)
    quick = {"ranker": {"snapshots": 6, "candidates": 60, "max_trees": 60}, "embeddings": {"max_epochs": 5}}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | quick, sort_keys=False))
    recsys.run(config)
    return config


@pytest.fixture
def copied(trained, tmp_path):
    """The same, moved elsewhere and free to be changed."""
    shutil.copytree(trained.parent, tmp_path / "market", symlinks=True)
    return tmp_path / "market" / trained.name


@pytest.fixture(scope="session")
def recommender(trained):
    return recsys.load(trained)


@pytest.fixture(scope="session")
def priced(tmp_path_factory):
    """The config of simulated salaries with a live release. Tests must not change it."""
    config = SALARIES.write(tmp_path_factory.mktemp("salaries"), SALARY_ROWS)
    recsys.run(config)
    return config


@pytest.fixture(scope="session")
def pricer(priced):
    return recsys.load(priced)


@pytest.fixture
def redis_server(tmp_path):
    server = Redis(tmp_path)
    server.start()
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", "redis"])
def shop(request, tmp_path):
    """The config of a tiny marketplace with a live release, r1, in each online store."""
    config = FREELANCE.write(tmp_path / "shop", 1_500)
    store = {"online": request.getfixturevalue("redis_server").url} if request.param == "redis" else {}
    settings = yaml.safe_load(config.read_text()) | QUICK | {"store": store, "embeddings": False}
    settings["requests"] |= {"context": {"type_of_work": "category", "budget": "number"}, "crosses": []}
    config.write_text(yaml.safe_dump(settings, sort_keys=False))
    recsys.run(config)
    return config


@pytest.fixture
def real_data():
    if not os.environ.get("RECSYS_DATA"):
        pytest.skip("RECSYS_DATA is not set")
    return Path(os.environ["RECSYS_DATA"])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(jobs=JOBS, applications=APPLICATIONS, **requests):
        for name, text in (("jobs.csv", jobs), ("applications.csv", applications)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        config = config_for("jobs.csv", "applications.csv", context={"work": "category", "budget": "number"})
        config["requests"] |= requests
        return config

    return write


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []
