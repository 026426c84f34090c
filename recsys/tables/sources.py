"""Reads the wanted columns of any source, a piece at a time."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.config import Source
from recsys.errors import InputError
from recsys.tables.raw import ROWS_AT_ONCE, RawTable, Rows, Wanted, decoded, fold, numbered, of_columns
from recsys.tables.stacking import stacked
from recsys.tables.text_files import read_delimited, read_json_lines

PARQUET_ENDINGS = (".parquet", ".pq")
JSON_LINES_ENDINGS = (".jsonl", ".ndjson")
_DELIMITED_ENDINGS = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Options:
    """Where a source's options are set, for messages: under a key of the config or, with none, on the command line."""

    key: str | None = None

    def __getitem__(self, option: str) -> str:
        return f"{self.key}.{option}" if self.key else f"--{option}"


def read(source: Source, folder: Path, wanted: Wanted, options: Options) -> RawTable:
    return stacked(list(read_pieces(source, folder, wanted, options)))


def read_pieces(source: Source, folder: Path, wanted: Wanted, options: Options) -> Iterator[RawTable]:
    """At least one."""
    if isinstance(frame := source.frame, Rows):
        yield frame.read(replace(wanted, keeps_all=False))
    elif frame is not None:
        header = [str(name) for name in frame.columns]
        yield of_columns(header, len(frame), replace(wanted, keeps_all=False), lambda place: frame.iloc[:, place])
    elif source.url:
        from recsys.tables.databases import read_database

        yield from numbered(read_database(source, folder, wanted, str(options.key)))
    else:
        yield from _read_files(source, folder, wanted, options)


def _read_files(source: Source, folder: Path, wanted: Wanted, options: Options) -> Iterator[RawTable]:
    if not (paths := files_of(source, folder)):
        raise InputError(f"{source.path}: there is no such file in {(folder / source.path).parent}.")
    headers: dict[str, dict[str, str]] = {}
    for path in paths:
        label = str(path.relative_to(folder) if path.is_relative_to(folder) else path)
        for piece in _read_file(path, label, source, wanted, options):
            headers.setdefault(label, {}).update((fold(name), name) for name in piece.header)
            yield replace(piece, files=[(label, len(piece))]) if len(paths) > 1 else piece
    _require_alike(headers, wanted)


def files_of(source: Source, folder: Path) -> list[Path]:
    """A file whose own name holds a bracket is not a pattern. The lock file of an open workbook is left out."""
    if source.frame is not None or source.url:
        return []
    if (folder / (path := Path(source.path).expanduser())).exists():
        parts = sorted(each for each in (folder / path).glob("*") if each.name[0] not in "._")
        is_flat = path.suffix in PARQUET_ENDINGS and parts and all(each.suffix in PARQUET_ENDINGS for each in parts)
        return parts if is_flat else [folder / path]
    found = (folder / each for each in glob.glob(str(path), root_dir=folder, recursive=True))  # noqa: PTH207
    return sorted(each for each in found if not each.name.startswith("~$") and (each.is_file() or each.suffix))


def _read_file(path: Path, label: str, source: Source, wanted: Wanted, options: Options) -> Iterator[RawTable]:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if ending in PARQUET_ENDINGS:
            yield from numbered(_read_parquet(path, wanted))
        elif ending in _DELIMITED_ENDINGS:
            yield from read_delimited(path, source.encoding, wanted)
        elif ending in JSON_LINES_ENDINGS:
            yield from numbered(read_json_lines(path, source.encoding, wanted))
        elif ending in (".xlsx", ".xlsm"):
            from recsys.tables.workbooks import read_workbook

            yield read_workbook(path, source.sheet, wanted, options["sheet"])
        else:
            fix = (
                f'Name its files, like "{label}/*.csv".'
                if path.is_dir()
                else "Use .csv, .tsv, .xlsx, .jsonl or .parquet."
            )
            raise InputError(f"{label}: cannot read this kind of file. {fix}")
    except UnicodeError:
        raise InputError(
            f"{label} is not {source.encoding} text.\n"
            f"Save it as UTF-8, or give its encoding, such as cp1252, cp1251 or utf-16, in {options['encoding']}."
        ) from None
    except LookupError:
        raise InputError(f'{options["encoding"]}: "{source.encoding}" is not an encoding.') from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {label}: {error}") from None


def _read_parquet(path: Path, wanted: Wanted) -> Iterator[RawTable]:
    """A file, or a folder whose subfolders may stand for columns."""
    dataset = pq.ParquetDataset(path)
    header = dataset.schema.names
    names = [header[each] for each in wanted.places(header)]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise pa.ArrowInvalid(f'{names.count(repeated)} columns are called "{repeated}". Rename one.')

    def piece(rows: pa.Table) -> RawTable:
        return RawTable(header, pa.table(list(map(decoded, rows.columns)), names=names) if names else rows)

    yield piece(pa.Table.from_batches([], dataset.schema).select(wanted.places(header)))
    for file in dataset.fragments:
        for group in file.split_by_row_group():
            batches = group.to_batches(dataset.schema, names, batch_size=ROWS_AT_ONCE, batch_readahead=0)
            yield from map(piece, map(pa.table, batches))


def _require_alike(headers: dict[str, dict[str, str]], wanted: Wanted) -> None:
    """A column that only some files have was most likely renamed, so it is not taken for empty in the rest."""
    holders = {key: (name, label) for label, header in headers.items() for key, name in header.items()}
    for label, header in headers.items():
        for lacking in sorted(wanted.folded & holders.keys() - header.keys()):
            name, other = holders[lacking]
            raise InputError(f'{label} has no column "{name}", which {other} has.\nAdd it, or narrow the pattern.')
