"""MONAI's axis order and OpenCV's, as views of the same memory."""

from __future__ import annotations

import numpy as np
import torch
from monai.data import MetaTensor


def as_planes(volume: np.ndarray | torch.Tensor) -> np.ndarray:
    """(1, width, height, planes) as (planes, height, width); (1, width, height) as (height, width)."""
    array = volume.as_subclass(torch.Tensor).numpy(force=True) if isinstance(volume, torch.Tensor) else volume
    return array[0].T


def as_volume(planes: np.ndarray) -> np.ndarray:
    """The inverse of `as_planes`."""
    return planes.T[None]


def with_meta_of(source: np.ndarray | torch.Tensor, volume: np.ndarray) -> np.ndarray | torch.Tensor:
    """`volume` with `source`'s metadata, if it has any. MONAI Label places its result by that."""
    if not isinstance(source, MetaTensor):
        return volume
    tensor = torch.from_numpy(volume).as_subclass(MetaTensor)  # The constructor would copy the pixels.
    tensor.__dict__.update(source.__dict__, _meta=dict(source.meta))
    return tensor
