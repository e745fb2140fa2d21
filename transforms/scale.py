"""Bringing the tissue to the size that the network knows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from busnet.transforms.planes import as_planes, as_volume, with_meta_of
from busnet.transforms.scan import Region, ScanError

#: Tissue this many times wider than deep is a strip of something else; panoramas reach about 15.
WIDEST_ASPECT = 60


@dataclass(frozen=True)
class Placement:
    """Says that a plane holds `region` of source frame `frame` in its first `width` columns."""

    frame: int
    region: Region
    width: int


def resize(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = width * height < picture.size
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


class ScaleTissued(MapTransform):
    """Cut out every tissue region of every frame and scale it to the window's height.

    An ordinary frame is stretched or squeezed, by `max_stretch` at most, to fill one window. A wider one keeps
    its true shape and so takes several. A narrower one is padded on the right.

    Reads ``scan`` and ``tissue``. Each key becomes uint8 (1, width, height, planes), one plane for each region
    of each frame, and ``placements`` says where the planes came from. A mask, given under `mask_key`, becomes
    the share of each pixel that is lesion, from 0 to 255.
    """

    def __init__(
        self, keys: KeysCollection, *, window: Sequence[int], max_stretch: float = 1.6, mask_key: str = "label"
    ) -> None:
        super().__init__(keys)
        self.window_width, self.height = window
        self.max_stretch = max_stretch
        self.mask_key = mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        scan = item["scan"]
        widths = [self._scaled_width(region, scan.pixel_aspect) for region in item["tissue"]]
        placements = item["placements"] = [
            Placement(frame, region, width)
            for frame in range(len(scan.pixels))
            for region, width in zip(item["tissue"], widths, strict=True)
        ]
        for key in self.key_iterator(item):
            frames = as_planes(item[key])
            planes = np.zeros((len(placements), self.height, max(self.window_width, *widths)), np.uint8)
            with ThreadPoolExecutor(cv2.getNumThreads()) as pool:  # It starts no thread for a still.
                each = pool.map if len(frames) > 1 else map
                list(each(partial(self._fill, frames, key == self.mask_key), planes, placements))
            item[key] = with_meta_of(item[key], as_volume(planes))
        return item

    def _fill(self, frames: np.ndarray, is_mask: bool, plane: np.ndarray, placement: Placement) -> None:
        tissue = frames[placement.frame][placement.region.slices]
        if placement.region.inside is not None:
            tissue = tissue * placement.region.inside
        if is_mask:
            tissue = tissue * np.uint8(255)
        plane[:, : placement.width] = resize(tissue, placement.width, self.height)

    def _scaled_width(self, region: Region, pixel_aspect: float) -> int:
        if region.mm_per_pixel:
            pixel_aspect = region.mm_per_pixel[1] / region.mm_per_pixel[0]
        aspect = region.width / (region.height * pixel_aspect)
        if aspect > WIDEST_ASPECT:
            raise ScanError(f"the tissue is {aspect:.0f} times wider than deep; the limit is {WIDEST_ASPECT}")
        true_width = aspect * self.height
        if true_width > self.window_width * self.max_stretch:
            return round(true_width)
        return max(1, min(self.window_width, round(true_width * self.max_stretch)))
