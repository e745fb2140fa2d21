"""What a scan is, once read: the types that every later step shares."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pydicom import Dataset


class ScanError(ValueError):
    """A file cannot be read as a scan or a mask. The message gives the cause, and no patient tag."""


class NotAScan(ScanError):
    """A sound file that holds no ultrasound picture, such as a DICOMDIR, a report or a CT slice."""


@dataclass(frozen=True, eq=False)
class Region:
    """A box of tissue on the source's pixel grid; ``right`` and ``bottom`` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int
    mm_per_pixel: tuple[float, float] | None = None
    #: For a sector or trapezoid, which pixels of the box are tissue, as (height, width) booleans.
    inside: np.ndarray | None = field(default=None, repr=False)

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, to index a frame with."""
        return slice(self.top, self.bottom), slice(self.left, self.right)


@dataclass(frozen=True, eq=False)
class Scan:
    """A still or a cine as 8-bit luminance, with what its file says about size and place."""

    #: (frames, height, width), uint8, upright as a viewer shows it.
    pixels: np.ndarray = field(repr=False)
    path: Path | None = None
    #: (x, y); None when unknown, or when the regions disagree.
    mm_per_pixel: tuple[float, float] | None = None
    #: A pixel's height over its width, which a file may give without any millimetres.
    pixel_aspect: float = 1.0
    #: The tissue regions that a DICOM file declares.
    regions: tuple[Region, ...] = ()
    #: Voxel (x, y, frame) to RAS as ITK places the source, so that masks overlay it. Not a calibration.
    affine: np.ndarray = field(default_factory=lambda: np.diag([-1.0, -1.0, 1.0, 1.0]), repr=False)
    #: The DICOM header without its pixels. It names the patient: only SEG and SR may copy from it.
    dicom: Dataset | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Outline:
    """One connected lesion on one frame, on the source's pixel grid."""

    frame: int
    left: int
    top: int
    #: (height, width) booleans, cropped tightly to the lesion.
    mask: np.ndarray = field(repr=False)
    confidence: float
    #: Of the tissue region that holds the lesion.
    mm_per_pixel: tuple[float, float] | None = None

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, to index a frame with."""
        return slice(self.top, self.top + self.mask.shape[0]), slice(self.left, self.left + self.mask.shape[1])


def draw_outlines(outlines: Iterable[Outline], shape: tuple[int, ...]) -> np.ndarray:
    """A uint8 mask of (frames, height, width), 1 inside an outline."""
    mask = np.zeros(shape, np.uint8)
    for outline in outlines:
        mask[outline.frame][outline.slices] |= outline.mask
    return mask
