"""When the towers are fitted, so that a ranker can learn from them without their having seen its rows."""

from dataclasses import dataclass, replace
from pathlib import Path

from recsys.collaborative.archive import Archive
from recsys.collaborative.fitting import Fitter
from recsys.collaborative.lexicon import Lexicon
from recsys.collaborative.vintages import Vintages, fit_times, write_vintages
from recsys.progress import stage
from recsys.rank.matcher import Matcher
from recsys.rank.timeline import Timeline
from recsys.store.releases import Workdir
from recsys.store.repository import define_vectors
from recsys.tables.history import History

WINDOWS_A_FIT = 3


@dataclass
class TowerSchedule:
    timeline: Timeline
    workdir: Workdir
    epochs: float = 0

    def for_release(self, matcher: Matcher, folder: Path) -> Matcher:
        """The matcher with the release's vectors, unless the history is too short for any."""
        timeline, fitter = self.timeline, self._fitter(matcher, self.timeline.history, folder)
        starts, cutoff = [window.start for window in timeline.windows], timeline.history.cutoff
        if timeline.config.ranker.enabled:
            earlier = [start for start in starts if start < timeline.test_start] or [timeline.test_start]
            fitter.choose_epochs(earlier[-1])
            with stage("Training the towers at other moments"):
                fitter.fit(
                    sorted({*earlier[::-WINDOWS_A_FIT][1:], earlier[0], timeline.test_start, cutoff} - {earlier[-1]})
                )
        else:
            fitter.choose_epochs(timeline.test_start)
            with stage("Training the towers on all data"):
                fitter.carry_on(cutoff)
        self.epochs = fitter.epochs
        return self._with_vintages(matcher, fitter, folder)

    def without_users(self, matcher: Matcher, history: History, folder: Path) -> Matcher:
        """The same for a history from which some users were removed."""
        fitter = replace(self._fitter(matcher, history, folder), epochs=self.epochs)
        fitter.fit(window.start for window in self.timeline.windows[::WINDOWS_A_FIT])
        return self._with_vintages(matcher, fitter, folder)

    def _fitter(self, matcher: Matcher, history: History, folder: Path) -> Fitter:
        config, profiles = self.timeline.config, history.profiles
        lexicon = Lexicon.fit(
            config, matcher.vocabulary, history.requests, history.item_ids, profiles, self.timeline.earlier_profiles()
        )
        return Fitter(Archive(config, history, lexicon, matcher.measures.decay.long), folder / "models" / "towers")

    def _with_vintages(self, matcher: Matcher, fitter: Fitter, folder: Path) -> Matcher:
        if not len(fit_times(folder)):
            return replace(matcher, vintages=None)
        config, archive = self.timeline.config, fitter.archive
        changes_between_fits = config.ranker.enabled and (
            config.requests is None or bool(config.items and config.items.time)
        )
        with stage("Computing vectors"):
            write_vintages(archive, folder, [window.start for window in self.timeline.windows if changes_between_fits])
        archive.lexicon.save(fitter.folder / "lexicon.parquet")
        users = define_vectors(self.workdir, folder, matcher.schema)
        return replace(matcher, vintages=Vintages(folder, archive.lexicon, archive.history.item_ids, users))
