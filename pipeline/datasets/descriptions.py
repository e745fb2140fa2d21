"""What the sheets that come with a folder of scans add to its cases."""

from __future__ import annotations

from dataclasses import replace

from busnet.pipeline.datasets import columns
from busnet.pipeline.datasets.case import Case, DatasetError, Kind, Listing, Problem
from busnet.pipeline.datasets.sheets import Sheet, fold
from busnet.pipeline.datasets.tables import Row


def apply_sheets(case: Case, sheets: list[Sheet], listing: Listing) -> Case:
    """The case with what the sheets say about it."""
    for sheet in sheets:
        rows = sheet.rows_for(case.image)
        try:
            versions = {_with_row(case, row) for row in rows}
            if len(versions) > 1:
                raise DatasetError(f"line {rows[-1].line} says something else about the same scan")
        except DatasetError as error:
            raise DatasetError(f"{sheet.path.name}, line {rows[0].line}: {error}") from None
        if any(map(columns.patient_of, rows)):
            listing.patients_from = sheet.path.name
        elif not case.patient and sheet.rows[0].has(*columns.PATIENT_COLUMNS):
            listing.problems.append(Problem(Kind.NOTE, case.image, f"{sheet.path.name} gives no patient for it"))
        case = versions.pop() if versions else case
    return case


def _with_row(case: Case, row: Row) -> Case:
    present = {fold(mask.name) for mask in case.masks}
    for name in f"{row.get('mask_tumor_filename')}&{row.get('mask_other_filename')}".split("&"):
        if present and columns.known(name.strip()) and fold(name.strip()) not in present:
            raise DatasetError(f"its mask {name.strip()} is missing")
    split = columns.split_of(row)
    if split and case.split and split != case.split:
        raise DatasetError(f"the split is {split}, but the scan lies in a {case.split} folder")
    return replace(
        case,
        patient=case.patient if columns.is_breast_sheet(row) else columns.patient_of(row) or case.patient,
        split=split or case.split,
        diagnosis=columns.diagnosis_of(row) or case.diagnosis,
        mm_per_pixel=columns.spacing_of(row) or case.mm_per_pixel,
    )
