"""Placing calipers on a lesion's edge, as a sonographer would."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class Caliper:
    """A straight measurement between two points on a lesion's edge."""

    #: In the lesion's unit.
    length: float
    #: [[x, y], [x, y]] in pixels.
    ends: np.ndarray


def trace_contour(mask: np.ndarray) -> np.ndarray:
    """The outer edge of a connected mask as (x, y) points, half a pixel apart along each axis.

    The edge runs midway between marked and unmarked pixel centres. An edge through the centres would make
    every diameter a pixel too short, and one round the pixels' corners would make slanting ones too long.
    """
    height, width = mask.shape
    doubled = cv2.resize(mask.astype(np.uint8), (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST)
    doubled = cv2.copyMakeBorder(doubled, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    pairs = doubled[:-1] + doubled[1:]
    at_least_half_inside = pairs[:, :-1] + pairs[:, 1:] >= 2
    contours, _ = cv2.findContours(at_least_half_inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=len).reshape(-1, 2) / 2


def longest_diameter(contour: np.ndarray, pixel_size: np.ndarray) -> Caliper:
    """The two points of `contour` that lie farthest apart, given a pixel's (x, y) size."""
    hull = cv2.convexHull((2 * contour).astype(np.int32)).reshape(-1, 2) / 2
    x, y = (hull * pixel_size).T
    squared = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
    first, second = divmod(squared.argmax(), len(hull))
    return Caliper(float(np.sqrt(squared[first, second])), hull[[first, second]])


def longest_perpendicular(contour: np.ndarray, pixel_size: np.ndarray, diameter: Caliper) -> Caliper:
    """The longest line from edge to edge at a right angle to `diameter`."""
    cosine, sine = (diameter.ends[1] - diameter.ends[0]) * pixel_size / diameter.length
    # Parallel lines are laid one step of the contour apart, so that a step crosses at most one of them.
    line_gap = np.hypot(*pixel_size) / 2
    to_lines = pixel_size[:, None] * [[cosine / line_gap, -sine], [sine / line_gap, cosine]]
    along, across = ((np.concatenate([contour, contour[:1]]) - diameter.ends.mean(axis=0)) @ to_lines).T

    line = np.floor(along)
    steps = np.flatnonzero(line[:-1] != line[1:])
    crossed = np.maximum(line[steps], line[steps + 1])
    share = (crossed - along[steps]) / (along[steps + 1] - along[steps])
    crossings = across[steps] + share * (across[steps + 1] - across[steps])

    index = (crossed - crossed.min()).astype(int)
    low, high = np.full(index.max() + 1, np.inf), np.full(index.max() + 1, -np.inf)
    np.minimum.at(low, index, crossings)
    np.maximum.at(high, index, crossings)
    best = (high - low).argmax()
    ends = np.array([[best + crossed.min(), side[best]] for side in (low, high)]) @ np.linalg.inv(to_lines)
    return Caliper(float(high[best] - low[best]), ends + diameter.ends.mean(axis=0))
