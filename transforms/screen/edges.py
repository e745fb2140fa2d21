"""Grow a patch of speckle to the exact edges of its view, through tissue too dark to show speckle."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from busnet.transforms.scan import Region
from busnet.transforms.screen.speckle import GLYPH_STEP, Patch

_SAMPLES_A_LINE = 96
#: Changes are capped, so that a few tick marks weigh little beside a line full of speckle.
_MAX_CHANGE = 6
_STILL = 0.02


class Edge(NamedTuple):
    position: int
    #: Tissue stops at a straight line here. Otherwise it fades, and what lies beyond may be tissue too.
    sharp: bool
    #: How far the blank screen beyond it goes.
    blank_to: int


@dataclass(frozen=True)
class Edges:
    left: Edge
    top: Edge
    right: Edge
    bottom: Edge

    @property
    def box(self) -> Region:
        return Region(self.left.position, self.top.position, self.right.position, self.bottom.position)


class Lines(NamedTuple):
    """For each column, or each row, of a band across the picture."""

    #: Mean change along the line.
    activity: np.ndarray
    has_glyph: np.ndarray
    level: np.ndarray
    #: The least activity whose end is an edge, and not chance.
    faintest: float

    def reversed(self) -> Lines:
        return Lines(self.activity[::-1], self.has_glyph[::-1], self.level[::-1], self.faintest)


def find_edges(picture: np.ndarray, patch: Patch, noise: float) -> Edges:
    box, cell = patch.box, patch.cell
    left, right = _both_ends(_lines(picture[box.top : box.bottom], noise), box.left, box.right, cell)
    rows = _lines(picture[:, left.position : right.position].T, noise)
    top, bottom = _both_ends(rows, box.top, box.bottom, cell, text_ends_start=True)
    if not (left.sharp and right.sharp) and bottom.position - top.position > box.height + 2 * cell:
        columns = _lines(picture[top.position : bottom.position], noise)  # a sector widens below its bright part
        wide_left, wide_right = _both_ends(columns, box.left, box.right, cell)
        left, right = left if left.sharp else min(left, wide_left), right if right.sharp else max(right, wide_right)
    return Edges(left, top, right, bottom)


def _lines(band: np.ndarray, noise: float) -> Lines:
    """Describe each column of `band`."""
    samples = np.ascontiguousarray(band[:: max(2, len(band) // _SAMPLES_A_LINE)])
    changes = cv2.absdiff(samples[1:], samples[:-1])

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.reduce(values, 0, cv2.REDUCE_AVG, dtype=cv2.CV_32F)[0]

    capped = cv2.threshold(changes, _MAX_CHANGE + 2 * noise, 0, cv2.THRESH_TRUNC)[1]
    activity = np.maximum(mean(capped) - 1.15 * noise, 0)
    return Lines(activity, changes.max(axis=0) > GLYPH_STEP, mean(samples), 0.3 + 0.4 * noise)


def _both_ends(lines: Lines, start: int, stop: int, cell: int, text_ends_start: bool = False) -> tuple[Edge, Edge]:
    length = len(lines.activity)
    mirrored = _far_end(lines.reversed(), length - stop, length - start, cell, text_ends_start)
    near = Edge(length - mirrored.position, mirrored.sharp, length - mirrored.blank_to)
    return near, _far_end(lines, start, stop, cell, False)


def _far_end(lines: Lines, start: int, stop: int, cell: int, text_ends: bool) -> Edge:
    """Walk outwards from inside the patch [start, stop) to the first line that is not tissue."""
    activity, length = lines.activity, len(lines.activity)
    first = max(stop - max((stop - start) // 4, cell), 4)
    here, level, level_before = activity[first:], lines.level[first:], lines.level[first - 2 : -2]
    before = np.minimum(activity[first - 4 : -4], activity[first - 3 : -3])
    position = np.arange(first, length)
    # Well inside the patch only a gap counts; a bright line there is a caliper or a colour box.
    gap = (here < 0.1 * before) & (level < 100)
    at_rim = position >= stop - 2 * cell
    # JPEG leaves ripples in the margin, so a lesser fall counts where the brightness steps down as well.
    darkens = (level < 0.7 * level_before - 6) & (position >= stop - 4 * cell)
    drops = (at_rim & (here < 0.4 * before)) | (darkens & (here < 0.65 * before))
    # Dark tissue dwindles fast without ending, but then its brightness makes no step.
    steps = np.abs(level - level_before) > 0.6 + 0.3 * level_before
    falls = (before > lines.faintest) & (gap | (drops & (steps | (before > lines.faintest + 1))))
    ends = falls | (at_rim & (here < _STILL))
    # A bright line with tissue behind it is drawn on the view.
    behind = activity[np.minimum(position + 3, length - 1)]
    ends &= (level < level_before + 40) | (behind <= 0.75 * before)
    if text_ends:
        ends |= (position >= stop + 2 * cell) & lines.has_glyph[first:]
    if not ends.any():
        return Edge(length, False, length)
    end = first + int(ends.argmax())
    marks = np.flatnonzero(lines.has_glyph[end:] | (np.abs(lines.level[end:] - lines.level[end]) > 12))
    sharp = bool(falls[end - first] and before[end - first] > 0.5 * activity[max(end - 10, 0)])
    return Edge(end, sharp, end + int(marks[0]) if len(marks) else length)
