"""Scoring one predicted mask against its reference, at the scan's own size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

#: A lesion counts as found when Dice is above this.
FOUND_ABOVE_DICE = 0.1
#: The figures that only a scan with a lesion has.
LESION_METRICS = ("found", "dice", "iou", "precision", "recall", "specificity", "hd95_px", "hd95_mm")

_FOUR_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def score_case(
    prediction: np.ndarray,
    reference: np.ndarray,
    mm_per_pixel: Sequence[float] | None = None,
    *,
    distances: bool = True,
) -> dict[str, Any]:
    """Compare two (frames, height, width) masks, in which any value but 0 is lesion.

    Returns ``has_lesion``, ``marked`` and the `LESION_METRICS`, which are None for a normal scan. No value is
    NaN: a miss has Dice 0 and the picture's diagonal as HD95. `mm_per_pixel` is (x, y); None or NaN means
    unknown. ``distances=False`` leaves HD95, the slow part, as None.
    """
    if prediction.shape != reference.shape or reference.ndim != 3:
        raise ValueError(
            f"expected two masks of one (frames, height, width) shape, got {prediction.shape} and {reference.shape}"
        )
    predicted = actual = shared = 0
    edges = []
    for prediction_box, reference_box in _marked_boxes(prediction, reference):
        predicted += cv2.countNonZero(prediction_box)
        actual += cv2.countNonZero(reference_box)
        shared += cv2.countNonZero(prediction_box & reference_box)
        if distances:
            edges.append((_edge_points(prediction_box), _edge_points(reference_box)))

    scores: dict[str, Any] = {"has_lesion": actual > 0, "marked": predicted > 0, **dict.fromkeys(LESION_METRICS)}
    if not actual:
        return scores
    dice = 2 * shared / (predicted + actual)
    background = reference.size - actual
    scores.update(
        found=dice > FOUND_ABOVE_DICE,
        dice=dice,
        iou=shared / (predicted + actual - shared),
        precision=shared / predicted if predicted else 0.0,
        recall=shared / actual,
        specificity=1 - (predicted - shared) / background if background else 1.0,
    )
    if distances:
        _, height, width = reference.shape
        scores["hd95_px"] = _hd95(edges, 1.0, 1.0, width, height)
        x, y = (math.nan, math.nan) if mm_per_pixel is None else map(float, mm_per_pixel)
        if x > 0 and y > 0:
            scores["hd95_mm"] = scores["hd95_px"] * x if x == y else _hd95(edges, x, y, width, height)
    return scores


def _marked_boxes(prediction: np.ndarray, reference: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Both masks as 0/1, cropped to the box round all their marks, for each frame that has any."""
    for predicted, actual in zip(prediction, reference, strict=True):
        predicted, actual = (predicted != 0).view(np.uint8), (actual != 0).view(np.uint8)
        left, top, width, height = cv2.boundingRect(predicted | actual)
        if width:
            box = np.s_[top : top + height, left : left + width]
            yield predicted[box], actual[box]


def _edge_points(mask: np.ndarray) -> np.ndarray:
    """(x, y) of the marked pixels that have an unmarked one, or the picture's border, on one of their sides."""
    interior = cv2.erode(mask, _FOUR_NEIGHBOURS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    points = cv2.findNonZero(mask ^ interior)
    return np.empty((0, 2)) if points is None else points.reshape(-1, 2)


def _hd95(edges: list[tuple[np.ndarray, np.ndarray]], x: float, y: float, width: int, height: int) -> float:
    """The larger of the two directions' 95th percentiles, as in MONAI, for pixels of size `x` by `y`.

    Frames are moments and not slices, so distances are taken within each frame and then pooled.
    """
    from scipy.spatial import KDTree

    diagonal = math.hypot(width * x, height * y)

    def to_nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if not len(targets):
            return np.full(len(points), diagonal)
        return KDTree(targets * (x, y), leafsize=32, balanced_tree=False).query(points * (x, y))[0]

    outward = np.concatenate([to_nearest(predicted, actual) for predicted, actual in edges])
    inward = np.concatenate([to_nearest(actual, predicted) for predicted, actual in edges])
    return max(float(np.percentile(one_way, 95)) for one_way in (outward, inward) if len(one_way))
