"""Cutting a mask into outlines."""

from __future__ import annotations

import cv2
import numpy as np

from busnet.transforms.scan import Outline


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
