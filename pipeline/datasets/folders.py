"""Data sets that are folders of scans and masks: which one it is, and what its folders and sheets add."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from busnet.pipeline.datasets import columns
from busnet.pipeline.datasets.case import DIAGNOSES, SPLIT_NAMES, Case, DatasetError, Kind, Listing, Problem
from busnet.pipeline.datasets.pairing import PlacedFile
from busnet.pipeline.datasets.sheets import Sheet, fold
from busnet.pipeline.datasets.tables import Row

#: Fewer sub-folders than this are more likely scanners, sites or years than patients.
MIN_PATIENT_FOLDERS = 5

DATASTORE, NNUNET = "MONAI Label datastore", "nnU-Net raw"


@dataclass(frozen=True)
class _Published:
    name: str
    #: Fits the set's scans; the group `patient`, if any, is the patient.
    stem: str
    #: Any of these in a mask's path or a sheet's name tells the set from others with such scan names.
    signs: str = ""


_PUBLISHED = (
    _Published("BUSI", r"(benign|malignant|normal) \(\d+\)"),
    _Published("BrEaST", r"(?P<patient>case\d{3})", r"_tumor\.png$|breast-lesions.usg"),
    _Published("BUS-UCLM", r"(?P<patient>[a-z]{4})_\d{3}", r"/info\.csv$|uclm"),
    _Published("BUS-BRA", r"bus_0*(?P<patient>\d+)-[lrs]"),
    _Published("UDIAT", r"\d{6}", r"/gt/\d{6}\.png$|/datasetb\.xlsx$"),
    _Published("STU", r"test_image_\d+"),
)


def is_datastore(folder: Path) -> bool:
    return (folder / "labels" / "final").is_dir() or (folder / "datastore_v2.json").is_file()


def gather_patient_folders(files: list[PlacedFile], root: Path) -> None:
    """Many small sets side by side are one set with a folder for each patient."""
    siblings: dict[Path, dict[Path, list[PlacedFile]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if file.home != root:
            siblings[root if not file.role_folder and not file.folders else file.home.parent][file.home].append(file)
    for parent, homes in siblings.items():
        unnamed = {home: held for home, held in homes.items() if not _recognise(held, [])}
        if len(unnamed) >= MIN_PATIENT_FOLDERS:
            for home, held in unnamed.items():
                for file in held:
                    file.home, file.folders = parent, (*home.relative_to(parent).parts, *file.folders)


def list_folder(home: Path, files: list[PlacedFile], sheets: list[Sheet], source: str) -> Listing:
    """`files` are what pairing left of the set in `home`. `source` names it unless it is a published set."""
    published = _recognise(files, sheets)
    listing = Listing(published.name if published else _plain_layout(home, files), home)
    patient_folders = {_patient_folder(file) for file in files if file.masks} - {""}
    classes = {fold(folder) for file in files for folder in file.folders}.intersection(DIAGNOSES)
    outlines_test = any(file.masks and "ts" in file.folders for file in files)
    scans = [file for file in files if file.masks or not file.named_as_mask]
    for sheet in sheets:
        sheet.refuse_ambiguous(file.path for file in scans)
    listing.problems += [Problem(Kind.NO_SCAN, f.path) for f in files if f.named_as_mask and not f.masks]

    for file in scans:
        names = [fold(folder) for folder in reversed(file.folders)]
        patient = ""
        if published and (match := re.fullmatch(published.stem, file.stem)) and "patient" in match.groupdict():
            patient, listing.patients_from = match["patient"], listing.patients_from or "the file names"
            patient = patient.upper() if published.name == "BUS-UCLM" else patient
        elif len(patient_folders) >= MIN_PATIENT_FOLDERS:
            patient, listing.patients_from = _patient_folder(file), listing.patients_from or "the sub-folders"
        case = Case(
            image=file.path,
            masks=tuple(sorted(file.masks)),
            source=published.name if published else source,
            patient=patient,
            split=next((SPLIT_NAMES[name] for name in names if name in SPLIT_NAMES), None),
            # Alone, a folder called 'normal' may as well mean 'not Doppler'.
            diagnosis=next((name for name in names if name in classes), None) if classes != {"normal"} else None,
        )
        try:
            case = _described(case, sheets, listing)
        except DatasetError as error:
            listing.problems.append(Problem(Kind.BAD_ENTRY, file.path, str(error)))
            continue
        awaits_outline = listing.layout == DATASTORE or (file.role_folder == "imagests" and not outlines_test)
        if awaits_outline and not case.masks and case.diagnosis != "normal":
            listing.problems.append(Problem(Kind.NOT_OUTLINED, file.path))
        else:
            listing.cases.append(case)
    return listing


def _recognise(files: list[PlacedFile], sheets: list[Sheet]) -> _Published | None:
    scans = [file for file in files if file.masks] or files
    paths = [fold(path.as_posix()) for path in (scans[0].path, *scans[0].masks, *(sheet.path for sheet in sheets))]
    for published in _PUBLISHED:
        fitting = sum(bool(re.fullmatch(published.stem, scan.stem)) for scan in scans)
        if fitting > len(scans) / 2 and any(re.search(published.signs, path) for path in paths):
            return published
    return None


def _plain_layout(home: Path, files: list[PlacedFile]) -> str:
    if is_datastore(home):
        return DATASTORE
    if any(file.role_folder in ("imagestr", "imagests") for file in files):
        return NNUNET
    return "images and masks folders" if any(file.role_folder for file in files) else "masks beside their scans"


def _patient_folder(file: PlacedFile) -> str:
    return next((name for name in file.folders if fold(name) not in (*SPLIT_NAMES, *DIAGNOSES)), "")


def _described(case: Case, sheets: list[Sheet], listing: Listing) -> Case:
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
