"""Choosing a scan's output files and writing them. Imports nothing heavy until a file is written."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from busnet.pipeline.atomic import atomic_path

if TYPE_CHECKING:
    from busnet.pipeline.inference.segmentation import Segmentation
    from busnet.transforms.scan import Scan

MASK_FORMATS = ("auto", "png", "nifti", "nrrd", "seg", "sr")
_ENDINGS = {"png": ".png", "nifti": ".nii.gz", "nrrd": ".nrrd", "seg": ".seg.dcm", "sr": ".sr.dcm"}

logger = logging.getLogger(__name__)


def write_outputs(segmentation: Segmentation, base: Path, formats: Iterable[str] = ("auto",)) -> dict[str, list[Path]]:
    """Write `segmentation` as each of `formats`, adding the format's ending to `base`. Each file is atomic.

    Returns the files by format, with "auto" resolved, and a mask first. There always is one: "auto" is added
    when `formats` holds no mask, or none that the scan can have. Only a DICOM scan gets "seg" and "sr".
    """
    scan, written = segmentation.scan, {}
    for name in _resolve(scan, list(formats)):
        if name == "png":
            written[name] = _write_pngs(segmentation, base)
            continue
        target = Path(f"{base}{_ENDINGS[name]}")
        with _open_output(target, scan) as file:
            _write_whole_scan(name, segmentation, file)
        written[name] = [target]
    return written


def _resolve(scan: Scan, formats: list[str]) -> list[str]:
    if unknown := [name for name in formats if name not in MASK_FORMATS]:
        raise ValueError(f"unknown output format {unknown[0]!r}; choose from {', '.join(MASK_FORMATS)}")
    if scan.dicom is None and {"seg", "sr"}.intersection(formats):
        logger.warning("%s is not DICOM, so it gets a mask but no SEG or SR", scan.path or "The scan")
        formats = [name for name in formats if name not in ("seg", "sr")]
    auto = "png" if len(scan.pixels) == 1 else "nifti"
    masks = [auto if name == "auto" else name for name in formats if name != "sr"] or [auto]
    return [*dict.fromkeys(masks), *{"sr"}.intersection(formats)]


def _write_pngs(segmentation: Segmentation, base: Path) -> list[Path]:
    from busnet.pipeline.writers.images import mask_frames, write_png

    frames = len(segmentation.scan.pixels)
    targets = [Path(f"{base}.png")] if frames == 1 else [_frame_path(base, n) for n in range(frames)]
    for frame, target in zip(mask_frames(segmentation), targets, strict=True):
        with _open_output(target, segmentation.scan) as file:
            write_png(frame, file)
    if frames > 1:
        # What an earlier, longer cine of the same name left would pass for frames of this one.
        for stale in takewhile(Path.exists, (_frame_path(base, n) for n in count(frames))):
            stale.unlink()
    return targets


def _frame_path(base: Path, frame: int) -> Path:
    """A cine's frames get a folder, where their numbered names cannot meet those of other scans."""
    return Path(f"{base}.frames", f"{frame:04}.png")


def _write_whole_scan(name: str, segmentation: Segmentation, file: BinaryIO) -> None:
    if name == "seg":
        from busnet.pipeline.writers.dicom_seg import write_seg as write
    elif name == "sr":
        from busnet.pipeline.writers.dicom_sr import write_sr as write
    elif name == "nrrd":
        from busnet.pipeline.writers.images import write_nrrd as write
    else:
        from busnet.pipeline.writers.images import write_nifti as write
    write(segmentation, file)


@contextmanager
def _open_output(target: Path, scan: Scan) -> Iterator[BinaryIO]:
    if scan.path and target.exists() and scan.path.exists() and target.samefile(scan.path):
        raise FileExistsError(f"{target} is the scan itself, and is never overwritten; choose another output folder")
    with atomic_path(target) as draft, draft.open("wb") as file:
        yield file
