"""Running a network's current weights on the CPU through OpenVINO."""

from __future__ import annotations

import hashlib
import inspect
import os
import sys
import threading
import warnings
from contextlib import suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from busnet.pipeline.atomic import atomic_path
from busnet.pipeline.cache import cache_folder

#: Converted networks kept on disk, the most recently used first. They hold weights and no scan.
CACHED_NETWORKS = 8
#: OpenVINO's bindings set up C++ statics on first use while letting go of the GIL. Two threads there deadlock.
_FIRST_USE = threading.Lock()


@cache
def import_openvino() -> ModuleType:
    # Importing OpenVINO reports usage to its makers, unless its telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class CompiledNetwork:
    """`network`, as it is now, for one window at a time. Safe to call from several threads.

    It computes in fp32 on every processor, so that a mask does not depend on the machine.
    """

    def __init__(self, network: nn.Module, window: tuple[int, ...]) -> None:
        with _FIRST_USE:
            self._core = import_openvino().Core()
            self._model = self._converted(network, window)
        self._compiled: dict[bool, Any] = {}
        self._idle_requests: dict[bool, list[Any]] = {False: [], True: []}

    def __call__(self, window: torch.Tensor, *, alone: bool) -> torch.Tensor:
        """A window that runs `alone` gets every core. Side by side, a core each does more in the same time."""
        if alone not in self._compiled:
            with _FIRST_USE:
                if alone not in self._compiled:
                    compiled = self._compile(alone)
                    logits = self._infer(compiled, self._idle_requests[alone], window)
                    self._compiled[alone] = compiled
                    return logits
        return self._infer(self._compiled[alone], self._idle_requests[alone], window)

    @staticmethod
    def _infer(compiled: Any, idle: list[Any], window: torch.Tensor) -> torch.Tensor:
        try:
            request = idle.pop()
        except IndexError:
            request = compiled.create_infer_request()
        logits = request.infer([np.ascontiguousarray(window.numpy())], share_inputs=True)[0]
        idle.append(request)
        return torch.from_numpy(logits)

    def _compile(self, alone: bool) -> Any:
        cores = torch.get_num_threads()
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": cores,
            "NUM_STREAMS": 1 if alone else cores,
            "ENABLE_CPU_PINNING": False,
        }
        return self._core.compile_model(self._model, "CPU", settings)

    def _converted(self, network: nn.Module, window: tuple[int, ...]) -> Any:
        openvino = import_openvino()
        graph = cache_folder() / f"{_digest(network, window, openvino.get_version())}.xml"
        weights = graph.with_suffix(".bin")
        with suppress(OSError, RuntimeError):  # Not cached yet, or damaged.
            os.utime(graph)
            return self._core.read_model(graph, weights)
        example = torch.zeros(1, 1, *window)
        with warnings.catch_warnings(action="ignore"):  # Tracing warns that sizes become constants, as we intend.
            model = openvino.convert_model(deepcopy(network).eval(), example_input=example, input=list(example.shape))
        with suppress(OSError, RuntimeError):  # Without a writable cache, the next start converts again.
            with atomic_path(graph) as graph_draft, atomic_path(weights) as weights_draft:
                openvino.serialize(model, graph_draft, weights_draft)
            for old in sorted(graph.parent.glob("[!.]*.xml"), key=os.path.getmtime, reverse=True)[CACHED_NETWORKS:]:
                old.unlink()
                old.with_suffix(".bin").unlink()
        return model


def _digest(network: nn.Module, *settings: object) -> str:
    """Names everything that the converted graph depends on: weights, structure, and the code of the layers."""
    digest = hashlib.sha256(repr((network, torch.__version__, settings)).encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    for layer in sorted({type(module) for module in network.modules()}, key=repr):
        digest.update(Path(inspect.getfile(layer)).read_bytes())
    return digest.hexdigest()[:32]
