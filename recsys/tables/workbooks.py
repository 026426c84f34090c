"""Excel workbooks."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from recsys.errors import InputError, suggest
from recsys.tables.raw import HEADER_WITHIN_ROWS, RawTable, Wanted, of_columns

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_CELLS = 100_000_000


def read_workbook(path: Path, name: str | None, wanted: Wanted, sheet_option: str) -> RawTable:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path.name} unpacks to over 2 GB. Save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            sheet = _choose(book, name, wanted, path.name, sheet_option)
            if sheet.height * sheet.width > MAX_CELLS:
                raise InputError(f"{path.name} spans over {MAX_CELLS:,} cells. Save it as CSV.")
            place, header = _header(sheet, wanted)
            rows: list[Any] = list(islice(sheet.iter_rows(preserve_errors=True), place + 1, None))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path.name} ({error}). Save it as .xlsx, with no password.") from None
    numbers = np.flatnonzero([any(str(cell).strip() for cell in row) for row in rows])
    raw = of_columns(header, len(numbers), wanted, lambda column: [_value(rows[row][column]) for row in numbers])
    return replace(raw, is_typed=False, numbers=numbers + 1)


def _choose(book: CalamineWorkbook, name: str | None, wanted: Wanted, label: str, option: str) -> CalamineSheet:
    """The sheet that is named, or else the only one that has the columns. With none wanted, the largest."""
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None and not (names := [each for each in names if each.casefold() == name.casefold()]):
        raise InputError(f'{label} has no sheet "{name}". {suggest(name, book.sheet_names, "sheets")}')
    if not (
        sheets := [sheet for each in names if (sheet := book.get_sheet_by_name(each, load_merged_cells=False)).height]
    ):
        raise InputError(f"{label} is empty.")
    found = [wanted.found_in(_header(each, wanted)[1]) for each in sheets]
    best = [each for each, number in zip(sheets, found, strict=True) if number == max(found)]
    if len(best) > 1 and max(found):
        listed = ", ".join(f'"{each.name}"' for each in best)
        raise InputError(f"{label} has these columns on several sheets: {listed}.\nName one in {option}.")
    return max(best, key=lambda each: each.height * each.width)


def _header(sheet: CalamineSheet, wanted: Wanted) -> tuple[int, list[str]]:
    rows: Sequence[list[str]] = [
        ["" if (value := _value(cell)) is None else str(value) for cell in row]
        for row in islice(sheet.iter_rows(), HEADER_WITHIN_ROWS)
    ]
    return (place := wanted.header_among(rows)), rows[place]


def _value(cell: Any) -> Any:
    """Excel holds every number as a float, of 15 digits. An error, such as #DIV/0!, stays the text that it shows."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return None if cell == "" else cell
