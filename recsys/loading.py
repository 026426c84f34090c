"""Opens a release for scoring, as its task requires."""

from safetensors import SafetensorError

from recsys.config import Config
from recsys.errors import RecsysError
from recsys.price.pricer import Pricer
from recsys.rank.recommender import Recommender
from recsys.store.releases import Release
from recsys.store.workdir import Workdir


def open_release(workdir: Workdir, release: Release, spelled_as: Config) -> Recommender | Pricer:
    try:
        return (Pricer if release.manifest.config.task == "price" else Recommender)(workdir, release, spelled_as)
    except (ValueError, OSError, SafetensorError) as error:
        if isinstance(error, RecsysError):
            raise
        reason = str(error).partition("\n")[0]
        raise RecsysError(
            f"Release {release.name} is damaged: {reason}\nUse another, or make one with: recsys run CONFIG"
        ) from None
