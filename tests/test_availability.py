"""The service while releases change, runs die and the store goes away."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import httpx
import pytest

import recsys
from recsys.store import online, repository
from recsys.store.workdir import Workdir
from tests.servers import eventually, launched, served
from tests.test_releases import JOB, only_redis, only_sqlite, rewrite, set_store, statuses

# Each kill is in a fork, so that the libraries are imported once.
KILLER = """
import os, pkgutil, sys
import recsys, recsys.pipeline
for line in sys.stdin:
    job, owner, name, calls = line.split()
    if (child := os.fork()) == 0:
        owner, left = pkgutil.resolve_name(owner), iter(range(int(calls)))
        work = getattr(owner, name)
        setattr(owner, name, lambda *a, **k: os.kill(os.getpid(), 9) if next(left, None) is None else work(*a, **k))
        getattr(recsys, job)(sys.argv[1])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
STAGES = [
    "run recsys.rank.training fit_ranker 0",
    "materialize recsys.rank.building write_totals 0",
    "materialize recsys.store.repository write_postings 0",
    "materialize recsys.store.bulk serialized_keys 2",  # halfway through the online views
    "materialize recsys.store.repository replace_text 1",
    "materialize recsys.store.workdir:Workdir switch_to 0",
    "materialize shutil rmtree 0",  # while clearing up after the last one
    "materialize recsys.pipeline tidy 1",  # just after publishing
]


@contextmanager
def steady_load(client):
    """Collects each request with its response. Every one has a new client, and so must read the store."""
    seen, stopping = [], threading.Event()

    def call(start):
        with httpx.Client(
            base_url=client.base_url, headers={"Connection": "close"}, timeout=60, trust_env=False
        ) as own:
            for number in count(start, 2):
                request = {**JOB, "client_id": number, "budget": 100 * (number % 9)}
                seen.append((request, own.post("/recommend", json={"request": request})))
                if stopping.wait(0.03):
                    return

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(call, start) for start in (0, 1)]
        try:
            yield seen
        finally:
            stopping.set()
    for caller in callers:
        caller.result()


def test_no_request_fails_or_mixes_releases_through_publishes_rollbacks_and_kills(shop):
    set_store(shop, keep=9)
    with launched(shop, "--workers", "2") as client, steady_load(client) as seen:

        def everyone_serves(name):
            start = len(seen)
            eventually(lambda: len(seen) > start + 20 and {each.json()["release"] for _, each in seen[-20:]} == {name})

        everyone_serves("r1")
        rewrite(shop, lambda rows: rows[rows.freelancer_id % 5 > 0])
        assert recsys.run(shop).is_live
        everyone_serves("r2")
        recsys.rollback(shop)
        everyone_serves("r1")
        killer = subprocess.run(
            [sys.executable, "-c", KILLER, shop], input="\n".join(STAGES), capture_output=True, text=True
        )
        assert killer.stdout.split() == [str(-signal.SIGKILL)] * len(STAGES), killer.stderr
        assert recsys.materialize(shop).release == "r4"
        everyone_serves("r4")
        answered = client.get("/metrics").text

    assert {response.status_code for _, response in seen} == {200}
    assert int(float(answered.split('endpoint="/recommend",status="200"} ')[1].split()[0])) > 0.9 * len(
        seen
    )  # by both workers
    assert sorted(path.name for path in shop.parent.glob(".recsys/releases/*")) == list(statuses(shop))
    assert len(list(shop.parent.glob(".recsys/states/*"))) == 1 and not any(
        each.differences for each in recsys.verify(shop)
    )
    models = {name: recsys.load(shop, name) for name in statuses(shop)}
    assert len({model.shortlist(JOB).scores.tobytes() for model in models.values()}) == 3  # r3 and r4 are alike
    for request, response in seen[:: len(seen) // 400 + 1]:
        expected = models[response.json()["release"]].shortlist(request)
        assert [(each["id"], each["score"]) for each in response.json()["items"]] == list(
            zip(expected.ids.to_pylist(), expected.scores.tolist(), strict=True)
        )


def test_retiring_a_release_fails_no_request(shop):
    set_store(shop, keep=2)
    with served(shop) as client, steady_load(client) as seen:
        for _ in range(3):
            recsys.materialize(shop)
        eventually(lambda: seen[-1][1].json().get("release") == "r4")
    assert {response.status_code for _, response in seen} == {200}


@only_sqlite
def test_a_broken_release_leaves_the_last_good_one_answering(shop):
    for source in shop.parent.glob("*.csv"):
        source.rename(source.with_suffix(".away"))
    with served(shop) as client:  # which needs no sources
        for source in shop.parent.glob("*.away"):
            source.rename(source.with_suffix(".csv"))
        recsys.materialize(shop, publish=False)
        model = shop.parent / ".recsys/releases/r2/models/ranker.ubj"
        whole = model.read_bytes()
        model.write_bytes(b"broken")
        workdir = Workdir(shop.parent / ".recsys")
        repository.switch(workdir, workdir.state.with_live("r2"))  # which promote would refuse
        eventually(lambda: client.get("/healthz").json() == {"release": "r1", "is_current": False})
        assert client.post("/recommend", json={"request": JOB}).json()["release"] == "r1"
        assert 'recsys_fallbacks_total{kind="last_good_release"}' in client.get("/metrics").text
        with served(shop) as restarted:
            assert restarted.get("/healthz").json()["release"] == "r1"
        model.write_bytes(whole)
        eventually(lambda: client.get("/healthz").json() == {"release": "r2", "is_current": True})


@only_redis
@pytest.mark.parametrize("how", ["killed", "hung"])
def test_with_the_store_down_requests_that_need_it_get_503_until_it_is_back(shop, redis_server, how):
    with served(shop) as client:

        def status(request):
            return client.post("/recommend", json={"request": request}).status_code

        assert status(JOB) == 200
        redis_server.client.save()
        redis_server.stop() if how == "killed" else redis_server.process.send_signal(signal.SIGSTOP)
        assert (status(JOB), status({"client_id": 1}), client.get("/healthz").status_code) == (200, 503, 503)
        redis_server.start() if how == "killed" else redis_server.process.send_signal(signal.SIGCONT)
        assert (status({"client_id": 1}), client.get("/healthz").status_code) == (200, 200)


def test_a_stuck_read_stalls_no_other_request(trained, monkeypatch):
    read, is_stuck, freed = online.read_online, threading.Event(), threading.Event()

    def read_slowly(store, view, keys):
        if "type_of_work=stuck" in keys.get("context_key", ()):
            is_stuck.set()
            freed.wait()
        return read(store, view, keys)

    monkeypatch.setattr(online, "read_online", read_slowly)
    with served(trained) as client, ThreadPoolExecutor() as threads:
        stuck = threads.submit(client.post, "/recommend", json={"request": {"type_of_work": "stuck"}})
        try:
            assert (
                is_stuck.wait(30) and client.post("/recommend", json={"request": JOB}).is_success and not stuck.done()
            )
        finally:
            freed.set()
        assert stuck.result().is_success


@only_sqlite
def test_a_running_server_follows_a_move_to_redis(shop, redis_server):
    with served(shop) as client:
        set_store(shop, online=redis_server.url)
        recsys.materialize(shop)
        eventually(lambda: client.get("/healthz").json() == {"release": "r2", "is_current": True})
