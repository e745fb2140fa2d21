"""One scan's way from file to mask."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import nn

from busnet.pipeline.inference.inferer import PlaneInferer
from busnet.pipeline.inference.segmentation import Segmentation
from busnet.transforms.restore import restore_probabilities


@dataclass
class Road:
    """The four parts of ``inference.json``, run in the order in which MONAI Label runs them."""

    preprocessing: Callable[..., Any]
    inferer: PlaneInferer
    network: nn.Module
    postprocessing: Callable[..., Any]

    def segment(self, image: Any, mm_per_pixel: Any = None, *, alone: bool = True) -> Segmentation:
        item = apply_steps(self.preprocessing, {"image": image, "mm_per_pixel": mm_per_pixel, "outlines_only": True})
        # The network's input is let go before the outlines are made, to keep a long cine's peak memory down.
        item["pred"] = self.inferer.logits(item.pop("image"), self.network, alone=alone)
        item = apply_steps(self.postprocessing, item)
        scan = item["scan"]
        return Segmentation(
            scan=scan,
            tissue=item["tissue"],
            outlines=tuple(item["outlines"]),
            uncertainty=item["uncertainty"],
            restore_probabilities=partial(restore_probabilities, item["logits"], item["placements"], scan.pixels.shape),
        )


def apply_steps(compose: Any, item: Mapping[str, Any]) -> dict[str, Any]:
    # Calling a Compose would bury a bad file's cause under "applying transform", and log the item.
    for transform in compose.transforms:
        item = transform(item)
    return dict(item)
