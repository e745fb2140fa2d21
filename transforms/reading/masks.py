"""Reference outlines, however they were saved, as 0/1 masks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from busnet.transforms.reading.limits import Shape
from busnet.transforms.reading.scans import open_source
from busnet.transforms.scan import ScanError

#: Values up to this are label numbers; above it they are shades.
_MAX_LABEL = 32
#: A smaller change of size is a crop or a border, not another scale.
_MIN_RESCALE = 1.05


def read_mask(paths: str | Path | Sequence[str | Path], shape: Sequence[int] | None = None) -> np.ndarray:
    """The union of one or more mask files, as uint8 0/1 of (frames, height, width).

    `shape` is the scan's. A mask of the same view at another scale is resampled to it; any other misfit is an error.
    """
    paths = [paths] if isinstance(paths, str | Path) else paths
    if not paths and shape is None:
        raise ScanError("no mask file was given")
    union = None if shape is None else np.zeros(shape, np.uint8)
    for path in map(Path, paths):
        try:
            with open_source(path) as source:
                union = np.zeros(source.shape, np.uint8) if union is None else union
                _check_fit(source.shape, union.shape)
                count = 0
                for target, frame in zip(union, source.mask_frames(), strict=False):
                    target |= _resampled(_lesion_pixels(frame), target.shape)
                    count += 1
                if count < len(union):
                    raise ScanError(f"truncated: it holds {count} of its {len(union)} frames")
        except ScanError as error:
            raise ScanError(f"mask {path.name}: {error}") from None
    assert union is not None
    return union


def _check_fit(mask: Shape, scan: tuple[int, ...]) -> None:
    if mask == scan:
        return
    if mask[0] != scan[0]:
        raise ScanError(f"it does not fit its scan: {mask[0]} frames against {scan[0]}")
    (small_height, small_width), (height, width) = sorted((mask[1:], scan[1:]))
    # The same view keeps its proportions, but for the rounding of the smaller picture's sides.
    same_view = abs(small_height * width - small_width * height) <= (width + height) / 2
    if not same_view or height < _MIN_RESCALE * small_height:
        raise ScanError(f"it does not fit its scan: {mask[2]}x{mask[1]} pixels against {scan[2]}x{scan[1]}")


def _resampled(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if mask.shape == shape:
        return mask
    interpolation = cv2.INTER_AREA if mask.shape[0] > shape[0] else cv2.INTER_LINEAR
    return cv2.resize(mask * np.uint8(255), (shape[1], shape[0]), interpolation=interpolation) > 127


def _lesion_pixels(frame: np.ndarray) -> np.ndarray:
    level = _paint_level(frame)
    peak = float(level.max())
    if not np.isfinite(peak):
        raise ScanError("some pixels are NaN or infinite")
    mask = level > (0.5 if peak <= _MAX_LABEL else peak / 2)
    if peak > _MAX_LABEL and np.count_nonzero(level) > np.count_nonzero(mask):
        # A dim shade is a soft edge or JPEG noise, unless it fills an area: then it is a second label.
        shades, window = level.astype(np.float32), np.ones((5, 5), np.uint8)
        filled = (cv2.erode(shades, window) == cv2.dilate(shades, window)) & (shades > peak / 8) & ~mask
        mask |= np.isin(shades, np.unique(shades[filled]))
    if mask[[0, -1]].all() and mask[:, [0, -1]].all():
        raise ScanError("its background is not black, so it is unclear which part is the lesion")
    return mask


def _paint_level(frame: np.ndarray) -> np.ndarray:
    """How strongly each pixel is painted, in whichever colour."""
    if frame.ndim == 2:
        return frame
    channels = frame.shape[2]
    level = frame[..., 0] if channels < 3 else np.maximum(np.maximum(frame[..., 0], frame[..., 1]), frame[..., 2])
    alpha = frame[..., -1]
    if channels not in (2, 4) or alpha.min() == alpha.max():
        return level
    if level.min() == level.max():  # one ink, on a transparent layer
        return alpha
    visible = np.where(alpha > 0, level, 0)
    return visible if visible.any() else level
