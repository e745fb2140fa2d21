"""The paper trains on ten fixed forms of each image. It does not list them, so these ten are ours."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTrait

from busnet.transforms.augmentation.view import View
from busnet.transforms.planes import as_planes, as_volume


class Form(NamedTuple):
    mirrored: bool = False
    degrees: float = 0
    zoom: float = 1
    gamma: float = 1


TEN_FORMS = (
    Form(),
    Form(mirrored=True),
    Form(degrees=10),
    Form(degrees=-10),
    Form(mirrored=True, degrees=10),
    Form(mirrored=True, degrees=-10),
    Form(zoom=1.2),
    Form(mirrored=True, zoom=0.85),
    Form(gamma=0.7),
    Form(mirrored=True, gamma=1.4),
)


def in_ten_forms(items: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{**item, "form": form} for item in items for form in range(len(TEN_FORMS))]


class FixedFormd(MapTransform, RandomizableTrait):
    """Show the first plane in the form that the item's ``form`` names, as (1, width, height) of `size`.

    Nothing is random; the trait only tells MONAI's caches to stop here.
    """

    def __init__(self, keys: KeysCollection = ("image", "label"), *, size: Sequence[int], mask_key: str = "label"):
        super().__init__(keys)
        self.size, self.mask_key = size, mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        form = TEN_FORMS[item["form"]]
        for key in self.key_iterator(item):
            plane = as_planes(item[key])[0]
            whole = np.array(plane.shape[::-1])
            view = View((whole / 2).tolist(), (whole / form.zoom).tolist(), np.radians(form.degrees), form.mirrored)
            shown = view.of(plane, self.size)
            item[key] = as_volume(shown if key == self.mask_key else 255 * (shown / np.float32(255)) ** form.gamma)
        return item
