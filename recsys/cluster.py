"""Runs tasks on Dask's workers, which share the workdir. Dask itself runs a lost worker's tasks again."""

import logging
import pickle
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as ThreadFuture
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xgboost as xgb
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, get_worker
from xgboost import dask as dxgb

from recsys import database
from recsys.errors import InputError, RecsysError
from recsys.spreading import ahead

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 60
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1GB"}  # a task may carry the catalogue

Arrays = dict[str, np.ndarray]


@contextmanager
def connected(address: str, workdir: Path, reads_sqlite: bool) -> Iterator["Workers"]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        if address == "local":
            settings = {"n_workers": CPU_COUNT, "threads_per_worker": 1, "dashboard_address": None}
            local = stack.enter_context(LocalCluster(host="127.0.0.1", silence_logs=logging.ERROR, **settings))
            address = local.scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS))
        except (OSError, ValueError):
            raise RecsysError(
                f"cluster: no Dask scheduler answers at {address}. Start one with: dask scheduler"
            ) from None
        workers = Workers(client)
        workers.check(workdir, reads_sqlite)
        yield workers


@dataclass(frozen=True)
class Workers:
    client: Client

    def check(self, workdir: Path, reads_sqlite: bool) -> None:
        self._threads()
        with tempfile.NamedTemporaryFile(dir=workdir, prefix=".probe-") as probe:
            try:
                found = self.client.run(_look, probe.name)
            except ImportError as error:
                raise RecsysError(
                    f"cluster: install this version of context-recsys on every worker ({error})."
                ) from None
        for worker, (host, sees_workdir) in found.items():
            if not sees_workdir:
                raise InputError(
                    f"cluster: the worker {worker} cannot see {workdir}.\nMount it at the same path on every machine."
                )
            if reads_sqlite and host != socket.gethostname():
                raise InputError(
                    f"cluster: the worker {worker} is on another machine, and SQLite is safe on only one.\n"
                    "Set store.online to a Redis, and run: recsys materialize CONFIG"
                )

    def spread(self, tasks: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        started = (self.client.submit(_call, pickle.dumps(task), pure=False) for task in tasks)
        return map(self._result, ahead(started, 4 * self._threads()))

    def grow(
        self, parameters: dict[str, Any], parts: list[Arrays], watched: list[Arrays], options: dict[str, Any]
    ) -> xgb.Booster:
        """Each part goes whole to one worker. XGBoost cannot go on without a worker, and may wait for it for ever."""
        names, outcome = sorted(self.client.nthreads()), ThreadFuture[Any]()

        def matrix(some: list[Arrays], like: dxgb.DaskDMatrix | None = None) -> dxgb.DaskDMatrix:
            homes = [names[place * len(names) // len(some)] for place in range(len(some))]
            arrays = {
                key: da.concatenate([self._sent(part[key], home) for part, home in zip(some, homes, strict=True)])
                for key in some[0]
            }
            return dxgb.DaskQuantileDMatrix(self.client, max_bin=parameters["max_bin"], ref=like, **arrays)

        def train() -> None:
            try:
                training = matrix(parts)
                evals = [(matrix(watched, training), "watched")] if watched else None
                outcome.set_result(dxgb.train(self.client, parameters, training, evals=evals, **options)["booster"])
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=train, daemon=True).start()
        while not wait([outcome], timeout=1).done and set(names) <= set(self.client.nthreads()):
            pass
        if outcome.done() and not outcome.exception():
            return outcome.result()
        reason = str(outcome.exception()).partition("\n")[0] if outcome.done() else "one left the cluster"
        raise RecsysError(f"cluster: XGBoost failed on the workers ({reason}). The live release is as it was.") from (
            outcome.exception() if outcome.done() else None
        )

    def _sent(self, array: Any, worker: str) -> da.Array:
        """Rows that are in a file are read by the worker."""
        sent = self.client.scatter([array], workers=[worker], hash=False)[0]
        return da.from_delayed(self.client.submit(np.asarray, sent, workers=[worker]), array.shape, array.dtype)

    def _result(self, future: Future) -> Any:
        while True:
            try:
                return pickle.loads(future.result(timeout=5))
            except TimeoutError:
                if future.done() and future.status == "error":
                    raise
                self._threads()
            except KilledWorker:
                raise RecsysError("cluster: one task has killed several workers. Give each more memory.") from None
            except CancelledError:
                raise RecsysError("cluster: the scheduler was lost.") from None

    def _threads(self) -> int:
        deadline = time.monotonic() + WAIT_FOR_WORKERS_SECONDS
        while not (threads := sum(self.client.nthreads().values())):
            if time.monotonic() > deadline:
                raise RecsysError(
                    f"cluster: there is no worker. Start one with: dask worker {self.client.scheduler.address}"
                )
            time.sleep(0.5)
        return threads


def _look(path: str) -> tuple[str, bool]:
    return socket.gethostname(), Path(path).exists()


def _call(task: bytes) -> bytes:
    """Pickled by us, since Dask would hand over Arrow's buffers out of alignment."""
    worker = get_worker()  # DuckDB keeps to its threads, and spills well before Dask would stop it for its memory
    database.limit(worker.state.nthreads, (worker.memory_manager.memory_limit or 0) // 3)
    return pickle.dumps(pickle.loads(task)())
