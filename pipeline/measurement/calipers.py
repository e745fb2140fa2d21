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
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    along, across = (np.concatenate([contour, contour[:1]]) * pixel_size @ rotation).T
    along = along.round(9)  # so that points which face each other exactly share a line

    # The longest line passes through a point of the contour. Pair each step with every such line that it meets.
    lines, line_of_point = np.unique(along, return_inverse=True)
    first, counts = np.minimum(line_of_point[:-1], line_of_point[1:]), np.abs(np.diff(line_of_point)) + 1
    step = np.repeat(np.arange(len(contour)), counts)
    line = np.arange(len(step)) + (first + counts - counts.cumsum())[step]
    run = np.diff(along)
    slope = np.diff(across) / np.where(run, run, np.inf)
    crossings = across[step] + (lines[line] - along[step]) * slope[step]

    low, high = np.full(len(lines), np.inf), np.full(len(lines), -np.inf)
    np.minimum.at(low, line, crossings)
    np.maximum.at(high, line, crossings)
    best = (high - low).argmax()
    ends = np.array([[lines[best], low[best]], [lines[best], high[best]]]) @ rotation.T / pixel_size
    return Caliper(float(high[best] - low[best]), ends.clip(contour.min(axis=0), contour.max(axis=0)))
