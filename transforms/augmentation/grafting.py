"""Lesions in other patients' tissue, so that knowing a patient says nothing about whether there is one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import torch


@dataclass
class GraftLesions:
    """With probability `prob`, blends into each scan of a batch another scan's lesion, its rim and its shadow.

    A share `sham_prob` of grafts keep that shape but take a third scan's normal tissue, so that a seam is no
    sign of a lesion. Takes (batch, 1, width, height) under ``image`` and ``label``; draws from PyTorch's generator.
    """

    prob: float = 0.7
    sham_prob: float = 0.35

    def __call__(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        random = np.random.default_rng(int(torch.randint(1 << 31, ())))
        sources = {key: batch[key].numpy()[:, 0] for key in ("image", "label")}
        grafted = {key: planes.copy() for key, planes in sources.items()}
        donors = np.flatnonzero(sources["label"].any(axis=(1, 2)))
        for host in np.flatnonzero(random.random(len(sources["label"])) < self.prob):
            for donor in random.permutation(donors[donors != host])[:3]:
                weight = _graft_shape(sources["label"][donor], random.uniform(0.03, 0.12))
                # No lesion may be cut: a sliver would be taught as a lesion.
                clear = np.flatnonzero(~sources["label"][:, weight > 0].any(axis=1))
                if host in clear:
                    source = random.choice(clear) if random.random() < self.sham_prob else donor
                    for key, planes in grafted.items():
                        planes[host] += weight * (sources[key][source] - planes[host])
                    break
        return {key: torch.from_numpy(planes[:, None]) for key, planes in grafted.items()}


def _graft_shape(label: np.ndarray, rim: float) -> np.ndarray:
    """1 on a (width, height) lesion and below it, fading to 0 across a rim that is a share of the height."""
    below = np.maximum.accumulate(label > 0, axis=1)
    distance = cv2.distanceTransform((~below).view(np.uint8), cv2.DIST_L2, 3)
    return np.clip(1.5 - distance / (rim * label.shape[1]), 0, 1)
