"""What every format's reader offers."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np

from busnet.transforms.reading.limits import Shape
from busnet.transforms.scan import Scan


class Source(Protocol):
    """An open file whose header has been read and found within the limits."""

    shape: Shape

    def scan(self, path: Path) -> Scan: ...

    def mask_frames(self) -> Iterable[np.ndarray]:
        """Unscaled frames: (height, width), or (height, width, channels) with alpha last where there are 2 or 4."""
        ...
