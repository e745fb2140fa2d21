"""From patches of speckle to the views of a screen."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from busnet.transforms.scan import Region
from busnet.transforms.screen.dual import split_dual
from busnet.transforms.screen.edges import Edges, find_edges
from busnet.transforms.screen.sector import sector_inside
from busnet.transforms.screen.speckle import Patch, margin_noise, speckle_patches
from busnet.transforms.screen.writing import without_writing

_MIN_SIDE = 64
#: Of the largest view's area. Anything smaller is a thumbnail, a logo or a body mark.
_MIN_SECOND_VIEW = 0.4
#: Of the picture's area. With less, the picture is not understood, and nothing is cut from it.
_MIN_VIEW = 0.02
#: Of a view's height: how much blank screen under fading tissue is taken for shadow.
_SHADOW = 0.15


def find_views(picture: np.ndarray, may_be_dual: bool = True) -> list[Region]:
    """The boxes of tissue in an 8-bit picture, left to right; the whole picture where none stands out.

    A blank screen gives one box with nothing `inside`.
    """
    height, width = picture.shape
    found: list[tuple[Edges, Patch]] = []
    if min(height, width) >= _MIN_SIDE:
        noise = margin_noise(picture)
        for patch in speckle_patches(picture, noise):
            if not any(_overlap(edges.box, patch.box) > 0.8 * _area(patch.box) for edges, _ in found):
                _add(found, find_edges(picture, patch, noise), patch)
    largest = max((_area(edges.box) for edges, _ in found), default=0)
    if largest < _MIN_VIEW * picture.size:
        blank = min(height, width) >= _MIN_SIDE and _is_blank(picture)
        return [Region(0, 0, width, height, inside=np.zeros(picture.shape, bool) if blank else None)]

    found = [(edges, patch) for edges, patch in found if _area(edges.box) >= _MIN_SECOND_VIEW * largest]
    views = [_with_shadows(edges, picture) if len(found) == 1 else edges.box for edges, _ in found]
    if may_be_dual and len(views) == 1 and len(halves := split_dual(picture, views[0])) == 2:
        return halves
    views = [replace(view, inside=sector_inside(picture, view, p)) for view, (_, p) in zip(views, found, strict=True)]
    return sorted(views, key=lambda view: (view.left, view.top))


def _is_blank(picture: np.ndarray) -> bool:
    """Only writing on flat black or white, as on a worksheet. The network would take the black for a cyst."""
    samples = without_writing(picture)[::8, ::8].astype(np.int16)
    across, down = np.abs(np.diff(samples, axis=1))[:-1], np.abs(np.diff(samples, axis=0))[:, :-1]
    return not 45 < np.median(samples) < 200 and bool(np.mean(np.minimum(across, down) > 1) < 0.02)


def _add(found: list[tuple[Edges, Patch]], new: Edges, patch: Patch) -> None:
    for n, (old, old_patch) in enumerate(found):
        if _are_one_view(old, new):
            # A small piece may lengthen a side that fades, but not move one that is plain to see.
            pairs = (old.left, new.left), (old.top, new.top), (old.right, new.right), (old.bottom, new.bottom)
            outermost = zip((min, min, max, max), pairs, strict=True)
            found[n] = Edges(*(pair[0] if pair[0].sharp else pick(pair) for pick, pair in outermost)), old_patch
            return
    found.append((new, patch))


def _are_one_view(a: Edges, b: Edges) -> bool:
    """They overlap, or fade towards each other across a shadow or a cyst."""
    across, down = _shared_lengths(a.box, b.box)
    if across > 0 and down > 0:
        return True
    if down > 0.5 * min(a.box.height, b.box.height):
        first, second = sorted((a, b), key=lambda edges: edges.left)
        return not (first.right.sharp or second.left.sharp)
    if across > 0.5 * min(a.box.width, b.box.width):
        first, second = sorted((a, b), key=lambda edges: edges.top)
        return not (first.bottom.sharp or second.top.sharp)
    return False


def _with_shadows(edges: Edges, picture: np.ndarray) -> Region:
    """Take in the black beyond fading sides: all of it, if the picture starts at the skin and so has no screen."""
    left, top, right, bottom = edges.left, edges.top, edges.right, edges.bottom
    box, (height, width) = edges.box, picture.shape
    if top.position <= 0.02 * height:
        return Region(
            0 if not left.sharp and left.blank_to == 0 else box.left,
            box.top if top.sharp else top.blank_to,
            width if not right.sharp and right.blank_to == width else box.right,
            box.bottom if bottom.sharp else bottom.blank_to,
        )
    if bottom.sharp:
        return box
    # Most scanners draw the darkest tissue a shade off the margin, which shows where it ends.
    levels = picture[box.bottom - 1 : bottom.blank_to + 1, box.left : box.right : 8].mean(axis=1)
    steps = np.flatnonzero(np.abs(np.diff(levels)) > 0.7)
    if len(steps):
        return replace(box, bottom=box.bottom + int(steps[0]))
    return replace(box, bottom=max(box.bottom, min(bottom.blank_to - 4, box.bottom + int(_SHADOW * box.height))))


def _area(box: Region) -> int:
    return box.width * box.height


def _shared_lengths(a: Region, b: Region) -> tuple[int, int]:
    return min(a.right, b.right) - max(a.left, b.left), min(a.bottom, b.bottom) - max(a.top, b.top)


def _overlap(a: Region, b: Region) -> int:
    across, down = _shared_lengths(a, b)
    return max(across, 0) * max(down, 0)
