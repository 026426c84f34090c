"""Removes retired releases, and whatever a failed or killed run left."""

import shutil
from pathlib import Path

from recsys.errors import RecsysError
from recsys.progress import log
from recsys.store import repository
from recsys.store.releases import Release
from recsys.store.workdir import Workdir


def tidy(workdir: Workdir) -> None:
    """For whoever holds the building lock, since any release that is not retained is taken for dead."""
    with workdir.changing() as state:
        current = (workdir.root / "live").resolve()
        for path in workdir.root.glob("states/*"):
            if path.is_symlink():
                path.unlink()
            elif path.resolve() != current:
                shutil.rmtree(path)
    shutil.rmtree(workdir.root / "scratch", ignore_errors=True)
    for folder in workdir.root.glob("releases/r[0-9]*"):
        if folder.name not in state.retained:
            try:
                _remove(workdir, folder)
            except RecsysError as error:
                log.warning("%s stays until a later run can remove it from Redis. %s", folder.name, error)
    repository.delete_from_sqlite(workdir, state.retained)


def _remove(workdir: Workdir, folder: Path) -> None:
    """The folder says which keys are in Redis, so it goes last."""
    if (manifest := folder / "release.json").exists():
        if (release := Release.open(folder)).manifest.config.store.online:
            repository.delete_from_redis(workdir, release)
        manifest.unlink()
    shutil.rmtree(folder)
