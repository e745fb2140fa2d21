"""Tissue giving way under the probe."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable

from busnet.transforms.planes import as_planes, as_volume

#: Points along each side that move on their own.
KNOTS = 5


class RandWarpd(Randomizable, MapTransform):
    """Bend a (1, width, height) view smoothly. Its knots move with a deviation of up to `strength` of a side."""

    def __init__(self, keys: KeysCollection = ("image", "label"), *, strength: float) -> None:
        MapTransform.__init__(self, keys)
        self.strength = strength

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        height, width = as_planes(item[self.keys[0]]).shape
        moves = self.R.standard_normal((KNOTS, KNOTS, 2)) * self.R.uniform(0, self.strength) * (width, height)
        sources = cv2.resize(moves.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
        rows, columns = np.indices((height, width), np.float32)
        x, y = columns + sources[..., 0], rows + sources[..., 1]
        for key in self.key_iterator(item):
            item[key] = as_volume(cv2.remap(as_planes(item[key]), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))
        return item
