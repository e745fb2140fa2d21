"""Where a picture plainly has speckle, on a coarse grid.

Speckle changes a little in both directions at once. Margins and banners do not change, a grey bar changes in one
direction, and text changes by a lot. Brightness plays no part, so neither does the colour of the screen.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from busnet.transforms.scan import Region

_SAMPLES = 60_000
_SAMPLES_A_CELL = 4
#: Sideways, speckle seldom changes by this much from one sample to the next; the edge of a letter does.
GLYPH_STEP = 70
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Patch:
    """A connected area of speckle: less than a view, since dark tissue has too little."""

    box: Region
    #: Which cells of the box belong to it.
    cells: np.ndarray
    #: A cell's side in pixels.
    cell: int


def margin_noise(picture: np.ndarray) -> float:
    """The mean change between nearby pixels of a margin: 0, unless the screen was captured from a video signal."""
    if min(picture.shape) < 3:
        return 0.0
    ring = np.concatenate((picture[2], picture[-3], picture[:, 2], picture[:, -3])).astype(np.float32)
    stretches = ring[: len(ring) // 48 * 48].reshape(-1, 48)
    near, far = (np.abs(stretches[:, lag:] - stretches[:, :-lag]).mean(axis=1) for lag in (2, 16))
    # Tissue differs more with distance. Noise does not.
    calm = np.sort(near[(far <= 1.3 * near) & (near < 5)])
    return float(calm[len(calm) // 2]) if len(calm) > 0.6 * len(stretches) else 0.0


def speckle_patches(picture: np.ndarray, noise: float) -> Iterator[Patch]:
    """Largest first."""
    step = max(2, round((picture.size / _SAMPLES) ** 0.5))
    cell = step * _SAMPLES_A_CELL
    rows, columns = ((length - 1 - step) // cell for length in picture.shape)
    if min(rows, columns) < 4:
        return
    height, width = rows * _SAMPLES_A_CELL + 1, columns * _SAMPLES_A_CELL + 1
    samples = cv2.resize(picture[: height * step, : width * step], (width, height), interpolation=cv2.INTER_NEAREST)
    across, down = cv2.absdiff(samples[:-1, :-1], samples[:-1, 1:]), cv2.absdiff(samples[:-1, :-1], samples[1:, :-1])

    def share_above(changes: np.ndarray, threshold: float) -> np.ndarray:
        above = cv2.threshold(changes, threshold, 255, cv2.THRESH_BINARY)[1]
        return cv2.resize(above, (columns, rows), interpolation=cv2.INTER_AREA)

    speckled = (share_above(cv2.min(across, down), 1 + 1.5 * noise) > 70) & (share_above(across, GLYPH_STEP) < 25)
    cells = cv2.morphologyEx(cv2.medianBlur(speckled.view(np.uint8), 3), cv2.MORPH_OPEN, _SQUARE)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cells, connectivity=4)
    for label in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA])[:8]:
        x, y, across_cells, down_cells, area = boxes[label].tolist()
        if area >= 0.004 * cells.size:
            box = Region(x * cell, y * cell, (x + across_cells) * cell, (y + down_cells) * cell)
            yield Patch(box, labels[y : y + down_cells, x : x + across_cells] == label, cell)
