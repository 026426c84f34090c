"""Fits towers at several moments, each on what was known by then, so that none has seen the rows that it scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from pathlib import Path

import numpy as np

from recsys.arrays import BEFORE_ALL, Ints, Mask, lottery
from recsys.collaborative.archive import Archive
from recsys.config import RankConfig
from recsys.embeddings.data import Events, Lesson, World
from recsys.embeddings.towers import Shape, Towers, save_towers
from recsys.embeddings.training import COOLING, Recipe, Trainer, choose_device
from recsys.processes import has_processes, on_processes
from recsys.progress import advance, part, stage
from recsys.tables.history import History

MIN_EVENTS = 500
"""With fewer, towers would give a ranker only noise."""

_VALIDATION_SHARE = 0.08
_VALIDATION_ROWS = 4_000
_VALIDATION_EVENTS = 8_000
_UNCHECKED_EPOCHS = 10
# By default the epochs are capped so that one fit sees about this many events.
_BUDGET_ALONE = 24_000_000
_BUDGET_FOR_RANKER = 1_000_000
_SHORT_HISTORY = _BUDGET_FOR_RANKER // 2
_WORTH_PROCESSES = 2_000_000  # events, over all fits and epochs


def is_long(config: RankConfig, history: History) -> bool:
    """Whether two epochs of it would be over a ranker's budget."""
    is_budgeted = config.ranker.enabled and config.embeddings.max_epochs is None
    return is_budgeted and len(history.interactions) > _SHORT_HISTORY


@dataclass(frozen=True)
class _Reading:
    """What one fit learns from: the events in hand, with their times, and any more shards of about their size."""

    as_of: int
    events: Events
    world: World
    time: Ints
    more: list[Lesson]

    def __len__(self) -> int:
        return len(self.events) * (1 + len(self.more))


@dataclass
class Fitter:
    """Writes each fit to `folder`, named by the time before which it knew everything."""

    archive: Archive
    folder: Path
    is_history_long: bool
    epochs: float = _UNCHECKED_EPOCHS
    _trainer: Trainer | None = field(default=None, repr=False)

    @property
    def _whole_fit(self) -> float:
        """The epochs at the steady rate and at the falling one."""
        return (1 + COOLING) * self.epochs

    def choose_epochs(self, as_of: int) -> None:
        """A fit with early stopping on the latest events. It sets the number of epochs for the fits that follow."""
        reading = self._read(as_of)
        if not self._is_enough(reading):
            return None
        config, events = self.archive.config, reading.events
        budget = _BUDGET_FOR_RANKER if config.ranker.enabled else _BUDGET_ALONE
        most = config.embeddings.max_epochs or int(np.clip(budget // len(reading), 2, 40))
        self._trainer, held = self._new_trainer(reading), self._validation(events, reading.time)
        self.epochs = min(most, _UNCHECKED_EPOCHS)
        if held.sum() < 100 or held.all():
            return self._finish(reading, self._whole_fit)
        with stage("Training the towers"):
            self._trainer.learn_from(events[~held], reading.world, reading.more)
            sample = np.flatnonzero(held)[:: held.sum() // _VALIDATION_EVENTS + 1]
            self.epochs = self._trainer.hold_steady(most, events[sample])
            return self._finish(reading, COOLING * self.epochs)

    def fit(self, moments: Sequence[int]) -> None:
        """`moments` ascend. Each fit starts afresh or, in a long history, carries on with the latest events."""
        self._trainer = None
        if not self.is_history_long and self._suits_processes(len(moments)):
            self._fit_side_by_side(moments)
        else:
            self._fit_in_turn(moments)

    def carry_on(self, as_of: int) -> None:
        """Trains the last fit further, now that more is known, which costs a third of starting again."""
        if self._trainer is None:
            return self.fit([as_of])
        return self._finish(self._read(as_of), COOLING * self.epochs)

    def _suits_processes(self, fits: int) -> bool:
        """The small steps of a short history gain little from more threads, so each core takes a fit of its own."""
        events, is_cpu = len(self.archive.history.interactions), choose_device(self.archive.config.device).type == "cpu"
        is_worth_it = fits > 1 and fits * self.epochs * events >= _WORTH_PROCESSES
        return is_cpu and is_worth_it and events <= _SHORT_HISTORY and has_processes()

    def _fit_side_by_side(self, moments: Sequence[int]) -> None:
        def task(as_of: int) -> Callable[[], Towers]:
            reading, epochs = self._read(as_of), self._whole_fit
            return partial(self._new_trainer(reading).finish, epochs, reading.events, reading.world, reading.more)

        longest_first = list(dropwhile(lambda as_of: not self._is_enough(self._read(as_of)), moments))[::-1]
        for done, towers in enumerate(on_processes(map(task, longest_first))):
            self._save(towers, longest_first[done])
            advance((done + 1) / len(longest_first))

    def _fit_in_turn(self, moments: Sequence[int]) -> None:
        since = BEFORE_ALL
        for done, as_of in enumerate(moments):
            if not self._is_enough(reading := self._read(as_of, since)):
                continue
            epochs = self._whole_fit
            if self._trainer is None or not self.is_history_long:
                self._trainer = self._new_trainer(reading)
            if self.is_history_long:
                epochs, since = float(np.clip(_BUDGET_FOR_RANKER / len(reading), 1, epochs)), as_of
            with part(done / len(moments), (done + 1) / len(moments)):
                self._finish(reading, epochs)

    def _read(self, as_of: int, since: int = BEFORE_ALL) -> _Reading:
        """From further back than `since`, where the budget allows."""
        archive = self.archive
        if since > BEFORE_ALL:
            since = min(since, archive.start_of_last(_BUDGET_FOR_RANKER, as_of))
        first, *rest = archive.spans(as_of, since)
        events, time = archive.events(first)
        more: list[Lesson] = [partial(archive.lesson, each) for each in rest]
        return _Reading(as_of, *archive.described(first, events), time, more)

    def _is_enough(self, reading: _Reading) -> bool:
        return len(reading) >= (MIN_EVENTS if self.archive.config.ranker.enabled else 1)

    def _finish(self, reading: _Reading, epochs: float) -> None:
        assert self._trainer is not None
        self._save(self._trainer.finish(max(epochs, 1), reading.events, reading.world, reading.more), reading.as_of)

    def _save(self, towers: Towers, as_of: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        save_towers(towers, self.folder / f"{as_of}.safetensors")

    def _dropout(self, reading: _Reading) -> float:
        """The fewer events an item has, the sooner its vector is overfitted."""
        events, items = len(reading), len(np.unique(reading.events.item))
        if self.is_history_long:  # its trainer will meet them all
            events, items = len(self.archive.history.interactions), len(self.archive.lexicon.items)
        return float(np.interp(np.log10(events / items), [1, 2.5], [0.5, 0.15]))

    def _new_trainer(self, reading: _Reading) -> Trainer:
        config, lexicon, world = self.archive.config, self.archive.lexicon, reading.world
        settings = config.embeddings
        shape = Shape(
            users=len(lexicon.users) + 1,
            items=len(lexicon.items) + 1,
            context_tokens=len(lexicon.requests.tokens) + 1,
            attribute_tokens=len(lexicon.profiles.tokens) + 1,
            context_text=world.requests.text.shape[1],
            attribute_text=world.items.text.shape[1],
            dimensions=settings.dimensions,
            window=0 if config.requests else settings.window,
            layers=settings.layers,
            dropout=self._dropout(reading) if settings.dropout is None else settings.dropout,
            normalise=settings.normalise,
        )
        return Trainer(shape, Recipe(settings, config.exclude_seen, choose_device(config.device), config.seed))

    def _validation(self, events: Events, time: Ints) -> Mask:
        """The latest events, of a sample of the rows."""
        config = self.archive.config
        if config.requests:  # a request is held out whole
            time = events.request
        share = 1 if config.time_kind == "position" else 1 - _VALIDATION_SHARE
        is_late = time >= np.quantile(time, share, method="higher")
        rows = np.unique(events.row[is_late])
        return is_late & np.isin(events.row, rows[np.argsort(lottery(rows, config.seed))[:_VALIDATION_ROWS]])
