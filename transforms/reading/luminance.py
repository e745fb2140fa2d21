"""Any colours and bit depth to 8-bit BT.601 luminance, by one rule for every format."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from busnet.transforms.reading.limits import Shape
from busnet.transforms.scan import ScanError

#: Resampling overshoots a scale by a little; that does not make it the next larger one.
_OVERSHOOT = 1.25


def stack_luminance(frames: Callable[[], Iterable[np.ndarray]], shape: Shape, bits: int = 16) -> np.ndarray:
    """Gather grey, RGB or RGBA frames into one uint8 array of `shape`, holding one source frame at a time.

    Frames deeper than 8 bits are gone through twice, so that all share a scale. `bits` is the declared depth.
    """
    pixels = np.empty(shape, np.uint8)
    to_8_bits, count = None, 0
    for frame in frames():
        if frame.shape[:2] != shape[1:]:
            raise ScanError("damaged: a frame is not of the size that the header gives")
        if frame.dtype != np.uint8:
            to_8_bits = to_8_bits or _scale_for(frames() if shape[0] > 1 else [frame], bits)
            frame = to_8_bits(_without_alpha(frame))
        grey = _grey(frame)
        if shape[0] == 1:
            return np.require(grey, requirements=["C", "W"])[None]
        pixels[count] = grey
        count += 1
        if count == shape[0]:
            return pixels
    raise ScanError(f"truncated: it holds {count} of its {shape[0]} frames")


def _without_alpha(frame: np.ndarray) -> np.ndarray:
    if frame.ndim == 2:
        return frame
    return frame[..., :3] if frame.shape[2] >= 3 else frame[..., 0]


def _grey(frame: np.ndarray) -> np.ndarray:
    if frame.ndim == 3 and frame.shape[2] >= 3:
        return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY if frame.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)
    return _without_alpha(frame)


def _scale_for(frames: Iterable[np.ndarray], bits: int) -> Callable[[np.ndarray], np.ndarray]:
    """Choose the scale from the values, because a 16-bit container says nothing of the 8 or 12 bits inside."""
    ranges = []
    for frame in map(_without_alpha, frames):
        if frame.dtype.kind not in "buif":
            raise ScanError(f"pixels of type {frame.dtype} are not brightness values")
        ranges.append((float(frame.min()), float(frame.max())))
    if not np.isfinite(ranges).all():
        raise ScanError("some pixels are NaN or infinite")
    low, high = float(np.min(ranges)), float(np.max(ranges))

    def linear(offset: float, gain: float, rounding: float) -> Callable[[np.ndarray], np.ndarray]:
        return lambda values: ((values.astype(np.float32) - offset) * gain + rounding).clip(0, 255).astype(np.uint8)

    if low >= (1 - _OVERSHOOT) * high:
        if frame.dtype.kind in "bf" and high <= _OVERSHOOT:
            return linear(0, 255, 0.5)
        if high <= 255 * _OVERSHOOT:
            return linear(0, 1, 0.5)
        for depth in (12, 16) if bits >= 16 else (bits,):
            if high <= 2**depth * _OVERSHOOT:
                # Dropping the low bits undoes both ways of widening: shifting, and scaling to the full range.
                return linear(0, 2.0 ** (8 - depth), 0)
    return linear(low, 255 / ((high - low) or 1), 0.5)  # signed or standardised values have no scale of their own
