"""Find the tissue in a scanner's screen, so that nothing else is segmented or shown."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from busnet.transforms.scan import Region, Scan
from busnet.transforms.screen import find_views

_CINE_SAMPLES = 8


def find_tissue(scan: Scan) -> tuple[Region, ...]:
    """The boxes of tissue, left to right: at least one, two for a dual view, and the same for all frames.

    They lie within the regions that the file declares, if it declares any, and keep those regions' millimetres.
    """
    frames, height, width = scan.pixels.shape
    # The probe may be off the skin in any one frame, so take the brightest of several.
    sampled = scan.pixels[:: -(-frames // _CINE_SAMPLES)]
    picture = sampled[0] if frames == 1 else np.max(sampled, axis=0)
    return tuple(
        replace(
            view,
            left=region.left + view.left,
            top=region.top + view.top,
            right=region.left + view.right,
            bottom=region.top + view.bottom,
            mm_per_pixel=region.mm_per_pixel or scan.mm_per_pixel,
        )
        for region in scan.regions or (Region(0, 0, width, height),)
        for view in find_views(picture[region.slices], may_be_dual=len(scan.regions) < 2)
    )


class FindTissued(MapTransform):
    """Set ``data["tissue"]`` to the tissue regions of ``data["scan"]``, which `LoadUltrasoundd` made from `keys`."""

    def __init__(self, keys: KeysCollection = "image") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, "tissue": find_tissue(data["scan"])}
