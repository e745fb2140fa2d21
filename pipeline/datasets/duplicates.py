"""Finding the same picture again under other overlays, a small crop, another size or another compression.

Coarse sketches propose a few likely pairs for each scan. A pair is then aligned and compared tile by tile in fine
detail, which two looks at one lesion do not share, and which calipers or text spoil in only a few tiles.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

SIDE = 96
#: Median correlation of fine detail over the tiles, above which two scans are one picture. In the public sets,
#: different patients stay under 0.3 and most copies of a picture exceed 0.9.
SAME_PICTURE = 0.55

_BLACK = 4
_JPEG_NOISE = 4
_TILE = 8
_MIN_TILES = 12
_CELLS = 10
_WINDOW = 0.7
#: Zoom and shift (x, y) of the sketch's window, to meet a cropped copy halfway.
_VIEWS = tuple(product((1.0, 0.87), (0.0, -0.045, 0.045), (0.0, -0.045, 0.045)))
_SIMILAR_SKETCH = 0.7
_SIMILAR_ONCE_ALIGNED = 0.6
_ALIGN_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 3e-3)
_FAILURES_PER_SCAN = 2
_BLOCK = 32


def thumbnail(frame: np.ndarray) -> np.ndarray:
    """All that is kept of a scan to compare it: its tissue, small and square."""
    step = max(1, min(frame.shape) // (2 * SIDE))
    # Averaging whole blocks is several times faster than averaging to an arbitrary size.
    height, width = frame.shape[0] // step, frame.shape[1] // step
    small = cv2.resize(frame[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA)
    # Eroded, margins and panels are flat in spite of their text, and their edges are thin. Tissue is neither.
    textured = cv2.morphologyEx(cv2.erode(small, _square(5)), cv2.MORPH_GRADIENT, _square(7)) > _JPEG_NOISE
    left, top, width, height = cv2.boundingRect(cv2.morphologyEx(textured.view(np.uint8), cv2.MORPH_OPEN, _square(21)))
    if min(width, height) >= SIDE // 3:
        small = small[top : top + height, left : left + width]
    return cv2.resize(small, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def find_duplicates(thumbnails: Sequence[np.ndarray]) -> list[list[int]]:
    """Sets of two or more indices that show one picture."""
    if len(thumbnails) < 2:
        return []
    samplers = _samplers()
    sketches = np.stack([_sketch(picture, samplers[:, :1])[0] for picture in thumbnails])
    labels = np.arange(len(thumbnails))
    refused = set()
    for start in range(0, len(thumbnails), _BLOCK):
        views = np.concatenate([_sketch(picture, samplers) for picture in thumbnails[start : start + _BLOCK]])
        for i, by_view in enumerate((views @ sketches.T).reshape(-1, len(_VIEWS), len(thumbnails)), start):
            likeness, failures = by_view.max(axis=0), 0
            while failures < _FAILURES_PER_SCAN:
                likeness[labels == labels[i]] = 0
                j = int(likeness.argmax())
                if likeness[j] < _SIMILAR_SKETCH:
                    break
                view = _VIEWS[by_view[:, j].argmax()]
                if (j, i) not in refused and _agreement(thumbnails[i], thumbnails[j], view) > SAME_PICTURE:
                    labels[labels == labels[j]] = labels[i]
                else:
                    refused.add((i, j))
                    likeness[j], failures = 0, failures + 1
    return sorted(np.flatnonzero(labels == label).tolist() for label in np.flatnonzero(np.bincount(labels) > 1))


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _samplers() -> np.ndarray:
    """(2, views, cells, SIDE): Gaussian weights that sample each view's columns and rows."""
    zoom, *shifts = np.array(_VIEWS).T
    centres = 0.5 + np.array(shifts)[..., None] + zoom[:, None] * _WINDOW * np.linspace(-0.5, 0.5, _CELLS)
    distance = ((np.arange(SIDE) + 0.5) / SIDE - centres[..., None]) / (0.035 * zoom[:, None, None])
    weights = np.exp(-0.5 * distance**2)
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)


def _sketch(picture: np.ndarray, samplers: np.ndarray) -> np.ndarray:
    """A unit vector for each view."""
    cells = samplers[1] @ _without_overlays(picture).astype(np.float32) @ samplers[0].transpose(0, 2, 1)
    # Every scan darkens with depth and many lie between dark margins; neither tells scans apart.
    cells -= cells.mean(axis=2, keepdims=True)
    cells -= cells.mean(axis=1, keepdims=True)
    vectors = cells.reshape(len(cells), -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-2)


def _without_overlays(picture: np.ndarray) -> np.ndarray:
    """Text and calipers are thin and bright."""
    return cv2.morphologyEx(picture, cv2.MORPH_OPEN, _square(5))


def _detail(picture: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    picture = picture.astype(np.float32)
    return cv2.GaussianBlur(picture, (0, 0), fine) - cv2.GaussianBlur(picture, (0, 0), coarse)


def _agreement(first: np.ndarray, second: np.ndarray, view: tuple[float, float, float]) -> float:
    if np.array_equal(first, second):
        return 1.0
    zoom, x, y = view
    middle = (SIDE - 1) / 2 * (1 - zoom)
    warp = np.array([[zoom, 0, middle + x * SIDE], [0, zoom, middle + y * SIDE]], np.float32)
    warp[:, 2] /= 2
    half = [
        cv2.resize(_without_overlays(p), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for p in (second, first)
    ]
    template, moving = (_detail(picture, 0.7, 4) for picture in half)
    everywhere = np.ones(moving.shape, np.uint8)
    try:
        likeness, fitted = cv2.findTransformECC(template, moving, warp, cv2.MOTION_AFFINE, _ALIGN_UNTIL, everywhere, 1)
    except cv2.error:  # Raised when the pictures do not correlate at all.
        return 0.0
    if likeness < _SIMILAR_ONCE_ALIGNED:
        return 0.0
    warp = np.asarray(fitted, np.float32)
    warp[:, 2] = 2 * warp[:, 2] + 0.5 - 0.5 * warp[:, :2].sum(axis=1)
    aligned = cv2.warpAffine(first, warp, (SIDE, SIDE), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)

    def tiles(picture: np.ndarray) -> np.ndarray:
        count = SIDE // _TILE
        return picture.reshape(count, _TILE, count, _TILE).swapaxes(1, 2).reshape(count * count, -1)

    # Tiles with black or flat parts hold margins, panels or the scanner's text, which different scans share.
    flat = cv2.morphologyEx(second, cv2.MORPH_GRADIENT, _square(3)) == 0
    tissue = ~tiles(flat | (np.minimum(aligned, second) <= _BLACK)).any(axis=1)
    a, b = (tiles(_detail(picture, 0.6, 1.5))[tissue] for picture in (aligned, second))
    if len(a) < _MIN_TILES:
        return 0.0
    return float(np.median((a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) + 1e-3)))
