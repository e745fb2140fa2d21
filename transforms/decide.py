"""From the network's logits to the lesions that are worth marking."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy.special import expit, logit

from busnet.transforms.planes import as_planes
from busnet.transforms.scan import ScanError

#: In logits: a plane's edge lies at least this far below its peak, and a second patch rises at least half as far.
EDGE_DROP = 1.5
#: A plane whose highest logit is below this holds nothing worth weighing.
FAINTEST_PEAK = -7.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A connected patch of one plane, on the network's grid, that may be a lesion."""

    plane: int
    left: int
    top: int
    #: (height, width) logits less the edge's, so that the edge lies at 0, with a margin around the patch.
    level: np.ndarray = field(repr=False)
    peak_logit: float
    confidence: float
    marked: bool


class DecideLesionsd(MapTransform):
    """Find patches of high probability, and mark those whose confidence reaches `min_confidence`.

    Patches end at the probability `threshold`, or lower where the plane's peak is faint: a doubtful lesion has the
    right shape at a lower level, and a fixed threshold would outline only its core.

    A patch's confidence is ``sigmoid(slope * its highest logit + intercept)``; training fits both numbers on
    its validation scans. Reads ``placements``; adds ``candidates``, and ``uncertainty``, which is 1 when some
    patch sits on `min_confidence` and 0 when none is near it.
    """

    def __init__(
        self,
        keys: KeysCollection = "pred",
        *,
        threshold: float = 0.5,
        min_confidence: float = 0.5,
        slope: float = 1.0,
        intercept: float = 0.0,
    ) -> None:
        super().__init__(keys)
        if not (0 < threshold < 1 and 0 < min_confidence < 1):
            raise ValueError("threshold and min_confidence must lie between 0 and 1.")
        self.edge_logit = float(logit(threshold))
        self.min_confidence = min_confidence
        self.slope, self.intercept = slope, intercept

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        candidates: list[Candidate] = []
        for index, (plane, placement) in enumerate(zip(as_planes(item[self.keys[0]]), item["placements"], strict=True)):
            candidates += self._candidates(index, plane[:, : placement.width])
        item["candidates"] = candidates
        item["uncertainty"] = max((self._closeness(each.confidence) for each in candidates), default=0.0)
        return item

    def _candidates(self, index: int, logits: np.ndarray) -> list[Candidate]:
        highest = logits.max()
        if not np.isfinite(highest):
            raise ScanError("the network's output is not a number, so its weights are damaged")
        if highest < FAINTEST_PEAK:
            return []
        edge = min(self.edge_logit, float(highest) - EDGE_DROP)
        level = logits - np.float32(edge)
        _, labels, boxes, _ = cv2.connectedComponentsWithStats((level > 0).view(np.uint8))
        candidates = []
        for label, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), start=1):
            left, top = max(x - 1, 0), max(y - 1, 0)
            box = np.s_[top : y + height + 1, left : x + width + 1]
            own = np.where(labels[box] == label, level[box], -np.abs(level[box]))
            if (rise := float(own.max())) < EDGE_DROP / 2:
                continue
            peak = edge + rise
            confidence = float(expit(self.slope * peak + self.intercept))
            candidates.append(Candidate(index, left, top, own, peak, confidence, confidence >= self.min_confidence))
        return candidates

    def _closeness(self, confidence: float) -> float:
        return min(confidence / self.min_confidence, (1 - confidence) / (1 - self.min_confidence))
