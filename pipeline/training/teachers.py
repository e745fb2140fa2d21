"""Distillation: several trained runs teach one network, which keeps its own speed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.engines import PrepareBatch
from torch.nn import functional

from busnet.pipeline.bundle.config import BundleConfig
from busnet.pipeline.bundle.location import find_bundle
from busnet.pipeline.hardware import MixedPrecisionInferer


def teaching_bundles(teachers: str | Sequence[str]) -> list[Path]:
    """The bundles that the ``teachers`` setting names: one run, or a list."""
    return [find_bundle(str(run)) for run in (teachers if isinstance(teachers, list | tuple) else [teachers])]


class Teacher:
    """A run's network, shown each view at the size and in the grey levels that it learned."""

    def __init__(self, bundle: Path, student: Path, device: torch.device | str) -> None:
        config = BundleConfig(bundle, {"device": device})
        typical = config["standardise"].typical
        if typical and typical != BundleConfig(student)["standardise"].typical:
            raise ValueError(f"{bundle} cannot teach this bundle: their inference.json differ in `standardise`.")
        self.measures_planes = not typical
        self.network, self.window = config["network"].to(memory_format=torch.channels_last), config["window"]
        self.forward = MixedPrecisionInferer(device)

    @torch.no_grad()
    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        shown = _resized(images, self.window)
        if self.measures_planes:
            shown = functional.instance_norm(shown)
        return _resized(self.forward(shown, self.network), images.shape[2:])


def _resized(planes: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    return functional.interpolate(planes, tuple(size), mode="bilinear", antialias=True)


class TaughtBatch(PrepareBatch):
    """A trainer's ``prepare_batch``. With `teachers`, the label gets one teacher's logits as a second channel.

    Each step draws a teacher, and whether it sees the mirror image. Over many steps that teaches their average,
    at the cost of one.
    """

    def __init__(self, teachers: str | Sequence[str], bundle_root: str, device: torch.device | str) -> None:
        self.teachers = [Teacher(bundle, Path(bundle_root), device) for bundle in teaching_bundles(teachers)]

    def __call__(  # type: ignore[override]
        self, batch: Mapping[str, torch.Tensor], device: torch.device, non_blocking: bool = False, **_: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        images, labels = (batch[key].to(device, non_blocking=non_blocking) for key in ("image", "label"))
        if not self.teachers:
            return images, labels
        number, mirrored = divmod(int(torch.randint(2 * len(self.teachers), ())), 2)
        axes = [2] if mirrored else []
        return images, torch.cat([labels, self.teachers[number](images.flip(axes)).flip(axes)], dim=1)
