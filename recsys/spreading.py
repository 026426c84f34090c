"""Work that comes in independent parts. They run here, one after another, unless a cluster has been joined."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from recsys.errors import InputError

Result = TypeVar("Result")

Spread = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]
"""Calls each task, and gives the results in order. A task may be called twice, and must then do no harm."""


def _in_turn(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    return (task() for task in tasks)


_current: ContextVar[Spread] = ContextVar("spread", default=_in_turn)


def spread(tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    return _current.get()(tasks)


@contextmanager
def spreader(cluster: str | None, workdir: Path, reads_sqlite: bool = False) -> Iterator[Spread]:
    if cluster is None:
        yield _in_turn
        return
    try:
        from recsys.cluster import connected
    except ModuleNotFoundError:
        raise InputError(
            "cluster needs Dask's scheduler. Install it with: pip install 'context-recsys[cluster]'"
        ) from None
    with connected(cluster, workdir, reads_sqlite) as workers:
        yield workers.spread


@contextmanager
def joined(cluster: str | None, workdir: Path) -> Iterator[None]:
    """Within this, `spread` uses the cluster."""
    with spreader(cluster, workdir) as chosen:
        token = _current.set(chosen)
        try:
            yield
        finally:
            _current.reset(token)
