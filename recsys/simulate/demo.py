"""Writes simulated marketplaces as the files that a user would bring."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.errors import InputError
from recsys.simulate import freelance, rentals, salaries


@dataclass(frozen=True)
class Demo:
    subject: str
    name: str  # of its config among the package's files
    folder: str  # within the demo's
    simulate: Callable[[int, int], Any]
    sources: tuple[str, ...]
    new: str
    result: str
    share: float = 1  # of the demo's size

    @property
    def settings(self) -> bytes:
        return resources.files("recsys.simulate").joinpath(f"{self.name}.yaml").read_bytes()

    def check(self, folder: Path) -> None:
        """An earlier demo may be replaced, unless its config has been edited."""
        config, names = folder / "recsys.yaml", [f"{name}.csv" for name in (*self.sources, self.new)]
        taken = [name for name in (config.name, *names, self.result) if (folder / name).exists()]
        if taken and not (config.is_file() and config.read_bytes() == self.settings):
            raise InputError(
                f"{folder} already holds {', '.join(taken)}, which the demo would replace. Name another folder."
            )

    def write(self, folder: Path, rows: int, seed: int = 0) -> Path:
        """Returns the config's path."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "recsys.yaml").write_bytes(self.settings)
        market = self.simulate(rows, seed)
        for name in (*self.sources, self.new):
            table = getattr(market, name)
            flat = pa.table([_as_cell(column) for column in table.columns], names=table.column_names)
            pyarrow.csv.write_csv(flat, folder / f"{name}.csv")
        return folder / "recsys.yaml"


FREELANCE = Demo(
    "freelance jobs",
    "freelance",
    "",
    freelance.simulate,
    ("jobs", "applications", "freelancers"),
    "new_jobs",
    "shortlist.csv",
)
SALARIES = Demo(
    "salaries", "salaries", "salaries", salaries.simulate, ("positions",), "new_positions", "offers.csv", 0.2
)
RENTALS = Demo("rentals", "rentals", "rentals", rentals.simulate, ("nights",), "new_nights", "prices.csv", 0.2)
DEMOS = (FREELANCE, SALARIES, RENTALS)


def write_demos(folder: Path, rows: int, seed: int) -> None:
    for demo in DEMOS:
        demo.check(folder / demo.folder)
    for demo in DEMOS:
        demo.write(folder / demo.folder, round(rows * demo.share), seed)


def _as_cell(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        return pc.binary_join(column, ", ")
    return column.cast(pa.timestamp("s")) if pa.types.is_timestamp(column.type) else column
