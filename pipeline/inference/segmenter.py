"""The door for Python programs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from busnet.pipeline.bundle.config import BundleConfig
from busnet.pipeline.bundle.location import find_bundle
from busnet.pipeline.inference.road import Road
from busnet.pipeline.inference.segmentation import Segmentation


class Segmenter:
    """Outlines lesions with a bundle's weights and settings. One instance serves any number of threads.

    Example::

        result = Segmenter()("scan.dcm")
        result.mask, result.probabilities, result.lesions

    Args:
        model: a training run's folder. By default, the shipped bundle.
        device: by default, a GPU when there is one.
        min_confidence: marks lesions from this confidence up, in place of the bundle's own setting.
        runtime: ``"torch"`` keeps the network in PyTorch on a CPU too.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        device: torch.device | str | None = None,
        min_confidence: float | None = None,
        runtime: str | None = None,
    ) -> None:
        settings = {"device": device, "decision#min_confidence": min_confidence, "runtime": runtime}
        config = BundleConfig(find_bundle(model), {key: value for key, value in settings.items() if value is not None})
        self.road: Road = config["road"]

    def __call__(
        self, image: str | Path | np.ndarray, mm_per_pixel: float | Sequence[float] | None = None
    ) -> Segmentation:
        """Segment a file, or an array shaped (height, width) or (frames, height, width), with or without colour.

        `mm_per_pixel`, a pixel's width or (x, y), serves only where the file gives none.
        """
        return self.road.segment(image, mm_per_pixel)
