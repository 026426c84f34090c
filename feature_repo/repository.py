"""The entities, views and services of every retained release. Copied into the workdir, where `feast apply` reads it."""

from pathlib import Path

from recsys.feature_repo.definitions import repository

from recsys.store.workdir import Workdir

workdir = Workdir(Path(__file__).resolve().parents[1])
if state := workdir.state:
    # Feast finds definitions among a module's globals.
    globals().update({f"definition_{place}": each for place, each in enumerate(repository(workdir, state))})
