"""Intensity normalisation, the same for training and inference."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import cv2
import numpy as np
from monai.transforms import MapTransform

from busnet.transforms.planes import as_planes, as_volume, with_meta_of

#: In grey levels. Keeps the noise of an empty frame from being stretched into texture.
SMALLEST_DEVIATION = 8.0


class StandardiseTissued(MapTransform):
    """Give each plane mean 0 and deviation 1, as float32, so that a scanner's gain does not matter."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.key_iterator(item):
            planes = as_planes(item[key]).astype(np.float32, order="C")
            for plane in planes.reshape(-1, *planes.shape[-2:]):
                mean, deviation = cv2.meanStdDev(plane)
                plane -= mean.item()
                plane /= max(deviation.item(), SMALLEST_DEVIATION)
            item[key] = with_meta_of(item[key], as_volume(planes))
        return item
