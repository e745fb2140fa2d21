"""What a DICOM header says about where the tissue is, how large a pixel is, and where ITK puts the picture."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from busnet.transforms.reading.spacing import Spacing, real_spacing
from busnet.transforms.scan import Region

_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3
_TISSUE_DATA_TYPES = (None, 0, 1, 2)  # not stated, tissue, colour flow
_CORNERS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
#: Scanners overrun the picture by a pixel or so. More means that it was resized or cropped afterwards.
_MAX_OVERRUN = 8
_MIN_SIDE = 8
#: How ITK weighs these depends on the file's class.
_PLACEMENT_TAGS = (
    "PixelSpacing",
    "NominalScannedPixelSpacing",
    "SpacingBetweenSlices",
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
)
#: Still and cine, current and retired.
_PLAIN_ULTRASOUND = tuple(f"1.2.840.10008.5.1.4.1.1.{number}" for number in ("6.1", "3.1", "6", "3"))


def calibration(header: Dataset) -> tuple[tuple[Region, ...], Spacing | None, float]:
    """The tissue regions, the spacing that holds for all of them, and a pixel's height over its width."""
    items = header.get("SequenceOfUltrasoundRegions") or []
    items = [item for item in items if all(item.get(corner) is not None for corner in _CORNERS)]
    vertical, horizontal = _numbers(header, "PixelAspectRatio", 2) or (1, 1)
    aspect = vertical / horizontal if vertical > 0 and horizontal > 0 else 1.0
    if any(
        item.RegionLocationMaxX1 > header.Columns + _MAX_OVERRUN
        or item.RegionLocationMaxY1 > header.Rows + _MAX_OVERRUN
        for item in items
    ):
        return (), None, aspect

    declared = [region for item in items if (region := _tissue_region(item, header))]
    regions = _without_nested(declared)
    if any(region.mm_per_pixel for region in declared):
        first = regions[0].mm_per_pixel
        spacing = first if all(_agree(first, region.mm_per_pixel) for region in regions) else None
    else:
        row, column = _numbers(_functional_group(header, "PixelMeasuresSequence"), "PixelSpacing", 2) or (1, 1)
        spacing = real_spacing(column, row)
    return regions, spacing, spacing[1] / spacing[0] if spacing else aspect


def _tissue_region(item: Dataset, header: Dataset) -> Region | None:
    if item.get("RegionSpatialFormat") != _TWO_DIMENSIONAL or item.get("RegionDataType") not in _TISSUE_DATA_TYPES:
        return None
    x, y = (10 * abs(item.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
    in_centimetres = all(item.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "XY")
    spacing = (x, y) if in_centimetres and 0 < x < math.inf and 0 < y < math.inf else None
    left, top, last_column, last_row = (max(int(item.get(corner)), 0) for corner in _CORNERS)
    region = Region(left, top, min(last_column + 1, header.Columns), min(last_row + 1, header.Rows), spacing)
    return region if min(region.width, region.height) >= _MIN_SIDE else None


def _without_nested(regions: list[Region]) -> tuple[Region, ...]:
    """Fold each colour box or repeated region into the view that it lies on; left to right."""
    views: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.width * region.height):
        for n, view in enumerate(views):
            across = min(view.right, region.right) - max(view.left, region.left)
            down = min(view.bottom, region.bottom) - max(view.top, region.top)
            if across > 0 and 2 * across * down > region.width * region.height:
                if region.mm_per_pixel and not _agree(view.mm_per_pixel, region.mm_per_pixel):
                    views[n] = replace(view, mm_per_pixel=None)  # an inset at another scale: no one spacing is right
                break
        else:
            views.append(region)
    return tuple(sorted(views, key=lambda region: (region.left, region.top)))


def _agree(one: Spacing | None, other: Spacing | None) -> bool:
    if one is None or other is None:
        return False
    return all(math.isclose(a, b, rel_tol=1e-3) for a, b in zip(one, other, strict=True))


def _functional_group(header: Dataset, name: str) -> Dataset:
    """The item where an enhanced file keeps what others keep at the top level."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        if header.get(groups) and header[groups][0].get(name):
            return header[groups][0][name][0]
    return header


def _numbers(dataset: Dataset, name: str, count: int) -> list[float] | None:
    """An optional tag's values; None where it is absent or malformed."""
    try:
        values = np.array(dataset.get(name), float).ravel()
    except (TypeError, ValueError):
        return None
    return values.tolist() if len(values) == count and np.isfinite(values).all() else None


def itk_affine(header: Dataset, path: Path) -> np.ndarray:
    """Voxel to RAS as ITK has it. ITK ignores the ultrasound regions."""
    if header.get("SOPClassUID") not in _PLAIN_ULTRASOUND and any(tag in header for tag in _PLACEMENT_TAGS):
        from busnet.transforms.reading.volumes import dicom_affine

        return dicom_affine(path)
    # Asking ITK would load the library, and the whole file once more.
    row, column = _numbers(header, "PixelSpacing", 2) or (1, 1)
    directions = np.reshape(_numbers(header, "ImageOrientationPatient", 6) or (1, 0, 0, 0, 1, 0), (2, 3))
    normal = np.cross(*directions)
    to_lps = np.eye(4)
    if normal.any():
        axes = np.column_stack([*directions, normal])
        to_lps[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    to_lps[:3, :3] *= (column or 1, row or 1, 1)
    to_lps[:3, 3] = _numbers(header, "ImagePositionPatient", 3) or 0
    return np.diag([-1.0, -1.0, 1.0, 1.0]) @ to_lps
