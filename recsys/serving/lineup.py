"""The releases that a worker is serving, kept in step with the workdir."""

import threading
from contextlib import suppress
from dataclasses import dataclass

from recsys.errors import RecsysError, StoreError
from recsys.loading import open_release
from recsys.price.pricer import Pricer
from recsys.progress import log
from recsys.project import Project
from recsys.rank.recommender import Recommender
from recsys.store.state import Experiment
from recsys.store.workdir import Workdir

POLL_SECONDS = 0.25
RETRY_SECONDS = 2.0

Model = Recommender | Pricer


@dataclass(frozen=True)
class Lineup:
    """A request takes one of these and keeps to it, so no answer mixes releases."""

    live: Model
    experiment: Experiment | None = None
    treatment: Model | None = None


class Follower:
    def __init__(self, project: Project) -> None:
        self._project, self.workdir = project, Workdir.of(project)
        self.is_behind = False  # whether the workdir asks for something that could not be loaded
        self.lineup = Lineup(self._first())
        self._stopping, self._last_problem = threading.Event(), ""
        self.catch_up()

    def start(self) -> None:
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def catch_up(self) -> None:
        """A release replaces the last good one only once it has answered a request."""
        try:
            state, now = self.workdir.state, self.lineup
            if (state.live, state.experiment) != (now.live.release, now.experiment):
                live = self._warm(self.workdir.live().name if state.live is None else state.live)
                self.lineup = Lineup(live, state.experiment, self._warm(state.served[-1]) if state.experiment else None)
                log.info(
                    "Serving %s%s.",
                    live.release,
                    f", and testing {state.experiment.release}" if state.experiment else "",
                )
            self.is_behind, self._last_problem = False, ""
        except Exception as error:  # whatever is wrong with a new release, the old one must go on answering
            self.is_behind = True
            if self._last_problem != (problem := f"{error}".partition("\n")[0]):
                log.error(
                    "Still serving %s, since the new release cannot be loaded: %s", self.lineup.live.release, problem
                )
            self._last_problem = problem

    def _follow(self) -> None:
        while not self._stopping.wait(RETRY_SECONDS if self.is_behind else POLL_SECONDS):
            self.catch_up()

    def _first(self) -> Model:
        """The live release or, if that is broken, the one before. A store that is down does not stop a start."""
        state = self.workdir.state
        for name in [self.workdir.live().name if state.live is None else state.live, *reversed(state.earlier)]:
            try:
                model = self._open(name)
            except Exception as error:
                log.error("Cannot load %s: %s", name, f"{error}".partition("\n")[0])
                continue
            with suppress(StoreError):
                model.warm_up()
            return model
        raise RecsysError("No release can be loaded. Make one with: recsys run CONFIG")

    def _warm(self, name: str) -> Model:
        for model in (self.lineup.live, self.lineup.treatment):
            if model and model.release == name:
                return model
        (model := self._open(name)).warm_up()
        return model

    def _open(self, name: str) -> Model:
        """The config is read again, since it may name another store by now."""
        with suppress(RecsysError):
            project = Project.open(self._project.path) if self._project.path else self._project
            if project.workdir == self._project.workdir:
                self._project, self.workdir = project, Workdir.of(project)
        return open_release(self.workdir, self.workdir.release(name), self._project.config)
