"""A process for each core, for tasks that would wait for each other's turn in Python. They take seconds to start.

Unlike `multiprocessing`, loky does not import the caller's script again.
"""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor

from loky import ProcessPoolExecutor

from recsys.errors import RecsysError
from recsys.spreading import Result, at_once, results

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def has_processes() -> bool:
    """A daemon, such as a task queue's worker, may start none."""
    return at_once() > 1 and not multiprocessing.current_process().daemon


def on_processes(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Calls each task on this machine, and gives the results in order."""
    pool = ProcessPoolExecutor(at_once(), initializer=_end_with, initargs=(os.getpid(),), env=_ONE_THREAD)
    try:
        yield from results(pool, tasks)
    except BrokenExecutor:
        raise RecsysError(
            "A process that was training was killed, most likely for its memory.\n"
            "To train with fewer, set OMP_NUM_THREADS to their number."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    """Or a process whose run was killed would wait for ever to hand over its result."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
