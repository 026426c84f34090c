"""Reads the wanted columns of any source."""

import glob
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.config import Source
from recsys.errors import InputError
from recsys.tables.raw import RawTable, Rows, Wanted, fold, of_columns, stacked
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
    if isinstance(frame := source.frame, Rows):
        return frame.read(replace(wanted, keeps_all=False))
    if frame is not None:
        header = [str(name) for name in frame.columns]
        return of_columns(header, len(frame), replace(wanted, keeps_all=False), lambda place: frame.iloc[:, place])
    if source.url:
        from recsys.tables.databases import read_database

        return read_database(source, folder, wanted, str(options.key))
    if not (paths := files_of(source, folder)):
        raise InputError(f"{source.path}: there is no such file in {(folder / source.path).parent}.")
    parts = {str(path.relative_to(folder) if path.is_relative_to(folder) else path): path for path in paths}
    return _together({label: _read_file(path, label, source, wanted, options) for label, path in parts.items()}, wanted)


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


def _read_file(path: Path, label: str, source: Source, wanted: Wanted, options: Options) -> RawTable:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if ending in PARQUET_ENDINGS:
            header = pq.ParquetDataset(path).schema.names
            return RawTable(header, pq.read_table(path, columns=[header[each] for each in wanted.places(header)]))
        if ending in _DELIMITED_ENDINGS:
            return read_delimited(path, source.encoding, wanted)
        if ending in JSON_LINES_ENDINGS:
            return read_json_lines(path, source.encoding, wanted)
        if ending in (".xlsx", ".xlsm"):
            from recsys.tables.workbooks import read_workbook

            return read_workbook(path, source.sheet, wanted, options["sheet"])
    except UnicodeError:
        raise InputError(
            f"{label} is not {source.encoding} text.\n"
            f"Save it as UTF-8, or give its encoding, such as cp1252, cp1251 or utf-16, in {options['encoding']}."
        ) from None
    except LookupError:
        raise InputError(f'{options["encoding"]}: "{source.encoding}" is not an encoding.') from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {label}: {error}") from None
    fix = f'Name its files, like "{label}/*.csv".' if path.is_dir() else "Use .csv, .tsv, .xlsx, .jsonl or .parquet."
    raise InputError(f"{label}: cannot read this kind of file. {fix}")


def _together(files: dict[str, RawTable], wanted: Wanted) -> RawTable:
    """A column that only some files have was most likely renamed, so it is not taken for empty in the rest."""
    if len(files) == 1:
        return next(iter(files.values()))
    holders = {fold(name): (name, label) for label, raw in files.items() for name in raw.header}
    for label, raw in files.items():
        for lacking in sorted(wanted.folded & holders.keys() - set(map(fold, raw.header))):
            name, other = holders[lacking]
            raise InputError(f'{label} has no column "{name}", which {other} has.\nAdd it, or narrow the pattern.')
    return replace(stacked(list(files.values())), files=[(label, len(raw.table)) for label, raw in files.items()])
