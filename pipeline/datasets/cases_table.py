"""The cases table: one row a scan. It is both an input layout and the split file that a run keeps."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable
from pathlib import Path

from busnet.pipeline.atomic import atomic_path
from busnet.pipeline.datasets import columns
from busnet.pipeline.datasets.case import SPLIT_NAMES, Case, DatasetError, Kind, Listing, Problem
from busnet.pipeline.datasets.tables import IMAGE_COLUMNS, Row, as_text_cell
from busnet.transforms.reading import SCAN_SUFFIXES

MASK_SEPARATOR = "|"
_HEADER = ("image", "label", "split", "source", "patient", "diagnosis", "mm_per_pixel", "mm_per_pixel_y")


def is_cases_table(rows: list[Row], folder: Path) -> bool:
    """Whether the rows name scans and mask files. In other sheets, `label` is a class such as 'Benign'."""
    if not rows or not rows[0].has(*IMAGE_COLUMNS) or not rows[0].has(*columns.MASK_COLUMNS):
        return False
    cells = [cell for row in rows if (cell := columns.known(row.get(*columns.MASK_COLUMNS)))]
    return not cells or any(
        cell.lower().endswith(tuple(SCAN_SUFFIXES)) or os.path.isfile(columns.path_of(cell, folder))  # noqa: PTH113
        for cell in cells
    )


def list_table(path: Path, rows: list[Row], source: str) -> Listing:
    """`source` names the cases of a table that has no such column."""
    listing = Listing("cases table", path, "the table" if any(map(columns.patient_of, rows)) else None)
    for row in rows:
        try:
            listing.cases.append(_case_of(row, path, source))
        except DatasetError as error:
            listing.problems.append(Problem(Kind.BAD_ENTRY, path, f"line {row.line}: {error}"))
    return listing


def _case_of(row: Row, table: Path, source: str) -> Case:
    name = row.get(*IMAGE_COLUMNS)
    if not name:
        raise DatasetError("no image is named")
    label = columns.known(row.get(*columns.MASK_COLUMNS))
    whole = os.path.exists(columns.path_of(label, table.parent))  # noqa: PTH110 (Path.exists raises on long names)
    masks = [label] if whole else label.split(MASK_SEPARATOR)
    return Case(
        image=columns.path_of(name, table.parent),
        masks=tuple(columns.path_of(mask.strip(), table.parent) for mask in masks if mask.strip()),
        source=row.get("source") or source,
        patient=columns.patient_of(row),
        split=columns.split_of(row) or SPLIT_NAMES.get(table.stem.casefold()),
        diagnosis=columns.diagnosis_of(row),
        mm_per_pixel=columns.spacing_of(row),
    )


def write_cases(cases: Iterable[Case], csv_path: Path | str) -> None:
    """Save cases and their splits. Files under the table's folder get relative paths, the others absolute ones."""
    target = Path(csv_path).absolute()

    def cell(path: Path) -> str:
        path = path.absolute()
        return (path.relative_to(target.parent) if path.is_relative_to(target.parent) else path).as_posix()

    # Excel needs the byte-order mark to show accents.
    with atomic_path(target) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_HEADER)
        for case in cases:
            label = MASK_SEPARATOR.join(map(cell, case.masks))
            texts = (cell(case.image), label, case.split or "", case.source, case.patient, case.diagnosis or "")
            x, y = case.mm_per_pixel or ("", "")
            writer.writerow([*map(as_text_cell, texts), x, "" if y == x else y])
