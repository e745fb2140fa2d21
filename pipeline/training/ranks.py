"""Working with or without ``torchrun``. One process is rank 0 of 1."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_all_ranks(value: T) -> list[T]:
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    distributed.all_gather_object(values, value)
    return values


def share_buffers(network: nn.Module) -> None:
    """Give every rank rank 0's batch statistics. Each has gathered its own since the last forward pass."""
    for buffer in network.buffers() if world_size() > 1 else ():
        distributed.broadcast(buffer, 0)


def join_ranks(device: torch.device | str) -> None:
    on_gpu = torch.device(device).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if on_gpu else "gloo")


def leave_ranks() -> None:
    if distributed.get_backend() == "gloo":
        # Gloo's plain barrier frees tensors on a worker thread, which aborts the process if Python is exiting.
        distributed.monitored_barrier()
    else:
        distributed.barrier()
    distributed.destroy_process_group()


def across_ranks(network: nn.Module, device: torch.device | str) -> nn.Module:
    return DistributedDataParallel(network, device_ids=[device] if torch.device(device).type == "cuda" else None)
