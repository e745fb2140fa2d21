"""Find the tissue in a scanner's screen."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from busnet.transforms.scan import Region, Scan


def find_tissue(scan: Scan) -> tuple[Region, ...]:
    _, height, width = scan.pixels.shape
    regions = scan.regions or (Region(0, 0, width, height),)
    return tuple(replace(region, mm_per_pixel=region.mm_per_pixel or scan.mm_per_pixel) for region in regions)


class FindTissued(MapTransform):
    """Set ``data["tissue"]`` to the tissue regions of ``data["scan"]``, which `LoadUltrasoundd` made from `keys`."""

    def __init__(self, keys: KeysCollection = "image") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, "tissue": find_tissue(data["scan"])}
