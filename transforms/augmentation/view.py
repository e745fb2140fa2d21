"""Geometry: what the probe would show if it were held a little differently."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable

from busnet.transforms.planes import as_planes, as_volume
from busnet.transforms.scale import resize


@dataclass(frozen=True)
class View:
    """A window onto a plane: its centre and extent in the plane's pixels, tilted by `angle` radians."""

    centre: Sequence[float]
    extent: Sequence[float]
    angle: float = 0.0
    mirrored: bool = False

    def of(self, plane: np.ndarray, size: Sequence[int]) -> np.ndarray:
        """Resample a (height, width) plane to `size`. Tissue continues past an edge as its own reflection."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        steps = np.divide(self.extent, size) * (-1 if self.mirrored else 1, 1)
        linear = np.array([[cos, -sin], [sin, cos]]) * steps
        offset = np.subtract(self.centre, 0.5) - linear @ (np.subtract(size, 1) / 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(plane, np.c_[linear, offset], tuple(size), flags=flags, borderMode=cv2.BORDER_REFLECT)


class RandViewd(Randomizable, MapTransform):
    """Take one (1, width, height) window from one plane of (1, width, height, planes): zoomed, tilted, mirrored.

    Never upside down, since shadows fall away from the probe. A view keeps the lesion in sight, except that with
    probability `beside_prob` it shows only the tissue next to it. That gives normal pictures from every scanner,
    so that the scanner cannot stand in for the diagnosis.
    """

    def __init__(
        self,
        keys: KeysCollection = ("image", "label"),
        *,
        size: Sequence[int],
        zoom: Sequence[float] = (0.85, 1.7),
        max_degrees: float = 12,
        beside_prob: float = 0.12,
        mask_key: str = "label",
    ) -> None:
        MapTransform.__init__(self, keys)
        self.size, self.zoom, self.max_degrees = np.array(size), zoom, max_degrees
        self.beside_prob, self.mask_key = beside_prob, mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        masks = as_planes(item[self.mask_key])
        # People outline a few frames of a cine, or one half of a dual view. The rest is not known to be normal.
        outlined = np.flatnonzero(masks.any(axis=(1, 2))) if len(masks) > 1 else ()
        plane = self.R.choice(outlined if len(outlined) else len(masks))
        view = self.draw_view(np.ascontiguousarray(masks[plane]))
        for key in self.key_iterator(item):
            item[key] = as_volume(view.of(as_planes(item[key])[plane], self.size.tolist()))
        return item

    def draw_view(self, mask: np.ndarray) -> View:
        whole = np.array(mask.shape[::-1], float)
        x, y, width, height = cv2.boundingRect(mask)
        lesion_low, lesion_high = np.array([x, y]), np.array([x + width, y + height])
        low, high = np.zeros(2), whole.copy()
        # Half of the views stay near the scale that inference uses.
        zoom = np.exp(self.R.uniform(*np.log(self.zoom)) * (1 if self.R.rand() < 0.5 else 0.3))
        extent = self.size / zoom * np.exp(self.R.uniform(-0.12, 0.12, 2))
        angle, mirrored = np.radians(self.R.triangular(-1, 0, 1) * self.max_degrees), self.R.rand() < 0.5

        gap = 0.05 * self.size[0]
        room = max(x, whole[0] - x - width) - gap
        if width and room > 0.36 * self.size[0] and self.R.rand() < self.beside_prob:
            extent[0] = min(extent[0], room)
            extent[1] = min(extent[1], 1.5 * extent[0])
            left = 0 if x > whole[0] - x - width else whole[0] - extent[0]
            return View((left + extent[0] / 2, extent[1] / 2), extent.tolist(), 0, mirrored)

        if width:
            extent = np.maximum(extent, np.minimum(1.15 * (lesion_high - lesion_low), self.size))
            low, high = np.maximum(low, lesion_high - extent), np.minimum(high, lesion_low + extent)
        centre = self.R.uniform(low + extent / 2, high - extent / 2) + self.R.uniform(-0.04, 0.04, 2) * extent
        # Above the skin there is no tissue to reflect.
        centre[1] = max(centre[1], extent[1] / 2)
        return View(centre.tolist(), extent.tolist(), angle, mirrored)


class ShrinkToWindowd(MapTransform):
    """Bring a view, cut at a finer grain, down to the window. The mask becomes float32 shares from 0 to 1."""

    def __init__(self, keys: KeysCollection = ("image", "label"), *, window: Sequence[int], mask_key: str = "label"):
        super().__init__(keys)
        self.window, self.mask_key = window, mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.key_iterator(item):
            plane = resize(as_planes(item[key]), *self.window)
            item[key] = as_volume(plane / np.float32(255) if key == self.mask_key else plane)
        return item
