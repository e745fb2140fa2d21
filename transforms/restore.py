"""Back from the network's grid onto the source's own pixels."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy.special import expit

from busnet.transforms.decide import Candidate
from busnet.transforms.planes import as_planes, as_volume, with_meta_of
from busnet.transforms.scale import Placement
from busnet.transforms.scan import Outline, draw_outlines


class RestoreToSourced(MapTransform):
    """Draw the marked ``candidates`` on the source's grid, with smooth edges and no holes.

    The key becomes a uint8 0/1 map (1, width, height, frames) and its logits move to ``logits``. Adds
    ``outlines``. Only a lesion's box is resampled, so the cost follows the lesion and not the frame.
    With ``outlines_only`` in the data, the key is dropped instead: a long cine's map is as large as the scan.
    """

    def __init__(self, keys: KeysCollection = "pred", *, source_key: str = "image") -> None:
        super().__init__(keys)
        self.source_key = source_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        logits = item["logits"] = as_planes(item[self.keys[0]])
        marked = [candidate for candidate in item["candidates"] if candidate.marked]
        outlines = item["outlines"] = trace_outlines(marked, item["placements"], logits.shape[1])
        if item.get("outlines_only"):
            del item[self.keys[0]]
        else:
            mask = draw_outlines(outlines, item["scan"].pixels.shape)
            item[self.keys[0]] = with_meta_of(item[self.source_key], as_volume(mask))
        return item


def trace_outlines(
    candidates: Sequence[Candidate], placements: Sequence[Placement], plane_height: int
) -> list[Outline]:
    """Each candidate on the source's grid, but for those that cover no pixel of tissue there."""
    outlines = (_outline(candidate, placements[candidate.plane], plane_height) for candidate in candidates)
    return [outline for outline in outlines if outline]


def _outline(candidate: Candidate, placement: Placement, plane_height: int) -> Outline | None:
    region = placement.region
    zoom_x, zoom_y = region.width / placement.width, region.height / plane_height
    height, width = candidate.level.shape
    left, top = math.floor(candidate.left * zoom_x), math.floor(candidate.top * zoom_y)
    right = min(math.ceil((candidate.left + width) * zoom_x), region.width)
    bottom = min(math.ceil((candidate.top + height) * zoom_y), region.height)
    columns = (np.arange(left, right) + 0.5) / zoom_x - 0.5 - candidate.left
    rows = (np.arange(top, bottom) + 0.5) / zoom_y - 0.5 - candidate.top
    level = _rows_at(np.ascontiguousarray(_rows_at(candidate.level.T, columns).T), rows)
    marked = (level > 0).view(np.uint8)
    edges, _ = cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(marked, edges, -1, (1,), cv2.FILLED)
    if region.inside is not None:
        marked &= region.inside[top:bottom, left:right]
    x, y, width, height = cv2.boundingRect(marked)
    if not width:
        return None
    tight = marked[y : y + height, x : x + width].astype(bool)
    position = region.left + left + x, region.top + top + y
    return Outline(placement.frame, *position, tight, candidate.confidence, region.mm_per_pixel)


def _rows_at(level: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Linear interpolation. OpenCV 4, which MONAI Label needs, rounds positions, and would move edge pixels."""
    positions = positions.clip(0, len(level) - 1)
    above = positions.astype(np.intp)
    rows = np.diff(level, axis=0, append=level[-1:])[above]
    rows *= (positions - above).astype(np.float32)[:, None]
    rows += level[above]
    return rows


def restore_probabilities(logits: np.ndarray, placements: Sequence[Placement], shape: Sequence[int]) -> np.ndarray:
    """The network's probabilities as float32 (frames, height, width); 0 outside the tissue."""
    probabilities = np.zeros(shape, np.float32)
    for plane, placement in zip(logits, placements, strict=True):
        region = placement.region
        restored = expit(cv2.resize(plane[:, : placement.width], (region.width, region.height)))
        probabilities[placement.frame][region.slices] = restored if region.inside is None else restored * region.inside
    return probabilities
