"""Intensity normalisation, the same for training and inference."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from busnet.transforms.planes import as_planes, as_volume, with_meta_of

#: In grey levels. Keeps the noise of an empty frame from being stretched into texture.
SMALLEST_DEVIATION = 8.0
#: Tissue has bright echoes. A plane with none this bright was saved dim, as 10 bits in a 16-bit file are.
DIMMEST_WHITE, LARGEST_GAIN = 160, 8


class StandardiseTissued(MapTransform):
    """``(grey - mean) / deviation``, as float32.

    With `typical`, a (mean, deviation) in grey levels, black has one value in every scan, which helps to tell a
    cyst from merely dim tissue; a plane that is dark throughout is brightened first. Without it, each plane is
    measured, so that a scanner's gain does not matter.
    """

    def __init__(self, keys: KeysCollection, *, typical: Sequence[float] | None = None) -> None:
        super().__init__(keys)
        self.typical = typical

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.key_iterator(item):
            planes = as_planes(item[key]).astype(np.float32, order="C")
            for plane in planes.reshape(-1, *planes.shape[-2:]):
                if self.typical:
                    mean, deviation = self.typical
                    if (white := float(plane.max())) < DIMMEST_WHITE:
                        plane *= DIMMEST_WHITE / max(white, DIMMEST_WHITE / LARGEST_GAIN)
                else:
                    mean, deviation = (each.item() for each in cv2.meanStdDev(plane))
                plane -= mean
                plane /= max(deviation, SMALLEST_DEVIATION)
            item[key] = with_meta_of(item[key], as_volume(planes))
        return item
