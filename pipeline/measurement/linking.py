"""Following lesions through a cine."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

import numpy as np

from busnet.transforms.scan import Outline

#: A lesion may go unmarked, or fall into pieces, for this many frames in a row and still be one lesion.
LONGEST_LAPSE = 5

_frame_of = attrgetter("frame")


def link_across_frames(outlines: Iterable[Outline]) -> list[list[Outline]]:
    """Group outlines by lesion, each group in frame order.

    A lesion that falls into pieces for a moment stays one, and two that touch for a moment stay two, wherever
    in the cine that happens.
    """
    tracks, contacts = _follow(outlines)
    sizes = [(sum(np.count_nonzero(outline.mask) for outline in track), n) for n, track in enumerate(tracks)]
    pieces = [n for _, n in sorted(sizes) if contacts[n] and _longest_run(tracks[n]) <= LONGEST_LAPSE]
    for piece in pieces:  # Smallest first, so that a piece of a piece ends in the whole.
        if larger := [(overlap, n) for overlap, n in contacts[piece] if sizes[n] > sizes[piece]]:
            tracks[max(larger)[1]] += tracks[piece]
            tracks[piece] = []
    return [sorted(track, key=_frame_of) for track in tracks if track]


def _follow(outlines: Iterable[Outline]) -> tuple[list[list[Outline]], dict[int, list[tuple[float, int]]]]:
    """Tracks with at most one outline a frame and, for each, the overlaps and numbers of the others that it met."""
    tracks: list[list[Outline]] = []
    contacts = defaultdict(list)
    recent: deque[tuple[Outline, int]] = deque()
    for frame, group in groupby(sorted(outlines, key=_frame_of), _frame_of):
        while recent and frame - recent[0][0].frame > LONGEST_LAPSE + 1:
            recent.popleft()
        on_frame = list(group)
        overlaps = [
            (overlap, index, track)
            for index, outline in enumerate(on_frame)
            for earlier, track in recent
            if (overlap := _intersection_over_union(outline, earlier))
        ]
        track_of: dict[int, int] = {}
        for _, index, track in sorted(overlaps, reverse=True):
            if index not in track_of and track not in track_of.values():
                track_of[index] = track
        for index, outline in enumerate(on_frame):
            if index not in track_of:
                track_of[index] = len(tracks)
                tracks.append([])
            tracks[track_of[index]].append(outline)
            recent.append((outline, track_of[index]))
        for overlap, index, track in overlaps:
            if track != track_of[index]:
                contacts[track].append((overlap, track_of[index]))
                contacts[track_of[index]].append((overlap, track))
    return tracks, contacts


def _longest_run(track: list[Outline]) -> int:
    """The most frames in a row on which `track` is outlined."""
    return max(len(list(run)) for _, run in groupby(outline.frame - n for n, outline in enumerate(track)))


def _intersection_over_union(a: Outline, b: Outline) -> float:
    down, right = b.top - a.top, b.left - a.left
    if not (-b.mask.shape[0] < down < a.mask.shape[0] and -b.mask.shape[1] < right < a.mask.shape[1]):
        return 0.0
    part_a, part_b = a.mask[max(down, 0) :, max(right, 0) :], b.mask[max(-down, 0) :, max(-right, 0) :]
    height, width = map(min, part_a.shape, part_b.shape)
    shared = np.count_nonzero(part_a[:height, :width] & part_b[:height, :width])
    return float(shared / (np.count_nonzero(a.mask) + np.count_nonzero(b.mask) - shared))
