"""Results made from a given mask, for testing what comes after the network."""

import cv2
import numpy as np

from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.measurement import outlines_of


def segmentation_of(scan, mask):
    """As if the network had marked `mask`, (frames, height, width) of 0 and 1, on `scan`."""
    return Segmentation(scan, (), outlines_of(mask, scan.mm_per_pixel), 0.0, lambda: mask.astype(np.float32))


def two_lesions(frames, height, width):
    """A mask with no symmetry: a slanting ellipse on every frame, and a block in a corner of the last."""
    mask = np.zeros((frames, height, width), np.uint8)
    for n, frame in enumerate(mask):
        cv2.ellipse(frame, (width // 3 + n % 7, height // 3), (width // 5, height // 8 + n % 2), 25, 0, 360, 1, -1)
    mask[-1, -7:, -4:] = 1
    return mask
