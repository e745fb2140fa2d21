"""The best weights, the last checkpoint, and stopping when validation no longer improves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine, Events

from busnet.pipeline.bundle.location import CHECKPOINT, WEIGHTS
from busnet.pipeline.bundle.weights import plain_weights, read_checkpoint, save_atomically
from busnet.pipeline.training.optimisation import WeightAverage
from busnet.pipeline.training.ranks import rank
from busnet.pipeline.training.run_folder import RunFolder

FORMAT = 1


class Checkpoints:
    """After each validation, keeps ``models/model.pt`` at the best and ``checkpoints/last.pt`` at the latest.

    MONAI's CheckpointSaver writes in place, so a kill during a save would cost the run, and MONAI's
    EarlyStopHandler forgets its count on resuming.

    Args:
        parts: whatever else has a ``state_dict`` that resuming needs, by name.
        patience: stop after this many epochs without a better score.
    """

    def __init__(
        self, folder: RunFolder, evaluator: Any, average: WeightAverage, parts: Mapping[str, Any], patience: int
    ) -> None:
        self.folder, self.evaluator, self.average, self.patience = folder, evaluator, average, patience
        self.parts = {**parts, "average": average.network}
        #: Each validation's figures with its ``epoch``. Epoch 0 is the weights that fine-tuning starts from.
        self.history: list[dict[str, float]] = []

    @property
    def best(self) -> dict[str, float]:
        return max(self.history, key=lambda figures: figures["val/score"])

    @property
    def out_of_patience(self) -> bool:
        return bool(self.history) and self.history[-1]["epoch"] - self.best["epoch"] >= self.patience

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, trainer: Any) -> None:
        if self.evaluator.state.epoch != trainer.state.epoch:
            if trainer.state.epoch < trainer.state.max_epochs:
                return
            self.evaluator.run(trainer.state.epoch)  # The last epoch counts, whatever val_interval is.
        self.history.append({"epoch": trainer.state.epoch, **self.evaluator.state.metrics})
        if self.out_of_patience:
            trainer.terminate()
        if rank() > 0:
            return
        # The weights go first: if a kill parts the two saves, the repeated epoch writes the same weights again.
        if self.best is self.history[-1]:
            save_atomically(plain_weights(self.average.network), self.folder.path / WEIGHTS)
        state = {name: part.state_dict() for name, part in self.parts.items()}
        place = {"epoch": trainer.state.epoch, "iteration": trainer.state.iteration, "history": self.history}
        save_atomically({"format": FORMAT, **place, **state}, self.folder.path / CHECKPOINT)

    def restore(self, trainer: Any) -> None:
        checkpoint = read_checkpoint(self.folder.path / CHECKPOINT)
        if checkpoint.get("format") != FORMAT:
            raise ValueError(f"{self.folder / CHECKPOINT} is not a checkpoint of this or an earlier BUS-Net.")
        if checkpoint["iteration"] != checkpoint["epoch"] * trainer.state.epoch_length:
            raise ValueError("The run cannot resume: its scans, batch size or number of processes have changed.")
        for name, part in self.parts.items():
            part.load_state_dict(checkpoint[name])
        trainer.state.epoch, trainer.state.iteration = checkpoint["epoch"], checkpoint["iteration"]
        self.history = checkpoint["history"]
