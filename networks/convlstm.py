"""The bi-directional ConvLSTM that joins a skip connection to the decoder."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional


class PeepholeConvLSTM(nn.Module):
    """A peephole ConvLSTM that reads a sequence of two steps and returns its last hidden state.

    With ``*`` a convolution, ``o`` an element-wise product and ``m`` the memory cell::

        i = sigmoid(Wxi*X + Whi*H + Wmi*m + bi)
        f = sigmoid(Wxf*X + Whf*H + Wmf*m + bf)
        g = sigmoid(Wxo*X + Who*H + Wmo o m + bo)
        m = f o m + i o tanh(Wxm*X + Whm*H + bm)
        H = g o tanh(m)

    Gates are stacked in the order ``g, candidate, i, f``. The first state is zero, so the first step
    needs no ``Wh``, no ``Wm`` and no forget gate; leaving them out is exact.
    """

    def __init__(self, in_channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.width = hidden_channels
        self.from_input = nn.Conv2d(in_channels, 4 * hidden_channels, 3, padding=1)
        self.from_hidden = nn.Conv2d(hidden_channels, 4 * hidden_channels, 3, padding=1, bias=False)
        self.from_memory = nn.Conv2d(hidden_channels, 2 * hidden_channels, 3, padding=1, bias=False)
        self.output_peephole = nn.Parameter(torch.zeros(hidden_channels, 1, 1))

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        weight, bias = self.from_input.weight, self.from_input.bias
        assert bias is not None
        used = 3 * self.width
        output, candidate, write = functional.conv2d(first, weight[:used], bias[:used], padding=1).chunk(3, dim=1)
        memory = torch.sigmoid(write) * torch.tanh(candidate)
        hidden = torch.sigmoid(output) * torch.tanh(memory)

        output, candidate, write, forget = (self.from_input(second) + self.from_hidden(hidden)).chunk(4, dim=1)
        write_peep, forget_peep = self.from_memory(memory).chunk(2, dim=1)
        output = torch.sigmoid(output + self.output_peephole.to(memory.dtype) * memory)
        memory = torch.sigmoid(forget + forget_peep) * memory + torch.sigmoid(write + write_peep) * torch.tanh(
            candidate
        )
        return output * torch.tanh(memory)


class BConvLSTM(nn.Module):
    """Reads (skip, upsampled) forwards and backwards, each at half the width, and stacks the two results."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        if channels % 2:
            raise ValueError(f"BConvLSTM splits its width between two directions, so it must be even, not {channels}.")
        self.forwards = PeepholeConvLSTM(channels, channels // 2)
        self.backwards = PeepholeConvLSTM(channels, channels // 2)

    def forward(self, skip: torch.Tensor, upsampled: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.forwards(skip, upsampled), self.backwards(upsampled, skip)], dim=1)


class Concatenation(nn.Module):
    """U-Net's plain join, for measuring what the BConvLSTM adds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(2 * channels, channels, 3, padding=1)

    def forward(self, skip: torch.Tensor, upsampled: torch.Tensor) -> torch.Tensor:
        return self.mix(torch.cat([skip, upsampled], dim=1))
