"""Writes a simulated marketplace as the files that a user would bring."""

from importlib import resources
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.errors import InputError
from recsys.simulate.freelance import simulate

_FILES = ("recsys.yaml", "jobs.csv", "applications.csv", "freelancers.csv", "new_jobs.csv", "shortlist.csv")


def write_demo(folder: Path, interactions: int, seed: int = 0) -> Path:
    """Returns the config's path. An earlier demo is replaced, unless its config has been edited."""
    config, settings = (
        folder / "recsys.yaml",
        resources.files("recsys.simulate").joinpath("freelance.yaml").read_bytes(),
    )
    is_ours = config.is_file() and config.read_bytes() == settings
    if not is_ours and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {', '.join(taken)}, which the demo would replace. Name another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    config.write_bytes(settings)
    market = simulate(interactions, seed)
    for name in ("jobs", "applications", "freelancers", "new_jobs"):
        table = getattr(market, name)
        flat = pa.table([_as_cell(column) for column in table.columns], names=table.column_names)
        pyarrow.csv.write_csv(flat, folder / f"{name}.csv")
    return config


def _as_cell(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        return pc.binary_join(column, ", ")
    return column.cast(pa.timestamp("s")) if pa.types.is_timestamp(column.type) else column
