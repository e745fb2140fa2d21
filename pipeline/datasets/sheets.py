"""Finding a scan's row in a table that only describes scans, such as a published sheet or a spacing table."""

from __future__ import annotations

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from busnet.pipeline.datasets import columns
from busnet.pipeline.datasets.case import DatasetError
from busnet.pipeline.datasets.tables import IMAGE_COLUMNS, Row, read_table
from busnet.transforms.reading import scan_stem


def fold(name: str) -> str:
    """A name without the differences that file systems do not all keep: letter case and the coding of accents."""
    return unicodedata.normalize("NFC", name).casefold()


def _name_key(name: str) -> str:
    # A spreadsheet turns the name 000001 into the number 1.
    return name.lstrip("0") or "0" if name.isdigit() else fold(name)


class Sheet:
    """Rows by scan. A row names its scan by a path, a file name, or a file name without the ending."""

    def __init__(self, path: Path, rows: list[Row]) -> None:
        self.path = path
        self.rows = rows
        self._by_name: dict[str, list[tuple[Row, PurePosixPath]]] = defaultdict(list)
        for row in rows:
            named = PurePosixPath(row.get(*IMAGE_COLUMNS).replace("\\", "/"))
            self._by_name[_name_key(named.name)].append((row, named))
        self._by_file: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if os.path.isfile(file := self._file_of(row)):  # noqa: PTH113 (Path.is_file raises on long names)
                self._by_file[os.path.realpath(file)].append(row)
        self._lines_with_file = {row.line for found in self._by_file.values() for row in found}

    def _file_of(self, row: Row) -> Path:
        return columns.path_of(row.get(*IMAGE_COLUMNS), self.path.parent)

    def rows_for(self, image: Path) -> list[Row]:
        """The rows that can mean `image`. A row whose own file exists means only that file, or a copy of it."""
        if exact := self._by_file.get(os.path.realpath(image)):
            return exact
        namesakes = self._by_name.get(_name_key(image.name)) or self._by_name.get(_name_key(scan_stem(image)), [])
        folders = [fold(part) for part in image.absolute().parent.parts]
        by_depth = defaultdict(list)
        for row, named in namesakes:
            if row.line in self._lines_with_file:
                if image.is_file() and filecmp.cmp(self._file_of(row), image, shallow=False):
                    return [row]
                continue
            wanted = [fold(part) for part in named.parent.parts if part != ".."]
            shared = max(n for n in range(len(wanted) + 1) if not n or wanted[-n:] == folders[-n:])
            by_depth[shared if shared or not wanted else -1].append(row)
        if set(by_depth) == {-1}:
            row = by_depth[-1][0]
            raise DatasetError(
                f"{self.path}, line {row.line}: '{row.get(*IMAGE_COLUMNS)}' does not exist and may or may not be "
                f"{image}. Give its path from the table's folder, or the file name alone."
            )
        return by_depth[max(by_depth)] if by_depth else []

    def refuse_ambiguous(self, images: Iterable[Path]) -> None:
        """Raise if one row fits several of `images`, as a bare name does when two folders hold that name."""
        claimed: dict[int, Path] = {}
        for image in images:
            for row in self.rows_for(image):
                first = claimed.setdefault(row.line, image)
                if first != image and not filecmp.cmp(first, image, shallow=False):
                    raise DatasetError(
                        f"{self.path}, line {row.line}: '{row.get(*IMAGE_COLUMNS)}' fits both {first} and {image}. "
                        "Name each with its folder and ending."
                    )


class SpacingTable(Sheet):
    def lookup(self, image_path: Path | str) -> tuple[float, float] | None:
        """The scan's millimetres per pixel as (x, y); None when the table does not give them."""
        rows = self.rows_for(Path(image_path))
        spacings = {columns.spacing_of(row) for row in rows}
        if len(spacings) > 1:
            lines = " and ".join(str(row.line) for row in rows[:5])
            raise DatasetError(
                f"{self.path}, lines {lines}: all fit {image_path} but give different pixel sizes. "
                "Name each scan once, with its folder."
            )
        return spacings.pop() if spacings else None


def read_spacing_table(path: Path | str) -> SpacingTable:
    """Read a table with the columns ``image`` and ``mm_per_pixel``, or BrEaST's sheet. A bad value raises here."""
    path = Path(path).absolute()
    rows = read_table(path)
    if not rows:
        raise DatasetError(f"{path} has no rows; expected the columns image and mm_per_pixel.")
    if not (rows[0].has(*IMAGE_COLUMNS) and rows[0].has(*columns.SPACING_COLUMNS)) and not columns.is_breast_sheet(
        rows[0]
    ):
        raise DatasetError(f"{path} needs the columns image and mm_per_pixel, but has: {', '.join(rows[0].cells)}.")
    for row in rows:
        try:
            columns.spacing_of(row)
        except DatasetError as error:
            raise DatasetError(f"{path}, line {row.line}: {error}.") from None
    return SpacingTable(path, rows)
