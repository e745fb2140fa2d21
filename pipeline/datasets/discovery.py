"""Finding the data sets in what the user points at. No picture is opened here."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from busnet.pipeline.datasets import columns, datalists, folders
from busnet.pipeline.datasets.case import SPLIT_NAMES, DatasetError, Kind, Listing, Problem
from busnet.pipeline.datasets.cases_table import is_cases_table, list_table
from busnet.pipeline.datasets.pairing import pair, place
from busnet.pipeline.datasets.sheets import Sheet
from busnet.pipeline.datasets.tables import IMAGE_COLUMNS, TABLE_SUFFIXES, read_table
from busnet.transforms.reading import may_be_scan
from busnet.transforms.reading.names import count_by_ending

Sources = str | os.PathLike[str] | Sequence[str | os.PathLike[str] | Mapping[str, Any]]

EXPECTED = (
    "Expected images/ beside masks/ with equal file names; scan.png beside scan_mask.png; a CSV or xlsx table with "
    "the columns image and label; BUSI, BrEaST, BUS-UCLM, UDIAT, STU or BUS-BRA as published; an nnU-Net raw folder; "
    "a MONAI Label datastore; or a Decathlon JSON file."
)
_PUBLISHED_SHEETS = ("info.csv", "bus_data.csv", "datasetb.xlsx")


class Discovery:
    """Collects a `Listing` for every data set in `sources`, and the problems that belong to none."""

    def __init__(self, sources: Sources) -> None:
        self.listings: list[Listing] = []
        self.problems: list[Problem] = []
        self._names: dict[Path, str] = {}
        self._visited: set[Path] = set()
        given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
        if any(isinstance(source, str) and not source.strip() for source in given):
            raise DatasetError(f"The path of the data set is empty. {EXPECTED}")
        paths = {columns.path_of(str(Path(s).expanduser()), Path.cwd()) for s in given if not isinstance(s, Mapping)}
        self._several_paths = len(paths) > 1
        for path in sorted(paths):
            self._add(path)
        if items := [source for source in given if isinstance(source, Mapping)]:
            self.listings.append(datalists.list_items(items))

    def _add(self, path: Path) -> None:
        if path.is_dir():
            self._add_folder(path)
        elif not path.exists():
            raise DatasetError(f"{path} does not exist.")
        elif path.suffix.lower() == ".json":
            if "channel_names" in datalists.read_description(path) and (path.parent / "imagesTr").is_dir():
                self._add_folder(path.parent)
            elif not self._add_decathlon(path):
                raise DatasetError(f"{path} has no list of images and labels under 'training', 'validation' or 'test'.")
        elif path.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
            rows = read_table(path)
            if is_cases_table(rows, path.parent):
                self.listings.append(list_table(path, rows, self._name(path.parent)))
            elif rows and (columns.is_breast_sheet(rows[0]) or path.name.lower() in _PUBLISHED_SHEETS):
                self._add_folder(path.parent)
            else:
                found = f"has the columns {', '.join(rows[0].cells)}" if rows else "has no rows"
                raise DatasetError(f"{path} {found}. Expected the columns image and label, each naming a file.")
        else:
            raise DatasetError(f"{path} is not a folder, a CSV or xlsx table, or a JSON file. {EXPECTED}")

    def _name(self, folder: Path) -> str:
        """The folder's name, with as many of its parents as tell it from the other sets."""
        while folder.name.casefold() in SPLIT_NAMES:
            folder = folder.parent
        if folder not in self._names:
            names = ("/".join(folder.parts[-depth:]) for depth in range(1, len(folder.parts) + 1))
            self._names[folder] = next((name for name in names if name not in self._names.values()), str(folder))
        return self._names[folder]

    def _add_decathlon(self, path: Path) -> bool:
        description = datalists.read_description(path)
        if not datalists.sections_of(description):
            self.problems += datalists.note_classes(path, description)
            return False
        self.listings.append(datalists.list_decathlon(path, description, self._name(path.parent)))
        return True

    def _add_folder(self, root: Path) -> None:
        scans: list[Path] = []
        sheets: list[Sheet] = []
        self._others: list[Path] = []
        self._walk(root, root, scans, sheets)
        if self._others:
            detail = f"files of kinds that are not read: {count_by_ending(self._others)}"
            self.problems.append(Problem(Kind.NOTE, root, detail))
        # Given side by side, train/ and test/ are splits. Alone, a folder called test is just a folder.
        top = root.parent if self._several_paths and root.name.casefold() in SPLIT_NAMES else root
        files = pair(place(path, top) for path in scans)
        folders.gather_patient_folders(files, top)
        homes = defaultdict(list)
        for file in files:
            homes[file.home].append(file)
        for home, held in homes.items():
            own = [sheet for sheet in sheets if _owner(sheet.path.parent, homes) == home]
            if not own and held[0].stem.startswith("case"):  # BrEaST's sheet is a separate download.
                own = [s for path in home.parent.glob("BrEaST*.xlsx") if (s := self._read_sheet(path))]
            if not own and len(homes) == 1:
                own = [sheet for sheet in sheets if home.is_relative_to(sheet.path.parent)]
            self.listings.append(folders.list_folder(home, held, own, self._name(home)))

    def _walk(self, folder: Path, root: Path, scans: list[Path], sheets: list[Sheet]) -> None:
        """Add the sets that a table or a JSON file defines, and collect the scans and sheets outside them."""
        if folder.resolve() in self._visited:
            return
        self._visited.add(folder.resolve())
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$", "__MACOSX")))
        except OSError as error:
            self.problems.append(Problem(Kind.UNREADABLE, folder, error.strerror or str(error)))
            return
        if folder != root and ((folder / "results.json").is_file() or (folder / "configs" / "metadata.json").is_file()):
            return  # Our own outputs: predicted masks are no reference.

        tables = [s for path in paths if path.suffix.lower() in TABLE_SUFFIXES and (s := self._read_sheet(path))]
        cases = [sheet for sheet in tables if is_cases_table(sheet.rows, folder)]
        cases = [sheet for sheet in cases if sheet.path.stem.casefold() == "cases"] or cases
        for sheet in cases:
            listing = list_table(sheet.path, sheet.rows, self._name(folder))
            # A run's split file inside the data folder lists scans that are not its own.
            if folder == root or any(case.image.is_relative_to(folder) for case in listing.cases):
                self.listings.append(listing)
        datalist_files = (path for path in paths if path.match("dataset*.json") or path.match("datalist*.json"))
        if cases or any(map(self._add_decathlon, datalist_files)):
            return

        sheets += [sheet for sheet in tables if columns.describes_scans(sheet.rows[0])]
        for path in paths:
            if path.name == "labels" and path.is_dir() and folders.is_datastore(folder):
                if (path / "final").is_dir():  # The other tags hold a model's drafts.
                    self._walk(path / "final", root, scans, sheets)
            elif path.is_dir():
                self._walk(path, root, scans, sheets)
            elif may_be_scan(path):
                scans.append(path)
            elif path.suffix.lower() not in (*TABLE_SUFFIXES, ".json", ".txt", ".md", ".db", ".ini"):
                self._others.append(path)

    def _read_sheet(self, path: Path) -> Sheet | None:
        try:
            rows = read_table(path)
        except DatasetError as error:
            # Going on without the table that holds the splits or the patients would leak.
            if path.stem.casefold() in ("cases", *SPLIT_NAMES) or path.name.lower() in _PUBLISHED_SHEETS:
                raise
            self.problems.append(Problem(Kind.UNREADABLE, path, str(error).removeprefix(str(path)).lstrip(",: ")))
            return None
        return Sheet(path, rows) if rows and rows[0].has(*IMAGE_COLUMNS) else None


def _owner(folder: Path, homes: Mapping[Path, object]) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if parent in homes), None)
