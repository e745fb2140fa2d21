"""What a person sees of training: a progress bar, a line for each epoch, and TensorBoard."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from ignite.engine import Engine, Events
from monai.handlers import TensorBoardStatsHandler
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from busnet.pipeline.training.ranks import rank
from busnet.transforms.planes import as_planes
from busnet.transforms.scale import resize

logger = logging.getLogger(__name__)

REFERENCE_COLOUR, PREDICTION_COLOUR = (60, 220, 90), (255, 190, 0)
PICTURES, PICTURE_SIDE = 8, 320


def describe_figures(figures: Mapping[str, float]) -> str:
    styles = {"val/dice": "Dice {:.3f}", "val/found": "found {:.0%}", "val/normal_marked": "normal marked {:.0%}"}
    return ", ".join(style.format(figures[name]) for name, style in styles.items() if name in figures)


class Progress:
    """One bar for the whole run, with the time left, and a line after each validation."""

    def __init__(self, evaluator: Engine) -> None:
        self.evaluator = evaluator

    def attach(self, engine: Engine) -> None:
        if rank() == 0:
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._step)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._report)

    def _start(self, engine: Any) -> None:
        state = engine.state
        total = state.max_epochs * state.epoch_length
        self._bar = tqdm(desc="training", total=total, initial=state.iteration, unit="step", smoothing=0, mininterval=1)
        self._losses: list[float] = []
        engine.add_event_handler(Events.COMPLETED, self._bar.close)

    def _step(self, engine: Any) -> None:
        self._losses.append(engine.state.output[0]["loss"])
        self._bar.update()

    def _report(self, engine: Any) -> None:
        if self.evaluator.state.epoch != engine.state.epoch:
            return
        figures = describe_figures(self.evaluator.state.metrics)
        with self._bar.external_write_mode():
            # MONAI Label's clients read their progress from "Epoch: n/m".
            state = engine.state
            logger.info(
                f"Epoch: {state.epoch}/{state.max_epochs}, loss {np.mean(self._losses):.3f}, validation {figures}"
            )
        self._losses.clear()


class TensorBoard:
    """Loss, learning rate, validation figures, and validation scans outlined in green (reference) and amber."""

    def __init__(self, log_dir: str, evaluator: Any) -> None:
        self.log_dir, self.evaluator = log_dir, evaluator

    def attach(self, engine: Engine) -> None:
        if rank() > 0:
            return
        self.writer = SummaryWriter(self.log_dir)
        TensorBoardStatsHandler(self.writer, epoch_log=False, iteration_event_writer=self._write_step).attach(engine)
        TensorBoardStatsHandler(self.writer, iteration_log=False).attach(self.evaluator)
        self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._write_picture)

    def _write_step(self, engine: Any, writer: SummaryWriter) -> None:
        writer.add_scalar("train/loss", engine.state.output[0]["loss"], engine.state.iteration)
        writer.add_scalar("train/learning_rate", engine.optimizer.param_groups[0]["lr"], engine.state.iteration)

    def _write_picture(self, evaluator: Any) -> None:
        number, between = divmod(evaluator.state.iteration, max(1, evaluator.state.epoch_length // PICTURES))
        if not between and number <= PICTURES:
            tag = f"outlines: reference green, prediction amber/scan {number}"
            self.writer.add_image(tag, _outlined(evaluator.state.output), evaluator.state.epoch, dataformats="HWC")


def _outlined(result: Mapping[str, Any]) -> np.ndarray:
    """The middle frame's tissue, without the screen around it, which may name the patient."""
    region, frame = result["tissue"][0], len(result["scan"].pixels) // 2
    zoom = PICTURE_SIDE / max(region.width, region.height)
    size = max(1, round(region.width * zoom)), max(1, round(region.height * zoom))
    tissue = result["scan"].pixels[frame][region.slices]
    picture = cv2.cvtColor(
        resize(tissue if region.inside is None else tissue * region.inside, *size), cv2.COLOR_GRAY2RGB
    )
    for key, colour in (("label", REFERENCE_COLOUR), ("pred", PREDICTION_COLOUR)):
        mask = resize(as_planes(result[key])[frame][region.slices], *size)
        cv2.drawContours(picture, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, colour, 2)
    return picture
