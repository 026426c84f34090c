"""When the towers are fitted, so that a ranker can learn from them without their having seen its rows."""

from dataclasses import dataclass, replace
from pathlib import Path

from recsys.collaborative.archive import Archive
from recsys.collaborative.fitting import Fitter, is_long
from recsys.collaborative.lexicon import Lexicon
from recsys.collaborative.vintages import Vintages, fit_times, write_vintages
from recsys.progress import stage
from recsys.rank.matcher import Matcher
from recsys.rank.timeline import Timeline
from recsys.store.repository import define_vectors
from recsys.store.workdir import Workdir
from recsys.tables.history import History


@dataclass
class TowerSchedule:
    timeline: Timeline
    workdir: Workdir
    epochs: float = 0

    def for_release(self, matcher: Matcher, folder: Path) -> Matcher:
        """The matcher with the release's vectors, unless the history is too short for any.

        Each window gets towers of its own. With staler ones, the ranker learns to trust them too little.
        """
        timeline, fitter = self.timeline, self._fitter(matcher, self.timeline.history, folder)
        starts, cutoff = [window.start for window in timeline.windows], timeline.history.cutoff
        if timeline.config.ranker.enabled:
            tuned_at = max((start for start in starts if start < timeline.test_start), default=timeline.test_start)
            if is_tuned := not fitter.is_history_long:
                fitter.choose_epochs(tuned_at)
            with stage("Training the towers at each snapshot"):
                fitter.fit([moment for moment in (*starts, cutoff) if not (is_tuned and moment == tuned_at)])
        else:
            fitter.choose_epochs(timeline.test_start)
            with stage("Training the towers on all data"):
                fitter.carry_on(cutoff)
        self.epochs = fitter.epochs
        return self._with_vintages(matcher, fitter, folder)

    def without_users(self, matcher: Matcher, history: History, folder: Path) -> Matcher:
        """The same for a history from which some users were removed, with half as many fits."""
        fitter = replace(self._fitter(matcher, history, folder), epochs=self.epochs)
        fitter.fit([window.start for window in self.timeline.windows[::2]])
        return self._with_vintages(matcher, fitter, folder)

    def _fitter(self, matcher: Matcher, history: History, folder: Path) -> Fitter:
        config, profiles = self.timeline.config, history.profiles
        met = history.item_ids.take(history.interactions.distinct("item"))  # every step updates every id's row
        lexicon = Lexicon.fit(
            config, matcher.vocabulary, history.requests, met, profiles, self.timeline.earlier_profiles()
        )
        archive = Archive(config, history, lexicon, matcher.measures.decay.long)
        return Fitter(archive, folder / "models" / "towers", is_long(config, self.timeline.history))

    def _with_vintages(self, matcher: Matcher, fitter: Fitter, folder: Path) -> Matcher:
        if not len(fit_times(folder)):
            return replace(matcher, vintages=None)
        archive = fitter.archive
        with stage("Computing vectors"):
            write_vintages(archive, folder)
        archive.lexicon.save(fitter.folder / "lexicon.parquet")
        users = define_vectors(self.workdir, folder, matcher.schema, "user")
        return replace(matcher, vintages=Vintages(folder, archive.lexicon, archive.history.item_ids, users))
