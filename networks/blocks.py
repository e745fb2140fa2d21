"""The paper's convolutional building blocks."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional


class SeparableConv(nn.Sequential):
    """One 3x3 filter per input channel, then a 1x1 convolution across channels."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(
            nn.Conv2d(in_channels, in_channels, 3, padding=1, groups=in_channels, bias=False),
            nn.Conv2d(in_channels, out_channels, 1, bias=False),
        )


class Projection(nn.Sequential):
    """A normalised 1x1 convolution that brings features to a given width."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(nn.Conv2d(in_channels, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels))


class PyramidalResidualUnit(nn.Module):
    """``F(x) + H(x)``, where ``F`` is two separable convolutions.

    ``H`` is the identity. A widening unit pads it with zero channels; a narrowing one has to project.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.LeakyReLU(0.1),
            nn.BatchNorm2d(in_channels),
            SeparableConv(in_channels, out_channels),
            nn.BatchNorm2d(out_channels),
            nn.LeakyReLU(0.1),
            SeparableConv(out_channels, out_channels),
            nn.BatchNorm2d(out_channels),
        )
        self.shortcut = Projection(in_channels, out_channels) if out_channels < in_channels else nn.Identity()
        self.added_channels = max(out_channels - in_channels, 0)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shortcut = self.shortcut(x)
        if self.added_channels > 0:
            shortcut = functional.pad(shortcut, [0, 0, 0, 0, 0, self.added_channels])
        return self.residual(x) + shortcut


class DenseBottleneck(nn.Module):
    """Residual units in a row, each fed the input and every earlier unit's output."""

    def __init__(self, in_channels: int, channels: int, depth: int = 3) -> None:
        super().__init__()
        self.entry = Projection(in_channels, channels)
        self.units = nn.ModuleList(PyramidalResidualUnit(channels * (n + 1), channels) for n in range(depth))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = [self.entry(x)]
        for unit in self.units:
            features.append(unit(torch.cat(features, dim=1)))
        return features[-1]
