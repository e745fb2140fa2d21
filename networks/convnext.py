"""The default encoder: ConvNeXt (Liu et al., 2022), whose residual blocks are depthwise separable too."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import torch
from monai.networks.layers import DropPath
from torch import nn
from torch.nn import functional


class ChannelNorm(nn.Module):
    """Layer normalisation over the channels of each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.layer_norm(x.permute(0, 2, 3, 1), [x.shape[1]], self.weight, self.bias, 1e-6).permute(0, 3, 1, 2)


class Perceptron(nn.Module):
    """Two layers at each pixel, then a gain per channel. Run as 1x1 convolutions, which OpenVINO does faster."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(channels, 4 * channels), nn.Linear(4 * channels, channels)

    def forward(self, x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        x = functional.gelu(functional.conv2d(x, self.fc1.weight[:, :, None, None], self.fc1.bias))
        return functional.conv2d(x, (self.fc2.weight * gain[:, None])[:, :, None, None], self.fc2.bias * gain)


class ConvNeXtBlock(nn.Module):
    """A 7x7 filter per channel, then a perceptron per pixel, added to the input."""

    def __init__(self, channels: int, drop_rate: float) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
        self.norm = ChannelNorm(channels)
        self.mlp = Perceptron(channels)
        self.gamma = nn.Parameter(torch.full((channels,), 0.1))
        self.drop = DropPath(drop_rate)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.drop(self.mlp(self.norm(self.conv_dw(x)), self.gamma))


class ConvNeXtEncoder(nn.Module):
    """Features at strides 4, 8, 16 and 32. Parts are named as in timm, whose weights it loads."""

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int] = (40, 80, 160, 320),
        depths: Sequence[int] = (2, 2, 6, 2),
        drop_rate: float = 0.1,
    ) -> None:
        super().__init__()
        self.widths = list(widths)
        self.strides = [4 << level for level in range(len(widths))]
        self.stem = nn.Sequential(nn.Conv2d(in_channels, widths[0], 4, stride=4), ChannelNorm(widths[0]))
        self.stages = nn.ModuleList()
        rates = iter(np.linspace(0, drop_rate, sum(depths)).tolist())
        for level, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            finer = widths[level - 1]
            downsample = [ChannelNorm(finer), nn.Conv2d(finer, width, 2, stride=2)] if level else []
            blocks = [ConvNeXtBlock(width, next(rates)) for _ in range(depth)]
            parts = OrderedDict[str, nn.Module](downsample=nn.Sequential(*downsample), blocks=nn.Sequential(*blocks))
            self.stages.append(nn.Sequential(parts))

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        x = self.stem(x)
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features

    def load_imagenet(self, weights: dict[str, torch.Tensor]) -> None:
        """Take timm's weights for RGB pictures laid out (height, width); ours are grey and (width, height)."""
        adapted = {}
        for name, own in self.state_dict().items():
            weight = weights[name]
            if name == "stem.0.weight":
                weight = weight.sum(1, keepdim=True).expand_as(own) / own.shape[1]
            adapted[name] = weight.transpose(2, 3) if own.ndim == 4 else weight.reshape(own.shape)
        self.load_state_dict(adapted)
