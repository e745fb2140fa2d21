"""Tables as people and spreadsheets save them: CSV with any usual separator, and xlsx."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from busnet.pipeline.datasets.case import DatasetError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
#: Names of the column that names the scan, the likeliest first. The header is the first row that has one.
IMAGE_COLUMNS = ("image", "image_filename", "image_path", "image_file", "image_name", "filename", "file", "id")

_ROWS_ABOVE_HEADER = 20
# Leading quotes are matched too, so that text which really starts with '= survives a round trip.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")

_NumberedCells = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    """One row's trimmed text by column name, which is in lower case with underscores."""

    line: int
    cells: dict[str, str]

    def get(self, *columns: str) -> str:
        """The text under the first of `columns` that the table has, else an empty string."""
        return next((self.cells[column] for column in columns if column in self.cells), "")

    def has(self, *columns: str) -> bool:
        return any(column in self.cells for column in columns)


def as_text_cell(text: str) -> str:
    """Put a quote before text that a spreadsheet would run as a formula. `read_table` takes it off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def read_table(path: Path | str) -> list[Row]:
    """The rows under the header, without blank ones. Titles above the header are skipped."""
    path = Path(path)
    try:
        rows = _read_workbook(path) if path.suffix.lower() == ".xlsx" else _read_text(path)
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror or error}") from error
    rows = [(line, cells) for line, cells in rows if any(cell.strip() for cell in cells)]
    if not rows:
        return []
    start = _find_header(cells for _, cells in rows) or 0
    columns = [_column_name(cell) for cell in rows[start][1]]
    table = []
    for line, cells in rows[start + 1 :]:
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise DatasetError(
                f"{path}, line {line}: {len(cells)} cells under {len(columns)} column names. "
                "Put quotes around a cell that holds the separator, such as a number with a decimal comma."
            )
        row = dict.fromkeys(filter(None, columns), "")
        for column, cell in zip(columns, map(_plain_text, cells), strict=False):
            if column and cell:
                if row[column] not in ("", cell):
                    raise DatasetError(f"{path}, line {line}: two columns are named '{column}'. Rename one.")
                row[column] = cell
        if any(_column_name(cell) != column for column, cell in row.items()):  # Joined tables repeat the header.
            table.append(Row(line, row))
    return table


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")


def _plain_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _find_header(rows: Iterable[list[str]]) -> int | None:
    for index, cells in enumerate(islice(rows, _ROWS_ABOVE_HEADER)):
        names = set(map(_column_name, cells)) - {""}
        if len(names) > 1 and names.intersection(IMAGE_COLUMNS):
            return index
    return None


def _read_text(path: Path) -> list[_NumberedCells]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    top = text.lstrip().split("\n", _ROWS_ABOVE_HEADER)[:_ROWS_ABOVE_HEADER]
    # The header decides: counting separators over the rows is misled by decimal commas.
    separator = max(",;\t|", key=lambda s: (_find_header(line.split(s) for line in top) is not None, top[0].count(s)))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader]
        for _ in csv.reader(io.StringIO(re.sub(r'" +(?=[,;\t|\n]|$)', '"', text)), reader.dialect, strict=True):
            pass  # An unclosed quote would swallow the rows after it.
    except csv.Error as error:
        raise DatasetError(f"{path} is not a sound CSV file; look for a stray quote ({error}).") from error
    return rows


def _read_workbook(path: Path) -> list[_NumberedCells]:
    """The first sheet that has a header, else the first sheet."""
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = []
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
            if sheet.sheet_state == "visible":
                sheets.append([["" if cell is None else str(cell) for cell in row] for row in sheet.values])
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DatasetError(f"{path} is not a sound xlsx workbook. Save it again, without a password.") from error
    rows = next((rows for rows in sheets if _find_header(rows) is not None), sheets[0] if sheets else [])
    width = max(map(len, rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in enumerate(rows, 1)]
