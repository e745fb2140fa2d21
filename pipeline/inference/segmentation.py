"""What the network found in one scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from busnet.pipeline.measurement import Lesion, measure_lesions
from busnet.transforms.scan import Outline, Region, Scan, draw_outlines


@dataclass(eq=False)
class Segmentation:
    """A scan's mask, probabilities and lesions, on the scan's own pixel grid."""

    scan: Scan
    tissue: tuple[Region, ...]
    outlines: tuple[Outline, ...]
    #: 0 when every decision to mark or not was clear, 1 when one was on the threshold.
    uncertainty: float
    restore_probabilities: Callable[[], np.ndarray] = field(repr=False)

    @cached_property
    def mask_frames(self) -> np.ndarray:
        """(frames, height, width), uint8, 1 inside a lesion. Drawn when first read."""
        return draw_outlines(self.outlines, self.scan.pixels.shape)

    @property
    def mask(self) -> np.ndarray:
        """0 or 1 for each pixel: (height, width) for a still, (frames, height, width) for a cine."""
        return _without_lone_frame_axis(self.mask_frames)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The network's lesion probability for each pixel, shaped like `mask`. Computed when first read."""
        return _without_lone_frame_axis(self.restore_probabilities())

    @cached_property
    def lesions(self) -> list[Lesion]:
        """Measured lesions, most confident first."""
        return measure_lesions(self.outlines, pixel_aspect=self.scan.pixel_aspect)


def _without_lone_frame_axis(frames: np.ndarray) -> np.ndarray:
    return frames[0] if len(frames) == 1 else frames
