"""Work that comes in independent parts. They run on this machine unless a cluster has been joined."""

import os
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

import loky

from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.cluster import Workers

Result = TypeVar("Result")

MAX_AT_ONCE = 8

_joined: ContextVar["Workers | None"] = ContextVar("workers", default=None)
_shared: ContextVar[Path | None] = ContextVar("shared", default=None)


class Scratch:
    """A folder that any workers can see. It goes when its maker lets go of it; a copy sent to a worker has no say."""

    def __init__(self) -> None:
        shared = _shared.get()
        self.path = (shared or Path(tempfile.gettempdir())) / f"recsys-{uuid4().hex}"
        self.path.mkdir(0o777 if shared else 0o700, parents=True)
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def workers() -> "Workers | None":
    return _joined.get()


def spread(tasks: Iterable[Callable[[], Result]], is_light: bool = False) -> Iterator[Result]:
    """Calls each task, and gives the results in order. A task may be called twice, and must then do no harm.

    A light one keeps only one core busy, so one machine runs several at once.
    """
    if chosen := workers():
        return chosen.spread(tasks)
    is_alone, tasks = only_one(tasks) if is_light else (True, tasks)
    return (task() for task in tasks) if is_alone else _on_threads(tasks)


def cores() -> int:
    """As many as XGBoost and PyTorch use."""
    return int(os.environ.get("OMP_NUM_THREADS", "0").partition(",")[0] or 0) or loky.cpu_count()


def at_once() -> int:
    """How many tasks this machine runs side by side."""
    return min(cores(), MAX_AT_ONCE)


def only_one(things: Iterable[Result]) -> tuple[bool, Iterator[Result]]:
    """Whether there is at most one, and all of them."""
    first = list(islice(rest := iter(things), 2))
    return len(first) < 2, chain(first, rest)


def _on_threads(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    with ThreadPoolExecutor(at_once()) as pool:
        yield from results(pool, tasks)


def results(pool: Executor, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """In order, from a pool of `at_once` workers."""
    return (each.result() for each in ahead(map(pool.submit, tasks), at_once()))


def ahead(started: Iterable[Result], most: int) -> Iterator[Result]:
    """The same, with only so many more started than have been taken, which bounds the memory."""
    waiting: deque[Result] = deque()
    for each in started:
        waiting.append(each)
        if len(waiting) > most:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


@contextmanager
def reached(cluster: str | None, workdir: Path, reads_sqlite: bool = False) -> Iterator["Workers | None"]:
    if cluster is None:
        yield None
        return
    try:
        from recsys.cluster import connected
    except ModuleNotFoundError:
        raise InputError("cluster needs Dask's scheduler. In the checkout, run: pip install '.[cluster]'") from None
    with connected(cluster, workdir, reads_sqlite) as found:
        yield found


@contextmanager
def joined(cluster: str | None, workdir: Path) -> Iterator[None]:
    """Within this, work is spread over any cluster, and scratch files are kept in the workdir."""
    with reached(cluster, workdir) as found:
        tokens = _joined.set(found), _shared.set(workdir / "scratch")
        try:
            yield
        finally:
            _joined.reset(tokens[0])
            _shared.reset(tokens[1])
