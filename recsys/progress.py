"""Progress, as records on the `recsys` logger. The command line shows them on standard error."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("recsys")


@contextmanager
def stage(title: str) -> Iterator[None]:
    log.info("%s ...", title, extra={"running": True})
    start = time.perf_counter()
    yield
    log.info("%s: %.1f s", title, time.perf_counter() - start)


def advance(done: float) -> None:
    """How far through the running stage we are, from 0 to 1."""
    log.debug("%.0f%%", 100 * done, extra={"done": done})
