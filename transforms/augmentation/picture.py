"""What the augmentations that change only the picture have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform

from busnet.transforms.planes import as_planes, as_volume


class RandPictured(RandomizableTransform, MapTransform):
    """With probability `prob`, changes a (1, width, height) picture on the 0-255 scale."""

    def __init__(self, keys: KeysCollection = "image", *, prob: float) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        self.randomize(None)
        if self._do_transform:
            for key in self.key_iterator(item):
                changed = self.change(as_planes(item[key]).astype(np.float32, order="C"))
                item[key] = as_volume(changed.clip(0, 255).astype(np.float32, copy=False))
        return item

    @abstractmethod
    def change(self, picture: np.ndarray) -> np.ndarray:
        """Take and return (height, width); the argument is a copy."""
