"""Cutting a mask into outlines, and following them through a cine."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

import cv2
import numpy as np

from busnet.transforms.scan import Outline

#: A lesion may go unmarked for this many frames in a row and still be the same lesion.
LONGEST_GAP = 5


def outlines_of(mask_frames: np.ndarray, mm_per_pixel: tuple[float, float] | None = None) -> tuple[Outline, ...]:
    """The 8-connected parts of a (frames, height, width) reference mask, each with confidence 1."""
    outlines = []
    for frame, mask in enumerate(mask_frames):
        marked = (mask != 0).view(np.uint8)
        left, top, width, height = cv2.boundingRect(marked)
        if not width:
            continue
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(marked[top : top + height, left : left + width])
        for label, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), start=1):
            part = labels[y : y + height, x : x + width] == label
            outlines.append(Outline(frame, left + x, top + y, part, 1.0, mm_per_pixel))
    return tuple(outlines)


def link_across_frames(outlines: Iterable[Outline]) -> list[list[Outline]]:
    """Group outlines by lesion: each joins the one on a recent frame that it overlaps best, if any.

    So a lesion that breaks into pieces stays one, and two that touch for a moment stay two.
    """
    tracks: list[list[Outline]] = []
    recent: deque[tuple[Outline, list[Outline]]] = deque()
    frame_of = attrgetter("frame")
    for frame, on_frame in groupby(sorted(outlines, key=frame_of), frame_of):
        while recent and frame - recent[0][0].frame > LONGEST_GAP + 1:
            recent.popleft()
        earlier = list(recent)
        for outline in on_frame:
            best, track = 0.0, []
            for other, its_track in earlier:
                if (overlap := _intersection_over_union(outline, other)) > best:
                    best, track = overlap, its_track
            if not track:
                tracks.append(track)
            track.append(outline)
            recent.append((outline, track))
    return tracks


def _intersection_over_union(a: Outline, b: Outline) -> float:
    down, right = b.top - a.top, b.left - a.left
    part_a, part_b = a.mask[max(down, 0) :, max(right, 0) :], b.mask[max(-down, 0) :, max(-right, 0) :]
    height, width = map(min, part_a.shape, part_b.shape)
    shared = np.count_nonzero(part_a[:height, :width] & part_b[:height, :width])
    return shared / (np.count_nonzero(a.mask) + np.count_nonzero(b.mask) - shared) if shared else 0.0
