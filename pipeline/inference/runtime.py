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
CHECKSUM_BYTES = hashlib.sha256().digest_size
FP32 = {"INFERENCE_PRECISION_HINT": "f32"}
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
            self._program = self._cached_program(network, window)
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
        threads = {"INFERENCE_NUM_THREADS": cores, "NUM_STREAMS": 1 if alone else cores, "ENABLE_CPU_PINNING": False}
        return self._core.import_model(self._program, "CPU", {**FP32, **threads})

    def _cached_program(self, network: nn.Module, window: tuple[int, ...]) -> bytes:
        machine = import_openvino().get_version(), sorted(torch.cpu.get_capabilities().items())
        path = cache_folder() / f"{_digest(network, window, machine)}.blob"
        with suppress(OSError):  # Not cached yet.
            stored = path.read_bytes()
            checksum, program = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
            if hashlib.sha256(program).digest() == checksum:
                os.utime(path)
                return program
        program = self._new_program(network, window)
        with suppress(OSError):  # Without a writable cache, the next start converts again.
            with atomic_path(path) as draft:
                draft.write_bytes(hashlib.sha256(program).digest() + program)
            for old in sorted(path.parent.glob("[!.]*.blob"), key=os.path.getmtime, reverse=True)[CACHED_NETWORKS:]:
                old.unlink()
        return program

    def _new_program(self, network: nn.Module, window: tuple[int, ...]) -> bytes:
        """The network after OpenVINO's rewrites for this processor, which are half of the time to load it."""
        example, convert = torch.zeros(1, 1, *window), import_openvino().convert_model
        with warnings.catch_warnings(action="ignore"):  # Tracing warns that sizes become constants, as we intend.
            model = convert(deepcopy(network).eval(), example_input=example, input=list(example.shape))
        return bytes(self._core.compile_model(model, "CPU", FP32).export_model().getvalue())


def _digest(network: nn.Module, *settings: object) -> str:
    """Names everything that the converted graph depends on: weights, structure, and the code of the layers."""
    digest = hashlib.sha256(repr((network, torch.__version__, settings)).encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    for layer in sorted({type(module) for module in network.modules()}, key=repr):
        digest.update(Path(inspect.getfile(layer)).read_bytes())
    return digest.hexdigest()[:32]
