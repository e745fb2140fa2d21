"""Masks as PNG, NIfTI and NRRD.

Volumes are compressed a frame at a time. The libraries' own writers copy the whole cine first, and their
general-purpose compression takes several times as long.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np

if TYPE_CHECKING:
    from busnet.pipeline.inference.segmentation import Segmentation
    from busnet.transforms.scan import Scan

# IMWRITE_PNG_FILTER and IMWRITE_PNG_FILTER_NONE, which OpenCV 4.11 ignores and has no names for.
# Filtering a mask's rows only makes the file slower to write and larger.
_UNFILTERED = (19, 8)
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def mask_frames(segmentation: Segmentation) -> Iterator[np.ndarray]:
    """The mask drawn from its outlines, a frame at a time: a long cine's would not fit in memory beside the scan."""
    by_frame = defaultdict(list)
    for outline in segmentation.outlines:
        by_frame[outline.frame].append(outline)
    frames, height, width = segmentation.scan.pixels.shape
    for number in range(frames):
        frame = np.zeros((height, width), np.uint8)
        for outline in by_frame[number]:
            frame[outline.slices] |= outline.mask
        yield frame


def write_png(frame: np.ndarray, file: BinaryIO) -> None:
    """One frame of a mask as 8-bit grey, 0 or 255."""
    _, white = cv2.threshold(frame, 0, 255, cv2.THRESH_BINARY)
    file.write(cv2.imencode(".png", white, _UNFILTERED)[1].data)


def write_nifti(segmentation: Segmentation, file: BinaryIO) -> None:
    """The mask as a gzipped NIfTI-1 volume of 0 and 1, (width, height, frames), placed as its source is."""
    from nibabel.nifti1 import Nifti1Header

    header = Nifti1Header()
    header.set_data_shape(segmentation.scan.pixels.shape[::-1])
    header.set_data_dtype(np.uint8)
    header.set_qform(segmentation.scan.affine, code="scanner")
    header.set_sform(segmentation.scan.affine, code="scanner")
    header.set_data_offset(header.single_vox_offset)
    if _grid_is_in_millimetres(segmentation.scan):
        header.set_xyzt_units("mm")
    _write_gzip(header.binaryblock.ljust(header.single_vox_offset, b"\0"), mask_frames(segmentation), file)


def write_nrrd(segmentation: Segmentation, file: BinaryIO) -> None:
    """The mask as a gzipped NRRD volume of 0 and 1, (width, height, frames), placed as its source is."""
    frames, height, width = segmentation.scan.pixels.shape
    *axes, origin = (f"({x},{y},{z})" for x, y, z, _ in (_RAS_TO_LPS @ segmentation.scan.affine).T.tolist())
    header = [
        "NRRD0004",
        "type: unsigned char",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {width} {height} {frames}",
        f"space directions: {' '.join(axes)}",
        f"space origin: {origin}",
        "kinds: domain domain domain",
        "encoding: gzip",
    ]
    file.write("\n".join([*header, "", ""]).encode())
    _write_gzip(b"", mask_frames(segmentation), file)


def _grid_is_in_millimetres(scan: Scan) -> bool:
    """The affine of most ultrasound files has a spacing of 1 that measures nothing."""
    spacing = np.linalg.norm(scan.affine[:3, :2], axis=0)
    return scan.mm_per_pixel is not None and np.allclose(spacing, scan.mm_per_pixel, rtol=1e-4)


def _write_gzip(header: bytes, frames: Iterable[np.ndarray], file: BinaryIO) -> None:
    # Run-length coding suits a mask, and needs no hash table: the smallest one is the fastest.
    gzip = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS, memLevel=1, strategy=zlib.Z_RLE)
    file.write(gzip.compress(header))
    for frame in frames:
        file.write(gzip.compress(frame.data))
    file.write(gzip.flush())
