"""Random state that needs no saving."""

from __future__ import annotations

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Compose

from busnet.pipeline.training.ranks import rank


class EpochSeeding:
    """Seeds PyTorch and the augmentations from (seed, epoch, rank), so a resumed epoch repeats an unbroken one."""

    def __init__(self, seed: int, transform: Compose) -> None:
        self.seed, self.transform = seed, transform

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        for_torch, for_transforms = np.random.SeedSequence([self.seed, engine.state.epoch, rank()]).generate_state(2)
        torch.manual_seed(int(for_torch))
        self.transform.set_random_state(int(for_transforms))
