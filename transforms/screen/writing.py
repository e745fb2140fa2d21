"""Erase what is written on the screen around the speckle, such as a name in the corner of a sector's box."""

from __future__ import annotations

import cv2
import numpy as np

from busnet.transforms.screen.speckle import margin_noise, speckle_patches

#: Of the picture's area. Less may be a logo, or dim text that compression has smeared.
_MIN_TISSUE = 0.01
#: How far a stroke stands out from what is beside it. Tissue without speckle is smoother.
_CONTRAST = 20


def without_writing(picture: np.ndarray, screen: np.ndarray | None = None) -> np.ndarray:
    """An 8-bit picture in which thin strokes, light or dark, are painted over wherever there is no speckle.

    `screen` is the frame that it was cut from, whose margins tell noise from speckle.
    """
    side = max(9, max(picture.shape) // 80) | 1  # wider than a bold letter's stroke
    square = np.ones((side, side), np.uint8)
    # Sideways only, because the skin and the ligaments are thin lines too.
    strokes = cv2.absdiff(*(cv2.morphologyEx(picture, step, square[:1]) for step in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN)))
    near_strokes = cv2.dilate(cv2.threshold(strokes, _CONTRAST, 255, cv2.THRESH_BINARY)[1], square)
    for outline in speckle_outlines(picture, screen):
        cv2.fillConvexPoly(near_strokes, outline, (0,))
    x, y, width, height = cv2.boundingRect(near_strokes)
    if not width:
        return picture
    box, cleaned = np.s_[y : y + height, x : x + width], picture.copy()
    background = cv2.morphologyEx(cv2.morphologyEx(picture[box], cv2.MORPH_OPEN, square), cv2.MORPH_CLOSE, square)
    cleaned[box] = cv2.copyTo(background, near_strokes[box], picture[box].copy())
    return cleaned


def speckle_outlines(picture: np.ndarray, screen: np.ndarray | None = None) -> list[np.ndarray]:
    """A convex polygon around each sizeable area of speckle, as (x, y) corners. A page of text has none."""
    outlines = []
    for patch in speckle_patches(picture, margin_noise(picture if screen is None else screen)):
        if np.count_nonzero(patch.cells) * patch.cell**2 >= _MIN_TISSUE * picture.size:
            cells = cv2.convexHull(cv2.findNonZero(patch.cells.view(np.uint8))).reshape(-1, 1, 2)
            # One cell further on each side: the cells that the tissue's edge cuts seldom count as speckle.
            corners = (cells + np.array([(-1, -1), (2, -1), (2, 2), (-1, 2)])).reshape(-1, 2)
            outlines.append(cv2.convexHull((corners * patch.cell + (patch.box.left, patch.box.top)).astype(np.int32)))
    return outlines
