"""The slanted sides of a sector or trapezoid.

Only the two upper corners are ever left out. The far arc is not, because it cannot be told from a shadow.
"""

from __future__ import annotations

import numpy as np

from busnet.transforms.scan import Region
from busnet.transforms.screen.speckle import Patch


def sector_inside(picture: np.ndarray, view: Region, patch: Patch) -> np.ndarray | None:
    """Which pixels of `view` lie between the sides; None unless both are straight, mirrored and blank outside."""
    cells, cell = patch.cells, patch.cell
    if len(cells) < 12 or cells[:3, :2].any() or cells[:3, -2:].any():
        return None
    sides = _side(cells), _side(cells[:, ::-1])
    if sides[0] is None or sides[1] is None or abs(sides[0][0] - sides[1][0]) > 0.25 * sides[0][0]:
        return None
    y = np.arange(view.height)
    depth = (y + view.top - patch.box.top) / cell
    left_inset, right_inset = (cell * (inset - slope * depth - 1.5) for slope, inset in (sides[0], sides[1]))
    left = (patch.box.left - view.left + left_inset).clip(0, view.width).astype(np.int16)
    right = (patch.box.right - view.left - right_inset).clip(0, view.width).astype(np.int16)

    tissue = picture[view.slices]
    for x in (left - 1, right):
        within = (x >= 0) & (x < view.width)
        outside = tissue[y[within], x[within]].astype(np.int16)
        if len(outside) < view.height / 5 or np.mean(np.abs(outside - np.median(outside)) <= 2) < 0.85:
            return None
    columns = np.arange(view.width, dtype=np.int16)
    return (columns >= left[:, None]) & (columns < right[:, None])


def _side(cells: np.ndarray) -> tuple[float, float] | None:
    """A line that leans on the left of the speckle, as (cells outwards a row, inset at the first row)."""
    insets = cells.argmax(axis=1)
    insets = insets[: insets.argmin() + 1]
    half = len(insets) // 2
    if half < max(3, len(cells) / 6):
        return None
    slope = float(np.median(insets[:-half] - insets[half:])) / half
    return (slope, float(np.min(insets + slope * np.arange(len(insets))))) if slope > 0.1 else None
