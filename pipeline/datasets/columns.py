"""What the columns of a table say about a scan, under our names and those of the published sheets."""

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path

from busnet.pipeline.datasets.case import DIAGNOSES, SPLIT_NAMES, DatasetError, Split
from busnet.pipeline.datasets.tables import Row

MASK_COLUMNS = ("mask", "masks", "mask_path", "mask_file", "mask_filename", "label_path", "label", "labels")
PATIENT_COLUMNS = ("patient", "patient_id", "patientid", "subject", "subject_id", "case", "case_id", "caseid")
SPACING_COLUMNS = ("mm_per_pixel", "mm_per_pixel_x")
#: Wide enough for any ultrasound scanner, and narrow enough to catch micrometres and a lost decimal mark.
MM_PER_PIXEL_RANGE = (0.001, 5.0)

_SPLIT_COLUMNS = ("split", "subset")
_DIAGNOSIS_COLUMNS = ("classification", "pathology", "diagnosis", "class", "type", "label")
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown", "not available"}


def known(cell: str) -> str:
    """The cell, or an empty string for the usual ways of writing that there is no value."""
    return "" if cell.casefold() in _UNKNOWN else cell


def path_of(cell: str, folder: Path) -> Path:
    """The file that a cell names, relative to `folder`, even when the table comes from another system."""
    portable = cell.replace("\\", "/")
    spellings = (portable, cell, *(unicodedata.normalize(form, portable) for form in ("NFC", "NFD")))
    paths = [folder / spelling for spelling in dict.fromkeys(spellings)]
    path = next(filter(os.path.exists, paths), paths[0])
    return path.resolve() if ".." in path.parts else path


def describes_scans(row: Row) -> bool:
    return row.has(*PATIENT_COLUMNS, *SPACING_COLUMNS, *_SPLIT_COLUMNS, *_DIAGNOSIS_COLUMNS)


def patient_of(row: Row) -> str:
    return known(row.get(*PATIENT_COLUMNS))


def split_of(row: Row) -> Split | None:
    cell = known(row.get(*_SPLIT_COLUMNS))
    if cell and cell.casefold() not in SPLIT_NAMES:
        raise DatasetError(f"the split is '{cell}', not train, val or test")
    return SPLIT_NAMES.get(cell.casefold())


def diagnosis_of(row: Row) -> str | None:
    classes = (row.get(column).casefold() for column in _DIAGNOSIS_COLUMNS)
    return next((name for name in classes if name in DIAGNOSES), known(row.get("diagnosis")) or None)


def is_breast_sheet(row: Row) -> bool:
    """Whether the row is from the clinical sheet of the BrEaST set."""
    return row.has("image_filename") and row.has("mask_tumor_filename", "caseid") and row.has("pixel_size")


def spacing_of(row: Row) -> tuple[float, float] | None:
    """Millimetres per pixel as (x, y)."""
    if is_breast_sheet(row) and not row.has(*SPACING_COLUMNS):
        x, y = _millimetres(row.get("pixel_size"), "cm"), None
    else:
        x, y = _millimetres(row.get(*SPACING_COLUMNS), "mm"), _millimetres(row.get("mm_per_pixel_y"), "mm")
    if x is None and y is not None:
        raise DatasetError("mm_per_pixel_y is given without mm_per_pixel")
    return None if x is None else (x, y or x)


def _millimetres(cell: str, unit: str) -> float | None:
    if not known(cell):
        return None
    low, high = MM_PER_PIXEL_RANGE
    try:
        # No pixel is a thousand millimetres wide, so a comma can only be the decimal mark.
        value = float(re.sub(rf"\s*{unit}$", "", cell).replace(",", "."))
    except ValueError:
        raise DatasetError(f"the pixel size '{cell}' is not a number of {unit}") from None
    value = round(value * 10, 12) if unit == "cm" else value
    if not low <= value <= high:
        raise DatasetError(f"the pixel size '{cell}' is not between {low:g} and {high:g} mm")
    return value
