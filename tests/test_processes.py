"""Tasks on this machine's own processes, and the ways in which those end."""

import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from recsys import RecsysError
from recsys.processes import has_processes, on_processes

UNGUARDED_SCRIPT = """
import functools, os, time
from recsys.processes import on_processes
for pid in on_processes([os.getpid, *[functools.partial(time.sleep, 600)] * 2]):
    print(pid, flush=True)
"""


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_results_come_in_order_from_processes_of_one_thread():
    tasks = [*(partial(pow, 2, each) for each in range(6)), partial(os.getenv, "OMP_NUM_THREADS")]
    assert list(on_processes(tasks)) == [1, 2, 4, 8, 16, 32, "1"]


def test_a_daemon_starts_none():
    with multiprocessing.get_context("spawn").Pool(1) as daemons:
        assert has_processes() and not daemons.apply(has_processes)


def test_one_that_dies_gets_a_message():
    with pytest.raises(RecsysError, match="most likely for its memory"):
        list(on_processes([partial(os._exit, 9)]))


def test_they_end_when_their_caller_fails():
    results = on_processes([os.getpid, *[partial(time.sleep, 600)] * 2])
    worker = psutil.Process(next(results))
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt)
    assert not is_running(worker)


def test_they_end_when_their_caller_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as caller:
        worker = psutil.Process(int(caller.stdout.readline()))
        caller.kill()
    deadline = time.monotonic() + 60
    while is_running(worker) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_running(worker)
