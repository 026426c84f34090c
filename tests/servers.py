"""Real servers on loopback, started and stopped by the tests."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import redis
import uvicorn

from benchmarks.common import free_port
from recsys.project import Project
from recsys.serving.access import Access
from recsys.serving.app import create_app

PASSWORD = "s3cret=word"
_POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"))


def program(name):
    """Skips the test where it is not installed, unless RECSYS_NO_SKIPS is set."""
    if not (path := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, _POSTGRES)]))):
        (pytest.fail if os.environ.get("RECSYS_NO_SKIPS") else pytest.skip)(f"{name} is not installed")
    return path


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := holds():
                return result
        except (httpx.TransportError, redis.ConnectionError):
            pass
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)


class Redis:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        options = {"bind": "127.0.0.1", "port": self.port, "requirepass": PASSWORD, "dir": folder, "save": ""}
        self._command = [
            program("redis-server"),
            *(str(part) for name, value in options.items() for part in (f"--{name}", value)),
        ]

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(self.client.ping)

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def postgres():
    """The URL of an empty database. PostgreSQL refuses to run as root."""
    initdb, control, port = program("initdb"), program("pg_ctl"), free_port()
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(*command):
            subprocess.run([*command, "-D", "data"], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call(initdb, "--username=shop", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")
        call(control, "start", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call(control, "stop", "--mode=immediate")


@contextmanager
def served(config, token=None):
    """A client of the service, which runs on a thread of this process."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(create_app(Project.open(config), Access(token)), port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def launched(config, *options):
    """A client of `recsys serve`."""
    port = free_port()
    process = subprocess.Popen([sys.executable, "-m", "recsys", "serve", config, "--port", str(port), *options])
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            eventually(lambda: client.get("/healthz").is_success, 120)
            yield client
    finally:
        process.terminate()
        process.wait()
