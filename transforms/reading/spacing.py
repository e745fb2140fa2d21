"""Millimetres per pixel: which of a file's to believe, and how a user's fill the gaps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from busnet.transforms.scan import Scan, ScanError

Spacing = tuple[float, float]

#: Converters turn a picture's default print resolution into a spacing, and may round it.
_PRINT_SPACINGS = tuple(25.4 / dots_per_inch for dots_per_inch in (72, 96, 150, 300))


def real_spacing(x: float, y: float) -> Spacing | None:
    """A file's general-purpose spacing, unless it is what programs write when they know none."""
    if not (0 < x < math.inf and 0 < y < math.inf) or 1 in (x, y):
        return None
    if any(math.isclose(x, spacing, rel_tol=1e-3) for spacing in _PRINT_SPACINGS):
        return None
    return x, y


def checked_spacing(mm_per_pixel: float | Sequence[float] | None) -> tuple[float, ...]:
    """A user's spacing as (), (x,) or (x, y)."""
    if mm_per_pixel is None:
        return ()
    try:
        values = tuple(np.asarray(mm_per_pixel, float).ravel().tolist())
    except (TypeError, ValueError):
        values = ()
    if len(values) not in (1, 2) or not all(0 < value < math.inf for value in values):
        raise ScanError(f"mm_per_pixel must be a positive number, or two for x and y, not {mm_per_pixel!r}")
    return values


def with_spacing(scan: Scan, mm_per_pixel: float | Sequence[float] | None) -> Scan:
    """Fill in a user's spacing where the file has none. One number is a pixel's width."""
    given = checked_spacing(mm_per_pixel)
    if not given or scan.mm_per_pixel:
        return scan
    x, y = given[0], given[1] if len(given) == 2 else given[0] * scan.pixel_aspect
    regions = tuple(replace(region, mm_per_pixel=region.mm_per_pixel or (x, y)) for region in scan.regions)
    if any(region.mm_per_pixel for region in scan.regions):
        return replace(scan, regions=regions)
    return replace(scan, regions=regions, mm_per_pixel=(x, y), pixel_aspect=y / x)
