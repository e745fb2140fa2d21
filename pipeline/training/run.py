"""A training run from beginning to end, around its Ignite engines."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from busnet.pipeline.atomic import copy_atomically
from busnet.pipeline.bundle.config import BundleConfig
from busnet.pipeline.bundle.location import WEIGHTS, is_served
from busnet.pipeline.bundle.weights import read_weights
from busnet.pipeline.bundle.writing import mark_as_users_own, read_config, update_config
from busnet.pipeline.errors import TrainingStopped
from busnet.pipeline.hardware import keep_freed_memory
from busnet.pipeline.training.checkpoints import Checkpoints
from busnet.pipeline.training.monitoring import describe_figures
from busnet.pipeline.training.operating_point import NEUTRAL_DECISION, fit_decision
from busnet.pipeline.training.ranks import from_all_ranks, rank
from busnet.pipeline.training.run_folder import RunFolder, timestamp
from busnet.pipeline.training.validation import ValidationStep, figures_of

logger = logging.getLogger(__name__)


def starting_decision(bundle_root: str, start_from: str) -> dict[str, float]:
    """A bundle's calibration belongs to its weights, and means nothing for others."""
    return read_config(Path(bundle_root), "inference")["decision"] if start_from == "bundle" else NEUTRAL_DECISION


def as_handler(handler: Any) -> Any:
    """Names a shared object in ``train#handlers``, whose entries MONAI Label requires to have a ``_target_``."""
    return handler


@dataclass
class TrainingRun:
    """Starts or resumes `trainer`, then calibrates the best weights and says how they did."""

    folder: RunFolder
    trainer: Any
    evaluator: Any
    checkpoints: Checkpoints
    step: ValidationStep
    decision: Mapping[str, float]
    #: The items of the ``train`` and ``val`` splits.
    items: Mapping[str, Sequence[Mapping[str, Any]]]
    fine_tuning: bool
    calibrate: bool

    def run(self) -> None:
        keep_freed_memory()
        try:
            self._train()
            self._finish()
        except OSError as error:
            raise TrainingStopped(
                f"Cannot read or write {error.filename or self.folder.path}: {error.strerror or error}. "
                f"The last good checkpoint is kept; continue with: busnet train --resume {self.folder.path}"
            ) from None

    def _train(self) -> None:
        cases = {
            item["image"]: replace(item["case"], split=split) for split, items in self.items.items() for item in items
        }
        self.folder.begin(list(cases.values()), self.decision)
        state = self.trainer.state
        self._say(f"The run is in {self.folder.path}")
        if self.folder.has_checkpoint:
            self.checkpoints.restore(self.trainer)
            self._say(f"Resuming after epoch {state.epoch} of {state.max_epochs}.")
        elif self.fine_tuning:
            self.evaluator.run(0)
            self.checkpoints(self.trainer)
        if state.epoch < state.max_epochs and not self.checkpoints.out_of_patience:
            self.trainer.run()

    def _finish(self) -> None:
        history, best = self.checkpoints.history, self.checkpoints.best
        decision = dict(self.decision)
        if self.calibrate:
            decision, figures = self._calibrate()
            best = {**best, **figures}
        if rank() > 0:
            return
        update_config(self.folder.path, "inference", decision=decision)
        self.folder.end({"best": best, "decision": decision, "history": history})
        if self.fine_tuning:
            self._say(f"Before, on the {len(self.items['val'])} validation scans: {describe_figures(history[0])}")
        if best["epoch"] == 0:
            self._say(f"After: {describe_figures(history[-1])}. No epoch did better, so the starting weights stay.")
        else:
            self._say(f"After (epoch {best['epoch']}, the best): {describe_figures(best)}")
            if self.fine_tuning and not self.calibrate and is_served(self.folder.source):
                self._serve()
        self._say(f"Use it with: busnet segment SCANS -o OUT --model {self.folder.path}")
        self._say(f"See its curves with: tensorboard --logdir {self.folder.path}")

    def _calibrate(self) -> tuple[dict[str, float], dict[str, float]]:
        """The decision that suits the best weights, and their validation figures with it."""
        network, scans = self.step.network, self.evaluator.data_loader
        own = read_weights(self.folder.path / WEIGHTS, network) if rank() == 0 else {}
        network.load_state_dict(from_all_ranks(own)[0])
        decision = fit_decision(self.step.rows(scans), self.decision)
        postprocessing = BundleConfig(self.folder.path, {"decision": decision})["postprocessing"]
        return decision, figures_of(replace(self.step, postprocessing=postprocessing).rows(scans))

    def _serve(self) -> None:
        """Hand better weights to MONAI Label, which reloads the file when it changes."""
        served = self.folder.source / WEIGHTS
        previous = served.with_name(f"model_before_{timestamp()}.pt")
        copy_atomically(served, previous)
        copy_atomically(self.folder.path / WEIGHTS, served)
        mark_as_users_own(self.folder.source, "A user's scans, outlined in MONAI Label")
        self._say(f"MONAI Label now serves these weights. The previous ones are in {previous}")

    def _say(self, message: str) -> None:
        if rank() == 0:
            logger.info(message)
