"""What training minimises."""

from __future__ import annotations

import torch
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional

#: Logits are divided by this before they are compared with a teacher's, so that its doubts count.
TEMPERATURE = 3


class LesionLoss(nn.Module):
    """Cross-entropy on every pixel, Dice on the scans with a lesion, and a term on each scan's highest logits.

    A patch is marked or not by its peak, so the last term asks for a high peak inside the lesion and for none
    in the tissue well away from it. Dice alone never learns to leave a normal scan empty.

    `target` is the mask. A second channel, if there is one, holds a teacher's logits to imitate as well.
    """

    def __init__(self, peak_weight: float = 0.15) -> None:
        super().__init__()
        self.peak_weight = peak_weight
        self.dice = DiceLoss(sigmoid=True, smooth_nr=1, smooth_dr=1, reduction="none")

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        target, taught = target[:, :1], target[:, 1:]
        coarse_logits, coarse_target = functional.avg_pool2d(logits, 4), functional.avg_pool2d(target, 4)
        inside = coarse_target > 0.25
        near = functional.max_pool2d(coarse_target, 11, stride=1, padding=5) > 0
        has_lesion = inside.flatten(1).any(1).float()

        def mean_over_lesions(losses: torch.Tensor) -> torch.Tensor:
            return (losses.flatten() * has_lesion).sum() / has_lesion.sum().clamp(min=1)

        def peak(where: torch.Tensor) -> torch.Tensor:
            return coarse_logits.masked_fill(~where, -20).flatten(1).amax(1)

        peaks = mean_over_lesions(functional.softplus(-peak(inside))) + functional.softplus(peak(~near)).mean()
        pixels = functional.binary_cross_entropy_with_logits(logits, target)
        loss = pixels + mean_over_lesions(self.dice(logits, target)) + self.peak_weight * peaks
        return loss + _divergence(logits, taught) if taught.numel() else loss


def _divergence(logits: torch.Tensor, taught: torch.Tensor) -> torch.Tensor:
    """Kullback-Leibler, softened as in Hinton et al. (2015)."""
    logits, taught = logits / TEMPERATURE, taught / TEMPERATURE
    wanted, cross_entropy = taught.sigmoid(), functional.binary_cross_entropy_with_logits
    return TEMPERATURE**2 * (cross_entropy(logits, wanted) - cross_entropy(taught, wanted))
