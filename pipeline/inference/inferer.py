"""Sliding a network over every plane of a scan."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer, sliding_window_inference
from torch import nn

from busnet.pipeline.bundle.weights import read_weights
from busnet.pipeline.inference.runtime import CompiledNetwork

#: Windows in one forward pass of PyTorch.
EAGER_BATCH = 16


class PlaneInferer(Inferer):
    """Logits for (batch, 1, width, height, planes). A plane wider than `window` takes several, blended by a Gaussian.

    Args:
        second_look: a plane whose highest logit lies between these two is doubtful. It is also shown mirrored, and
            the two results are averaged.
        runtime: ``"auto"`` uses OpenVINO on a CPU, converting again whenever the weights change, and PyTorch on
            a GPU. ``"torch"`` always uses PyTorch.
        weights_dir: every ``*.pt`` there must fit the network. MONAI Label loads one of them without checking,
            and would serve random masks.
    """

    def __init__(
        self,
        window: Sequence[int],
        *,
        overlap: float = 0.5,
        second_look: Sequence[float] | None = None,
        runtime: str = "auto",
        weights_dir: str | None = None,
    ) -> None:
        if runtime not in ("auto", "torch"):
            raise ValueError(f'runtime must be "auto" or "torch", not {runtime!r}.')
        self.window, self.overlap, self.runtime, self.weights_dir = tuple(window), overlap, runtime, weights_dir
        self.second_look = second_look
        self._weights_seen = _WeightsState([])
        self._compiled: CompiledNetwork | None = None
        self._lock = threading.Lock()

    @torch.no_grad()
    def __call__(self, inputs: torch.Tensor, network: Any, *, alone: bool = True) -> torch.Tensor:
        """Pass ``alone=False`` when other threads are segmenting too."""
        batch, _, width, height, count = inputs.shape
        planes = inputs.as_subclass(torch.Tensor).movedim(-1, 1).flatten(0, 1)
        logits = torch.empty(len(planes), 1, height, width).transpose(2, 3)
        compiled = self.prepare(network)
        if compiled is None:
            device = next(network.parameters()).device
            for source, target in zip(planes.split(EAGER_BATCH), logits.split(EAGER_BATCH), strict=True):
                target.numpy()[:] = self._look(source.to(device), network, EAGER_BATCH)
        else:
            predict = partial(compiled, alone=alone and len(planes) == 1)

            def fill(index: int) -> None:
                logits.numpy()[index] = self._look(planes[index : index + 1].cpu(), predict, 1)[0]

            if len(planes) == 1:
                fill(0)
            else:
                with ThreadPoolExecutor(torch.get_num_threads() + 1) as pool:
                    list(pool.map(fill, range(len(planes))))
        return logits.unflatten(0, (batch, count)).movedim(1, -1)

    def logits(self, image: torch.Tensor, network: nn.Module, *, alone: bool = True) -> torch.Tensor:
        """For one scan, (1, width, height, planes)."""
        return self(image.as_subclass(torch.Tensor)[None], network, alone=alone)[0]

    def prepare(self, network: nn.Module) -> CompiledNetwork | None:
        """Check and convert `network`, unless its weights are the ones seen last."""
        tensors = _tensors_of(network)
        weights = _WeightsState(tensors)
        with self._lock:
            if weights.stamps != self._weights_seen.stamps:
                for path in Path(self.weights_dir).glob("[!.]*.pt") if self.weights_dir else ():
                    read_weights(path, network)
                scripted = isinstance(network, torch.jit.ScriptModule)
                convert = self.runtime == "auto" and tensors[0].is_cpu and not scripted
                self._compiled = CompiledNetwork(network, self.window) if convert else None
                self._weights_seen = weights
            return self._compiled

    def _look(self, planes: torch.Tensor, predict: Callable[..., torch.Tensor], at_once: int) -> np.ndarray:
        # In NumPy, which stays on this thread; PyTorch would wake workers that then spin beside OpenVINO's.
        logits = self._slide(planes, predict, at_once).numpy(force=True)
        if self.second_look:
            peaks = logits.max(axis=(1, 2, 3))
            if (doubtful := (peaks > self.second_look[0]) & (peaks < self.second_look[1])).any():
                mirrored = torch.from_numpy(planes.numpy(force=True)[doubtful, :, ::-1].copy()).to(planes.device)
                logits[doubtful] += self._slide(mirrored, predict, at_once).numpy(force=True)[:, :, ::-1]
                logits[doubtful] /= 2
        return logits

    def _slide(self, planes: torch.Tensor, predict: Callable[..., torch.Tensor], at_once: int) -> torch.Tensor:
        if planes.shape[2:] == self.window:
            return predict(planes)
        blended = sliding_window_inference(planes, self.window, at_once, predict, self.overlap, mode="gaussian")
        assert isinstance(blended, torch.Tensor)
        return blended


class _WeightsState:
    """Tells, without reading them, whether tensors have been replaced or written to."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self.stamps = [(tensor.data_ptr(), tensor._version) for tensor in tensors]
        self._held = tensors  # While they live, no other network's weights can get their addresses.


def _tensors_of(network: nn.Module) -> list[torch.Tensor]:
    """Parameters and buffers. This runs for every scan, and PyTorch's own walk builds a name for each."""
    modules, tensors = [network], []
    for module in modules:
        modules += [child for child in module._modules.values() if child is not None]
        tensors += [each for each in (*module._parameters.values(), *module._buffers.values()) if each is not None]
    return tensors
