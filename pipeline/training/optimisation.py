"""Where the weights start, and how they move."""

from __future__ import annotations

import math
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines.utils import IterationEvents
from torch import nn

from busnet.networks import load_pretrained_encoder
from busnet.pipeline.bundle.location import WEIGHTS
from busnet.pipeline.bundle.weights import load_weights
from busnet.pipeline.errors import TrainingStopped
from busnet.pipeline.hardware import usable_device
from busnet.pipeline.training.ranks import from_all_ranks, share_buffers

STARTS = ("bundle", "imagenet", "random")
#: Each pretrained stage learns this much slower than the next deeper one, and the deepest than the decoder.
STAGE_SLOWDOWN, ENCODER_SLOWDOWN = 0.8, 0.12


def starting_network(
    network: Any, start_from: str, bundle_root: str, encoder_weights: str, device: torch.device, resumed: bool
) -> nn.Module:
    if start_from not in STARTS:
        raise ValueError(f"start_from must be one of {', '.join(STARTS)}, not {start_from!r}.")
    if start_from == "bundle" and not resumed:
        load_weights(network, Path(bundle_root, WEIGHTS))
    if start_from == "imagenet" and not resumed:
        load_pretrained_encoder(network, encoder_weights)
    return network.to(usable_device(device), memory_format=torch.channels_last)


def layerwise_adamw(
    network: nn.Module, learning_rate: float, weight_decay: float, pretrained: bool
) -> torch.optim.AdamW:
    """AdamW that moves a pretrained encoder gently. The first group has the full `learning_rate`."""
    stages = (
        list(network.get_submodule("encoder.stages").children()) if pretrained and hasattr(network, "encoder") else []
    )
    rates = {}
    for height, stage in enumerate(reversed(stages)):
        rates.update(dict.fromkeys(stage.parameters(), ENCODER_SLOWDOWN * STAGE_SLOWDOWN**height))
    if stages:
        slowest = min(rates.values())
        rates = {
            parameter: rates.get(parameter, slowest) for parameter in network.get_submodule("encoder").parameters()
        }
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        groups.setdefault((rates.get(parameter, 1.0), parameter.ndim > 1), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "lr": learning_rate * rate, "weight_decay": weight_decay * decays}
            for (rate, decays), parameters in sorted(groups.items(), reverse=True)
        ],
        fused=True,
    )


def warmup_cosine(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LambdaLR:
    """Rises over the first twentieth of the steps, then falls along a cosine."""
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, (step + 1) / (1 + steps / 20)) * (1 + math.cos(math.pi * step / steps)) / 2
    )


class GradientGuard:
    """Clips the gradient, and stops before a step that would turn the weights into NaN."""

    def __init__(self, network: nn.Module, max_norm: float = 2.0) -> None:
        self.parameters, self.max_norm = list(network.parameters()), max_norm

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        if engine.scaler is not None:
            engine.scaler.unscale_(engine.optimizer)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.max_norm, foreach=True)
        # The gradient is shared, so all ranks stop together. With fp16 it may overflow, and the scaler skips that step.
        sound = all(from_all_ranks(bool(engine.state.output["loss"].isfinite()))) if engine.scaler else norm.isfinite()
        if not sound:
            raise TrainingStopped(
                f"The loss became NaN in epoch {engine.state.epoch}; try a lower learning rate. "
                "The last good checkpoint and the best weights are kept."
            )


class WeightAverage:
    """A running average of the weights over about the last tenth of the steps so far. It is what gets validated."""

    def __init__(self, network: nn.Module) -> None:
        self.network = deepcopy(network).eval().requires_grad_(False)
        self._live = network

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)
        for network in (self._live, self.network):
            engine.add_event_handler(Events.EPOCH_COMPLETED, share_buffers, network)

    @torch.no_grad()
    def __call__(self, engine: Engine) -> None:
        rate = 10 / (10 + engine.state.iteration)
        for average, live in zip(self.network.state_dict().values(), self._live.state_dict().values(), strict=True):
            if average.is_floating_point():
                average.lerp_(live, rate)
