"""Training features for every request and its retrieved candidates: running totals against the CASE query.

Our side is timed in full, from typed tables to the finished matrix. The CASE query is timed on two samples of the
same pairs; its cost for each further pair is scaled up, so that its fixed cost counts once.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import print_ratio, timed, write_market
from recsys.arrays import lottery, slices
from recsys.features.catalogue import Catalogue
from recsys.features.definition import defined_totals
from recsys.features.gather import Cells
from recsys.features.keys import Batch, Pairs, Vocabulary
from recsys.features.measures import Decay, RankMeasures
from recsys.features.totals import write_totals
from recsys.project import Project
from recsys.rank.matcher import Matcher
from recsys.rank.retrieval import retrieve
from recsys.rank.timeline import Timeline
from recsys.rank.training import fit_encodings
from recsys.store.offline import OfflineTotals
from recsys.store.repository import define_totals
from recsys.store.workdir import Workdir
from recsys.tables.history import read_history

REQUESTS_AT_ONCE = 15_000


def all_features(timeline: Timeline, matcher: Matcher, reader: OfflineTotals) -> tuple[Pairs, np.ndarray]:
    """Returns the pairs, and the time as of which each request read the totals."""
    starts = np.array([timeline.request_times[0], *(window.start for window in timeline.windows)])
    as_of = starts[np.searchsorted(starts, timeline.request_times, side="right") - 1]
    found = []
    for start in np.unique(as_of):
        requests = np.flatnonzero(as_of == start)
        for run in slices(len(requests), REQUESTS_AT_ONCE):
            asked = matcher.ask(timeline.history.requests.take(requests[run]), as_of[requests[run]], reader)
            if len(pairs := retrieve(asked, timeline.config.ranker.candidates)):
                matcher.matrix(asked, pairs)
                found.append(Pairs(requests[run][pairs.request], pairs.item))
    return Pairs.joined(found), as_of


def matcher_for(timeline: Timeline) -> Matcher:
    config, history, schema = timeline.config, timeline.history, timeline.schema
    vocabulary = Vocabulary.fit(schema.given, history.requests.sample(), config.features)
    decay = Decay.fit(history.request_times, history.cutoff, config.features).centred(history.start, history.cutoff)
    catalogue = Catalogue(history.item_ids, history.profiles)
    return Matcher(config, vocabulary, RankMeasures(schema.feedback, decay), fit_encodings(timeline), catalogue)


def measure(project: Project, sample: int) -> None:
    history = read_history(project.config, project.folder)
    matcher = matcher_for(timeline := Timeline(project.config, history))
    schema, vocabulary, measures = matcher.schema, matcher.vocabulary, matcher.measures

    with (workdir := Workdir.of(project)).building(project):
        workdir.feature_repo.mkdir()
        folder, checkpoints = workdir.new_release_folder(), [history.start, *timeline.checkpoints]
        _, totals_seconds = timed(
            lambda: write_totals(history, schema, vocabulary, measures, folder, checkpoints, True)
        )
        reader = define_totals(workdir, folder, measures)
        (pairs, as_of), read_seconds = timed(lambda: all_features(timeline, matcher, reader))

        def case_seconds(size: int) -> float:
            drawn = pairs[np.argsort(lottery(pairs.codes, size))[:size]]
            drawn = drawn[np.argsort(drawn.codes)]
            expected, seconds = timed(
                lambda: defined_totals(history, schema, vocabulary, measures, drawn, as_of[drawn.request])
            )
            batch = Batch.of(schema, vocabulary, history.requests.take(drawn.request), as_of[drawn.request])
            cells = Cells.read(reader, batch, Pairs(np.arange(size), drawn.item), len(schema.contexts))
            np.testing.assert_allclose(cells.by_context(), expected, rtol=1e-5, atol=1e-6)
            return seconds

        few, many = case_seconds(sample // 10), case_seconds(sample)
    scaled = many + max(many - few, 0) / (sample - sample // 10) * (len(pairs) - sample)
    print(
        f"Simulated: {len(history.interactions):,} interactions, {len(pairs):,} pairs, {len(schema.contexts)} contexts"
    )
    print(f"Totals took {totals_seconds:.1f} s; retrieval, the join and the matrix {read_seconds:.1f} s")
    print_ratio(
        f"CASE query, scaled from {sample:,} pairs", scaled, "Running totals", totals_seconds + read_seconds, 20
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactions", type=int, default=1_000_000)
    parser.add_argument("--sample", type=int, default=30_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(Project.open(write_market(Path(folder), arguments.interactions)), arguments.sample)


if __name__ == "__main__":
    main()
