"""Progress, as records on the `recsys` logger. The command line shows them on standard error."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")

log = logging.getLogger("recsys")


@contextmanager
def stage(title: str) -> Iterator[None]:
    log.info("%s ...", title, extra={"running": True})
    start = time.perf_counter()
    yield
    log.info("%s: %.1f s", title, time.perf_counter() - start)


_span: ContextVar[tuple[float, float]] = ContextVar("span", default=(0, 1))


@contextmanager
def part(start: float, end: float) -> Iterator[None]:
    """Work that is only this part of the running stage."""
    token = _span.set((start, end))
    try:
        yield
    finally:
        _span.reset(token)


def advance(done: float) -> None:
    """How far through its work the caller is, from 0 to 1."""
    start, end = _span.get()
    done = start + done * (end - start)
    log.debug("%.0f%%", 100 * done, extra={"done": done})


def advancing(results: Iterable[Result], number: int) -> list[Result]:
    """Waits for this many, and advances with each."""
    found = []
    for each in results:
        found.append(each)
        advance(len(found) / number)
    return found
