"""BUS-Net (Arora and Raman, 2023)."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from monai.utils import look_up_option
from torch import nn
from torch.nn import functional

from busnet.networks.blocks import DenseBottleneck, Projection, PyramidalResidualUnit
from busnet.networks.convlstm import BConvLSTM, Concatenation
from busnet.networks.convnext import ConvNeXtEncoder
from busnet.networks.pyramidal import PyramidalEncoder

ENCODERS = {"convnext_atto": ConvNeXtEncoder, "pyramidal": PyramidalEncoder}
SKIP_FUSIONS = {"bconvlstm": BConvLSTM, "concatenation": Concatenation}


class DecoderLevel(nn.Module):
    """Doubles the resolution, joins the encoder's features of that size, and refines the result."""

    def __init__(self, coarse_channels: int, skip_channels: int, channels: int, skip_fusion: str) -> None:
        super().__init__()
        self.from_coarse = Projection(coarse_channels, channels)
        self.from_skip = Projection(skip_channels, channels)
        self.fuse = look_up_option(skip_fusion, SKIP_FUSIONS)(channels)
        self.refine = PyramidalResidualUnit(channels, channels)

    def forward(self, coarse: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        upsampled = functional.interpolate(self.from_coarse(coarse), scale_factor=2.0, mode="bilinear")
        return self.refine(upsampled + self.fuse(self.from_skip(skip), upsampled))


class BUSNet(nn.Module):
    """A residual encoder, a dense bottleneck, and a residual decoder with a bi-directional ConvLSTM at each skip.

    Takes (batch, in_channels, width, height) of any size and returns logits of that size. Weights start random:
    building it never opens a connection. `load_pretrained_encoder` fills the default encoder.

    Args:
        spatial_dims: only 2.
        encoder: ``"convnext_atto"``, or the paper's ``"pyramidal"``.
        bottleneck_channels: the width of the three densely connected units.
        decoder_channels: the widths of the three decoder levels, coarsest first.
        skip_fusion: ``"bconvlstm"``, or ``"concatenation"`` to measure what that adds.
    """

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        out_channels: int = 1,
        encoder: str = "convnext_atto",
        bottleneck_channels: int = 96,
        decoder_channels: Sequence[int] = (48, 32, 16),
        skip_fusion: str = "bconvlstm",
    ) -> None:
        super().__init__()
        if spatial_dims != 2:
            raise ValueError(f"BUSNet is two-dimensional, so spatial_dims must be 2, not {spatial_dims}.")
        self.encoder = look_up_option(encoder, ENCODERS)(in_channels)
        *skip_widths, deepest_width = self.encoder.widths
        if len(decoder_channels) != len(skip_widths):
            raise ValueError(f"decoder_channels needs {len(skip_widths)} widths, not {len(decoder_channels)}.")
        self.size_multiple: int = self.encoder.strides[-1]
        self.output_stride = float(self.encoder.strides[0])
        self.bottleneck = DenseBottleneck(deepest_width, bottleneck_channels)
        self.decoder = nn.ModuleList(
            DecoderLevel(*widths, skip_fusion=skip_fusion)
            for widths in zip(
                [bottleneck_channels, *decoder_channels], skip_widths[::-1], decoder_channels, strict=False
            )
        )
        self.head = nn.Conv2d(decoder_channels[-1], out_channels, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3.0)  # Lesions cover about a twentieth of a scan.

    @classmethod
    def paper(cls, in_channels: int = 1, out_channels: int = 1) -> BUSNet:
        """Separable pyramidal residual units throughout, decoded to full resolution."""
        return cls(2, in_channels, out_channels, "pyramidal", bottleneck_channels=96, decoder_channels=(64, 32, 16))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        width, height = x.shape[2], x.shape[3]
        features = self.encoder(functional.pad(x, [0, -height % self.size_multiple, 0, -width % self.size_multiple]))
        x = self.bottleneck(features.pop())
        for level in self.decoder:
            x = level(x, features.pop())
        # Bilinear upsampling as two products: OpenVINO's own takes a twentieth of the network's time for one channel.
        logits = self.head(x)
        return self._stretch(logits, 2, width).t() @ logits @ self._stretch(logits, 3, height)

    def _stretch(self, logits: torch.Tensor, axis: int, size: int) -> torch.Tensor:
        """Each coarse position's share in the first `size` fine ones along `axis`."""
        identity = torch.eye(logits.shape[axis], dtype=logits.dtype, device=logits.device)
        return functional.interpolate(identity[None], scale_factor=self.output_stride, mode="linear")[0, :, :size]
