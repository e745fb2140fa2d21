"""Data sets that are folders of scans and masks: which one it is, and what its folders and sheets add."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from busnet.pipeline.datasets.case import DIAGNOSES, SPLIT_NAMES, Case, DatasetError, Kind, Listing, Problem, Split
from busnet.pipeline.datasets.descriptions import apply_sheets
from busnet.pipeline.datasets.pairing import PlacedFile
from busnet.pipeline.datasets.sheets import Sheet, fold

#: Fewer sub-folders than this are more likely scanners or sites than patients, unless they are named like ids.
MIN_PATIENT_FOLDERS = 5
_PATIENT_ID = re.compile(r"(patient|pat|pt|p|case|subject|sub|id)?[ _-]?\d+", re.IGNORECASE)

DATASTORE, NNUNET = "MONAI Label datastore", "nnU-Net raw"


@dataclass(frozen=True)
class _Published:
    name: str
    #: Fits the set's scans; the group `patient`, if any, is the patient.
    stem: str
    #: Any of these in a mask's path or a sheet's name tells the set from others with such scan names.
    signs: str = ""

    def patient_of(self, stem: str) -> str:
        match = re.fullmatch(self.stem, stem)
        patient = match.groupdict().get("patient", "") if match else ""
        return patient.upper() if patient.isalpha() else patient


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
        unnamed = {
            home: held for home, held in homes.items() if not _recognise(held, []) and not any(map(_split, held))
        }
        if _are_patients([home.name for home in unnamed]):
            for home, held in unnamed.items():
                for file in held:
                    file.home, file.folders = parent, (*home.relative_to(parent).parts, *file.folders)


def list_folder(home: Path, files: list[PlacedFile], sheets: list[Sheet], source: str) -> Listing:
    """`files` are what pairing left of the set in `home`. `source` names it unless it is a published set."""
    published = _recognise(files, sheets)
    listing = Listing(published.name if published else _plain_layout(home, files), home)
    by_folder = _has_patient_folders(files)
    classes = {fold(folder) for file in files for folder in file.folders}.intersection(DIAGNOSES)
    outlines_test = any(file.masks and file.role_folder == "imagests" for file in files)
    scans = [file for file in files if file.masks or not file.named_as_mask]
    sheets_of = defaultdict(list)
    for sheet in sheets:
        described = [file for file in scans if file.path.is_relative_to(sheet.path.parent)] or scans
        sheet.refuse_ambiguous(file.path for file in described)
        for file in described:
            sheets_of[file].append(sheet)
    for file in files:
        if file.named_as_mask and not file.masks:
            listing.problems.append(
                Problem(Kind.NO_SCAN, file.path, "its name fits" if file.rivals else "", file.rivals)
            )

    for file in scans:
        names = [fold(folder) for folder in reversed(file.folders)]
        patient = ""
        if published and (patient := published.patient_of(file.stem)):
            listing.patients_from = listing.patients_from or "the file names"
        elif by_folder:
            patient, listing.patients_from = _patient_folder(file), listing.patients_from or "the sub-folders"
        case = Case(
            image=file.path,
            masks=tuple(sorted(file.masks)),
            source=published.name if published else source,
            patient=patient,
            split=_split(file),
            # Alone, a folder called 'normal' may as well mean 'not Doppler'.
            diagnosis=next((name for name in names if name in classes), None) if classes != {"normal"} else None,
        )
        try:
            case = apply_sheets(case, sheets_of[file], listing)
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
        signed = any(re.search(published.signs, path) for path in paths)
        # Many four-letter prefixes tell BUS-UCLM even without its sheet; SCAN_001, SCAN_002 do not.
        initials = {patient for scan in scans if (patient := published.patient_of(scan.stem)).isalpha()}
        if fitting > len(scans) / 2 and (signed or len(initials) >= MIN_PATIENT_FOLDERS):
            return published
    return None


def _plain_layout(home: Path, files: list[PlacedFile]) -> str:
    if is_datastore(home):
        return DATASTORE
    if any(file.role_folder in ("imagestr", "imagests") for file in files):
        return NNUNET
    return "images and masks folders" if any(file.role_folder for file in files) else "masks beside their scans"


def _split(file: PlacedFile) -> Split | None:
    return next((SPLIT_NAMES[name] for name in map(fold, reversed(file.folders)) if name in SPLIT_NAMES), None)


def _are_patients(names: Collection[str]) -> bool:
    return len(names) >= MIN_PATIENT_FOLDERS or (len(names) > 1 and all(map(_PATIENT_ID.fullmatch, names)))


def _has_patient_folders(files: list[PlacedFile]) -> bool:
    splits = defaultdict(set)
    for file in files:
        if file.masks and (name := _patient_folder(file)):
            splits[name].add(_split(file))
    # Names that recur from split to split are classes, such as cyst and fibroadenoma.
    classes = sum(len(found) > 1 and not _PATIENT_ID.fullmatch(name) for name, found in splits.items())
    return _are_patients(splits) and classes <= len(splits) / 2


def _patient_folder(file: PlacedFile) -> str:
    return next((name for name in file.folders if fold(name) not in (*SPLIT_NAMES, *DIAGNOSES)), "")
