"""The paper's encoder."""

from __future__ import annotations

import torch
from torch import nn

from busnet.networks.blocks import PyramidalResidualUnit


class PyramidalEncoder(nn.Module):
    """Features at strides 1, 2, 4 and 8, from residual units whose widths grow by `growth` each."""

    def __init__(self, in_channels: int, first_width: int = 16, growth: int = 8) -> None:
        super().__init__()
        self.strides = [1, 2, 4, 8]
        self.widths = [first_width + 2 * growth * (level + 1) for level in range(len(self.strides))]
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.MaxPool2d(2) if level else nn.Conv2d(in_channels, first_width, 3, padding=1),
                PyramidalResidualUnit(width - 2 * growth, width - growth),
                PyramidalResidualUnit(width - growth, width),
            )
            for level, width in enumerate(self.widths)
        )

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features
