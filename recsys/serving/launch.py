"""Starts the workers."""

import os
import socket
import tempfile
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from recsys.errors import InputError, RecsysError
from recsys.project import Project
from recsys.serving.access import TOKEN_VARIABLE, Access, is_loopback

if TYPE_CHECKING:
    from fastapi import FastAPI

_CONFIG, _IS_OPEN = "RECSYS_SERVED_CONFIG", "RECSYS_SERVED_OPEN"


def launch(config: Path, host: str, port: int, workers: int, no_auth: bool) -> None:
    project = Project.open(config)
    if not (is_loopback(host) or no_auth or os.environ.get(TOKEN_VARIABLE)):
        raise InputError(
            f"Serving on {host} needs a bearer token. Set {TOKEN_VARIABLE}, or pass --no-auth to answer anyone."
        )
    os.environ.update({_CONFIG: str(project.path), _IS_OPEN: "1" * no_auth})
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # a request is too small to share among cores
        os.environ.setdefault(variable, "1")
    from recsys.store.workdir import Workdir

    workdir = Workdir.of(project)
    workdir.address_of(workdir.live()).settings(0)  # mistakes are told here, and not by each worker
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise RecsysError(f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}.") from None
    logs = deepcopy(uvicorn.config.LOGGING_CONFIG)
    logs["loggers"]["recsys"] = {"handlers": ["default"], "level": "INFO", "propagate": False}
    with tempfile.TemporaryDirectory(prefix="recsys-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=logs,
            access_log=False,
            timeout_worker_healthcheck=60,
        )


def worker() -> "FastAPI":
    from recsys.serving.app import create_app

    access = Access(os.environ.get(TOKEN_VARIABLE), bool(os.environ[_IS_OPEN]))
    return create_app(Project.open(os.environ[_CONFIG]), access, shares_metrics=True)
