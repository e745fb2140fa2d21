"""Split two views that stand side by side with a thin gap, a line or nothing between them."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from busnet.transforms.scan import Region
from busnet.transforms.screen.speckle import GLYPH_STEP

_MIN_WIDTH = 200
_BANDS = 4
#: Wider than a drawn line.
_LAG = 4
_SEAM_RATIO = 1.8


def split_dual(picture: np.ndarray, view: Region) -> list[Region]:
    if view.width < _MIN_WIDTH or view.height < 16 * _BANDS:
        return [view]
    middle, reach = (view.left + view.right) // 2, max(view.width // 25, 24)
    start = middle - reach
    strip = np.ascontiguousarray(picture[view.top : view.bottom : max(2, view.height // 128), start : middle + reach])
    tolerance = max(view.width // 100, 4)
    divide = _gap(strip) or _seam(strip, tolerance) or _seam_between_boxes(strip, tolerance)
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
    """A column, at the very middle, across which the speckle is unrelated."""
    middle = strip.shape[1] // 2
    step = _unlikeness(strip, 1)
    best = middle - tolerance - 1 + int(step[middle - tolerance - 1 : middle + tolerance].argmax())
    if step[best] < _SEAM_RATIO:
        return None
    # A line drawn on one view has a step at either side; a seam has one.
    if step[best] > _SEAM_RATIO * np.sort(step[max(best - _LAG, 0) : best + _LAG + 1])[-2] and step[best] > 3:
        return best + 1, best + 1
    # Where a line divides two views, all `_LAG` pairs that straddle it differ, and not only the two that touch it.
    straddling = cv2.erode(_unlikeness(strip, _LAG)[None], np.ones((1, _LAG), np.uint8), anchor=(0, 0))[0]
    return (best + 1, best + 1) if straddling[max(best - _LAG, 0) : best + 1].max() > _SEAM_RATIO else None


def _seam_between_boxes(strip: np.ndarray, tolerance: int) -> tuple[int, int] | None:
    """Where the views' colour boxes meet, their sides hide the seam. It shows above and below them."""
    middle = strip[:, strip.shape[1] // 2 - tolerance - _LAG : strip.shape[1] // 2 + tolerance + _LAG]
    clear = strip[cv2.absdiff(middle[:, 1:], middle[:, :-1]).max(axis=1) <= GLYPH_STEP]
    return _seam(clear, tolerance) if 8 * _BANDS <= len(clear) < 0.75 * len(strip) else None


def _unlikeness(strip: np.ndarray, lag: int) -> np.ndarray:
    """How many times more than usual each column differs from the one `lag` further, at nearly every depth."""
    changes = np.sqrt(cv2.absdiff(strip[:, lag:], strip[:, :-lag]), dtype=np.float32)
    bands = changes[: len(changes) // _BANDS * _BANDS].reshape(_BANDS, -1, changes.shape[1]).mean(axis=1) ** 2
    usual = np.sort(bands, axis=1)[:, [bands.shape[1] // 2]] + 0.3
    return np.sort(bands / usual, axis=0)[1]  # one depth may be too dark to tell
