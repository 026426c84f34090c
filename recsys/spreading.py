"""Work that comes in independent parts. They run here, one after another, unless a cluster has been joined."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.cluster import Workers

Result = TypeVar("Result")

MAX_THREADS = 8

_joined: ContextVar["Workers | None"] = ContextVar("workers", default=None)


def workers() -> "Workers | None":
    return _joined.get()


def spread(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Calls each task, and gives the results in order. A task may be called twice, and must then do no harm."""
    return chosen.spread(tasks) if (chosen := workers()) else (task() for task in tasks)


def on_threads(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """For work that NumPy does, which leaves the other cores idle."""
    with ThreadPoolExecutor(threads := min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        yield from (each.result() for each in ahead(map(pool.submit, tasks), threads))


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
    """Within this, work is spread over the cluster."""
    with reached(cluster, workdir) as found:
        token = _joined.set(found)
        try:
            yield
        finally:
            _joined.reset(token)
