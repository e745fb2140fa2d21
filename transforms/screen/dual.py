"""Split two views that stand side by side with a thin gap, a line or nothing between them."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from busnet.transforms.scan import Region

_MIN_WIDTH = 200
_BANDS = 4
#: Measured across a few pixels, so that a drawn line on one view is no seam.
_LAG = 4
_SEAM_RATIO = 1.8


def split_dual(picture: np.ndarray, view: Region) -> list[Region]:
    if view.width < _MIN_WIDTH or view.height < 16 * _BANDS:
        return [view]
    middle, reach = (view.left + view.right) // 2, max(view.width // 25, 24)
    start = middle - reach
    strip = np.ascontiguousarray(picture[view.top : view.bottom : max(2, view.height // 128), start : middle + reach])
    divide = _gap(strip) or _seam(strip, max(view.width // 100, 4))
    if divide is None:
        return [view]
    return [replace(view, right=start + divide[0]), replace(view, left=start + divide[1])]


def _gap(strip: np.ndarray) -> tuple[int, int] | None:
    """Columns that are blank from top to bottom, with speckle right beside them: a shadow has soft sides."""
    activity = np.minimum(cv2.absdiff(strip[1:], strip[:-1]), 6).mean(axis=0)
    blank = np.flatnonzero(activity < 0.2 * activity.max())
    if len(blank) == 0 or blank[0] < 2 or blank[-1] > len(activity) - 3:
        return None
    beside = min(activity[blank[0] - 2], activity[blank[-1] + 2])
    return (int(blank[0]), int(blank[-1]) + 1) if beside > max(1.5, 5 * activity.min()) else None


def _seam(strip: np.ndarray, tolerance: int) -> tuple[int, int] | None:
    """A column, at the very middle, across which the speckle is unrelated at every depth."""
    width = strip.shape[1]
    changes = cv2.absdiff(strip[:, _LAG:], strip[:, :-_LAG]).astype(np.float32)
    bands = cv2.resize(np.sqrt(changes), (width - _LAG, _BANDS), interpolation=cv2.INTER_AREA) ** 2
    usual = np.sort(bands, axis=1)[:, [bands.shape[1] // 2]] + 0.3
    # All `_LAG` pairs that straddle a seam differ, but only two that touch a thin line.
    straddling = cv2.erode(bands / usual, np.ones((1, _LAG), np.uint8), anchor=(0, 0))
    ratio = np.sort(straddling, axis=0)[1]  # one depth may be too dark to tell
    first = width // 2 - tolerance - _LAG
    best = first + int(ratio[first : first + 2 * tolerance + 1].argmax())
    return (best + _LAG, best + _LAG) if ratio[best] > _SEAM_RATIO else None
