"""A run on more data than two Dask workers may hold between them, with the peak memory of each process.

It is the simulated marketplace, with a cover letter on every application.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml
from distributed import Client

from benchmarks.common import dask_cluster, write_market
from benchmarks.scale import apart, command
from recsys.evaluation.report import read_report

_ROWS_AT_ONCE = 20_000


def write(folder: Path, interactions: int, words: int) -> None:
    config, random = write_market(folder, interactions, evaluation={"user_share": 0}), np.random.default_rng(0)
    rows, path = pq.read_table(folder / "applications.parquet"), folder / "applications.parquet"
    vocabulary = pa.array([f"word{number}" for number in range(1_000)])
    sentences = pc.binary_join(_runs(vocabulary.take(random.integers(1_000, size=100_000)), 10), " ")
    with pq.ParquetWriter(path, rows.schema.append(pa.field("letter", pa.string()))) as writer:
        for some in rows.to_batches(_ROWS_AT_ONCE):
            drawn = sentences.take(random.integers(len(sentences), size=len(some) * (words // 10)))
            writer.write_batch(some.append_column("letter", pc.binary_join(_runs(drawn, words // 10), ". ")))
    settings = yaml.safe_load(config.read_text())
    settings["interactions"]["attributes"]["letter"] = "text"
    config.write_text(yaml.safe_dump(settings, sort_keys=False))


def _runs(values: pa.Array, length: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactions", type=int, default=2_000_000)
    parser.add_argument("--words", type=int, default=300, help="in each letter")
    parser.add_argument("--gigabytes", type=float, default=2, help="each worker's limit")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        dask_cluster(2, "--memory-limit", f"{arguments.gigabytes}GB") as address,
    ):
        apart(write, folder := Path(name), arguments.interactions, arguments.words)
        config = folder / "recsys.yaml"
        config.write_text(f"{config.read_text()}cluster: {address}\n")
        with Client(address, set_as_default=False) as client:
            before = set(client.nthreads())
            command("run", config)
            peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
        applications = pq.ParquetFile(folder / "applications.parquet")
        size = sum(each.nbytes for each in applications.iter_batches(_ROWS_AT_ONCE)) / 1e9
        assert read_report(folder / ".recsys/releases/r1").interactions == applications.metadata.num_rows
    print(f"The applications take {size:.2f} GB in memory, and the workers may have {2 * arguments.gigabytes:g} GB")
    print(f"Their peaks: {', '.join(f'{each:.2f} GB' for each in peaks.values())}")
    assert set(peaks) == before, "a worker was restarted"


if __name__ == "__main__":
    main()
