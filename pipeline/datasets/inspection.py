"""Opening every scan and mask once, to learn what no file name tells."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from busnet.pipeline.datasets.case import Case, Kind, Problem
from busnet.pipeline.datasets.duplicates import thumbnail
from busnet.transforms.reading import read_mask, read_scan, read_shape
from busnet.transforms.scan import ScanError

# Each thread holds a whole scan, which may be a cine.
_MAX_THREADS = 4
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, eq=False)
class Inspected:
    case: Case
    thumbnail: np.ndarray = field(repr=False)
    #: Only to keep a patient's scans together. It must not be shown or saved.
    dicom_patient: str = field(repr=False)


def inspect_cases(cases: Sequence[Case]) -> list[Inspected | Problem]:
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
    try:
        return list(pool.map(_inspect, cases))
    finally:
        pool.shutdown(cancel_futures=True)


def _inspect(case: Case) -> Inspected | Problem:
    if not os.path.exists(case.image):  # noqa: PTH110 (Path.exists raises on long names)
        return Problem(Kind.UNREADABLE, case.image, "no such file")
    if missing := tuple(mask for mask in case.masks if not os.path.exists(mask)):  # noqa: PTH110
        return Problem(Kind.NO_MASK, case.image, "there is no", missing)
    if not case.masks and case.diagnosis != "normal":
        return Problem(Kind.NO_MASK, case.image)
    if any(_UNDECODED_BYTE.search(str(path)) for path in (case.image, *case.masks)):
        return Problem(Kind.BAD_ENTRY, case.image, "its path is not UTF-8, so no table can name it; rename it")
    if case.image in case.masks:
        return Problem(Kind.BAD_ENTRY, case.image, "it is given as its own mask")
    try:
        scan = read_scan(case.image)
    except ScanError as error:
        return Problem(Kind.UNREADABLE, case.image, str(error))
    frames, height, width = scan.pixels.shape
    has_lesion = False
    for mask in case.masks:
        try:
            has_lesion |= bool(read_mask([mask], (frames, height, width)).any())
        except ScanError as error:
            kind = Kind.MISFIT if _has_other_shape(mask, scan.pixels.shape) else Kind.UNREADABLE
            return Problem(kind, mask, str(error).removeprefix(f"mask {mask.name}: "))
    return Inspected(
        replace(case, has_lesion=has_lesion, mm_per_pixel=case.mm_per_pixel or scan.mm_per_pixel),
        thumbnail(scan.pixels[frames // 2]),
        str(scan.dicom.get("PatientID") or "").strip() if scan.dicom is not None else "",
    )


def _has_other_shape(mask: Path, shape: tuple[int, ...]) -> bool:
    try:
        return tuple(read_shape(mask)) != shape
    except ScanError:
        return False
