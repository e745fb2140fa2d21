"""The first step of the road: a scan and its reference mask as MONAI tensors."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from busnet.transforms.reading import read_mask, read_scan, scan_from_array
from busnet.transforms.reading.spacing import checked_spacing, with_spacing
from busnet.transforms.scan import Scan


class LoadUltrasoundd(MapTransform):
    """Load a path, an array or a `Scan` as 8-bit luminance of shape (1, W, H, frames), and set ``data["scan"]``.

    The tensor is a view of the scan's pixels. ``meta["mm_per_pixel"]`` is (x, y), or NaN twice when unknown.

    Args:
        mm_per_pixel: a pixel's width, or (x, y), for files that give none. ``data["mm_per_pixel"]`` wins over it.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        mm_per_pixel: float | Sequence[float] | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.mm_per_pixel = checked_spacing(mm_per_pixel) or None

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        spacing = data.get("mm_per_pixel")
        for key in self.key_iterator(data):
            scan = with_spacing(_as_scan(data[key]), self.mm_per_pixel if spacing is None else spacing)
            data[key], data["scan"] = _as_tensor(scan.pixels, scan), scan
        return data


class LoadMaskd(MapTransform):
    """Load a mask as uint8 0/1 on the grid of ``data["scan"]``, shaped (1, W, H, frames).

    The value is a path, a list of paths (their union), or None or [] for a scan that is declared normal.
    """

    def __init__(self, keys: KeysCollection = "label", allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            scan = data["scan"]
            data[key] = _as_tensor(read_mask([] if data[key] is None else data[key], scan.pixels.shape), scan)
        return data


def _as_scan(value: Any) -> Scan:
    if isinstance(value, Scan):
        return value
    return read_scan(os.fspath(value)) if isinstance(value, str | os.PathLike) else scan_from_array(value)


def _as_tensor(frames: np.ndarray, scan: Scan) -> MetaTensor:
    meta = {
        # NaN, because None cannot be collated into a batch.
        "mm_per_pixel": scan.mm_per_pixel or (np.nan, np.nan),
        "spatial_shape": np.array(frames.shape[::-1]),
        "original_affine": scan.affine,
        "affine": torch.from_numpy(scan.affine.copy()),
        "original_channel_dim": np.nan,
        "space": "RAS",
        "filename_or_obj": str(scan.path or ""),
    }
    return MetaTensor(torch.from_numpy(frames.T[None]), meta=meta)
