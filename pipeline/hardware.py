"""What this machine can do fastest."""

from __future__ import annotations

import ctypes
import os
import platform
from typing import Any

import torch
from monai.inferers import Inferer


def best_device() -> torch.device:
    """This process's GPU when there is one, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def usable_device(device: torch.device | str) -> torch.device:
    device = torch.device(device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"There is no {device}: this PyTorch sees {torch.cuda.device_count()} GPUs.")
    return device


def training_dtype(device: torch.device | str) -> torch.dtype:
    """bf16 where the hardware has it, fp16 on older GPUs, else fp32: emulated bf16 is many times slower."""
    if usable_device(device).type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


def loader_workers(device: torch.device | str) -> int:
    """A GPU needs feeding. On a CPU, workers would only take cores from the network."""
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(8, cores) if torch.device(device).type == "cuda" else 0


def keep_freed_memory() -> None:
    """Stop glibc from handing each activation back to the kernel, which then zeroes it anew: a tenth of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 1 << 30)


class MixedPrecisionInferer(Inferer):
    """The training forward pass, channels-last and in `training_dtype`. MONAI's own autocast is for CUDA only."""

    def __init__(self, device: torch.device | str) -> None:
        self.dtype = training_dtype(device)
        self.needs_loss_scaling = self.dtype == torch.float16

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        with torch.autocast(inputs.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return network(inputs.contiguous(memory_format=torch.channels_last)).float()
