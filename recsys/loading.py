"""Opens a release for scoring, as its task requires."""

from recsys.config import Config
from recsys.price.pricer import Pricer
from recsys.rank.recommender import Recommender
from recsys.store.releases import Release
from recsys.store.workdir import Workdir


def open_release(workdir: Workdir, release: Release, spelled_as: Config) -> Recommender | Pricer:
    return (Pricer if release.manifest.config.task == "price" else Recommender)(workdir, release, spelled_as)
