"""Which side of an experiment a user is on, and the log of what each was shown."""

import glob
import json
import os
import threading
from collections import defaultdict
from dataclasses import asdict, dataclass
from hashlib import blake2b
from pathlib import Path
from queue import Full, Queue
from typing import Any
from uuid import uuid4

import pyarrow as pa

from recsys.database import query, render
from recsys.progress import log
from recsys.store.stamped import FORMAT
from recsys.store.state import Experiment

MAX_WAITING = 100_000
FLUSH_SECONDS = 0.2


def unit_of(user: str | None, request: str | None) -> str | None:
    """What is split: the user, or else the request. With neither, no outcome could be traced."""
    return f"user {user}" if user else f"request {request}" if request else None


def is_treated(experiment: Experiment, unit: str) -> bool:
    """The same on every server and every day, and unrelated from one experiment to the next."""
    digest = blake2b(f"{experiment.name} {unit}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) < experiment.share * 2**64


@dataclass(frozen=True)
class Exposure:
    """For prices, `user` is the owner and `request` the id. `time` is on the sources' clock, in microseconds."""

    unit: str
    user: str | None
    request: str | None
    is_treated: bool
    release: str
    time: int
    shown: list[Any]


class ExposureLog:
    """Requests only queue an exposure. A thread appends to this process's own file, and syncs it to disk."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, f"{uuid4().hex}.jsonl"
        self._waiting: Queue[tuple[str, Exposure]] = Queue(MAX_WAITING)
        self._unwritten: dict[str, list[Exposure]] = defaultdict(list)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def add(self, experiment: Experiment, exposure: Exposure) -> bool:
        """False if the disk has fallen so far behind that there is no room."""
        try:
            self._waiting.put_nowait((experiment.name, exposure))
        except Full:
            return False
        return True

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._write()

    def _keep_writing(self) -> None:
        while not self._closing.wait(FLUSH_SECONDS):
            self._write()

    def _write(self) -> None:
        """What cannot be written is tried again. A line that is written twice counts once."""
        for _ in range(min(self._waiting.qsize(), MAX_WAITING - sum(map(len, self._unwritten.values())))):
            name, exposure = self._waiting.get_nowait()
            self._unwritten[name].append(exposure)
        for name, exposures in list(self._unwritten.items()):
            try:
                with (self._folder / name / self._name).open("a", encoding="utf-8") as file:
                    file.write("".join(f"\n{json.dumps({'format': FORMAT, **asdict(each)})}" for each in exposures))
                    file.flush()
                    os.fsync(file.fileno())
            except OSError as error:
                log.error("Cannot log exposures: %s", error)
                self._closing.wait(5)
            else:
                del self._unwritten[name]


def first_exposures(folder: Path) -> pa.Table:
    """One row for each unit and request: unit, user, request, is_treated, time. A line that a crash cut is skipped."""
    return query(render("exposures", paths=sorted(map(glob.escape, map(str, folder.glob("*.jsonl"))))))
