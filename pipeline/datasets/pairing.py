"""Pairing scans with masks by the names of files and folders.

Every folder layout comes down to one rule: take away what marks a file as scan or mask, and the rest is equal.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from busnet.pipeline.datasets.case import DIAGNOSES, SPLIT_NAMES
from busnet.pipeline.datasets.sheets import fold
from busnet.transforms.reading import scan_stem

_NNUNET_SPLITS = {"tr": "train", "ts": "test"}
_SPLIT = "|".join([*SPLIT_NAMES, *_NNUNET_SPLITS])
_ROLE_FOLDER = re.compile(
    rf"(?:(?P<before>{_SPLIT})[ _-]?)?"
    r"(?:images?|imgs?|originals?|scans?|(?P<mask>masks?|labels?|gts?|ground[ _-]?truths?|annotations?|segs?"
    r"|segmentations?))"
    rf"(?:[ _-]?(?P<after>{_SPLIT}))?"
)
_MASK_ENDING = re.compile(r"(.+?)[ _.-](?:mask|tumou?r|other|lesion|label|seg|segmentation|gt)(?:[ _-]?\d+)?")
_MASK_START = re.compile(r"(?:mask|label|seg|gt)(?:[ _-]|(?=\d)|$)(.*)")
_SCAN_START = re.compile(r"(?:(?:test|train)_)?(?:image|img|scan|bus)(?:[ _-]|(?=\d)|$)(.*)")
_SCAN_ENDING = re.compile(r"(.+)[ _.-](?:image|img|0000)")  # 0000 is nnU-Net's first channel.


@dataclass(eq=False)
class PlacedFile:
    path: Path
    #: The folder of the data set that the file belongs to.
    home: Path
    #: The folders between `home` and the file, without the one that says scan or mask.
    folders: tuple[str, ...]
    #: That one, in lower case; empty where scans and masks lie side by side.
    role_folder: str
    in_mask_folder: bool
    stem: str
    masks: list[Path] = field(default_factory=list)
    #: For a mask that was given to no scan: those that it fits equally well.
    rivals: tuple[Path, ...] = ()

    @property
    def named_as_mask(self) -> bool:
        return self.in_mask_folder or bool(_MASK_ENDING.fullmatch(self.stem) or _MASK_START.fullmatch(self.stem))


def place(path: Path, root: Path) -> PlacedFile:
    parts = list(path.parent.relative_to(root).parts)
    names = [fold(part) for part in parts]
    if names[-2:] == ["labels", "final"]:  # A MONAI Label datastore.
        del parts[-1], names[-1]
    roles = [(index, match) for index, name in enumerate(names) if (match := _ROLE_FOLDER.fullmatch(name))]
    end, role = roles[-1] if roles else (len(parts), None)
    split = [_NNUNET_SPLITS.get(name, name) for name in role.group("before", "after") if name] if role else []
    start = next((i for i, name in enumerate(names[:end]) if name in SPLIT_NAMES or name in DIAGNOSES), end)
    folders = (*parts[start:end], *split, *parts[end + 1 :])
    in_masks = bool(role and role["mask"])
    return PlacedFile(
        path, root.joinpath(*parts[:start]), folders, role[0] if role else "", in_masks, fold(scan_stem(path))
    )


def pair(files: Iterable[PlacedFile]) -> list[PlacedFile]:
    """Give each mask to its scan, and return the files that were not given to any."""
    by_place = defaultdict(list)
    for file in files:
        by_place[file.home, tuple(SPLIT_NAMES.get(name, name) for name in map(fold, file.folders))].append(file)
    return sorted((file for nearby in by_place.values() for file in _pair_nearby(nearby)), key=lambda file: file.path)


def _pair_nearby(files: list[PlacedFile]) -> Iterator[PlacedFile]:
    by_stem, by_bare_stem = defaultdict(list), defaultdict(list)
    for file in files:
        if not file.in_mask_folder:
            by_stem[file.stem].append(file)
            for bare in _stripped(file.stem, _SCAN_START, _SCAN_ENDING):
                by_bare_stem[bare].append(file)

    # Longest names first: once 'a_tumor' has received 'a_tumor_mask', it is a scan and no mask of 'a'.
    taken = set()
    for file in sorted(files, key=lambda file: (not file.in_mask_folder, -len(file.stem), file.path)):
        if file.masks:
            continue
        stems = [file.stem] * file.in_mask_folder + _stripped(file.stem, _MASK_ENDING, _MASK_START)
        found = (index.get(stem, []) for index in (by_stem, by_bare_stem) for stem in stems)
        scans = next(filter(None, ([s for s in scans if s is not file and s not in taken] for scans in found)), [])
        if len(scans) > 1:  # a.png beside a.jpg
            file.rivals = tuple(scan.path for scan in scans)
            scans = [scan for scan in scans if scan.path.name == file.path.name]
        if len(scans) == 1:
            scans[0].masks.append(file.path)
            taken.add(file)
    return (file for file in files if file not in taken)


def _stripped(stem: str, *patterns: re.Pattern[str]) -> list[str]:
    return [match[1] for pattern in patterns if (match := pattern.fullmatch(stem))]
