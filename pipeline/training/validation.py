"""Validation takes the inference road and scores at the source's own size."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from torch import nn

from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import summarise
from busnet.pipeline.inference.inferer import PlaneInferer
from busnet.pipeline.inference.road import Road
from busnet.pipeline.training.ranks import from_all_ranks
from busnet.transforms.planes import as_planes

#: The score is Dice less this much of the share of normal scans that were marked.
FALSE_ALARM_COST = 0.1


@dataclass
class ValidationStep:
    """An evaluator's ``iteration_update``. Its items are prepared already, and hold the reference as ``label``."""

    inferer: PlaneInferer
    network: nn.Module
    postprocessing: Callable[..., Any]

    def __call__(self, engine: Engine, item: Mapping[str, Any]) -> dict[str, Any]:
        result = Road(dict, self.inferer, self.network, self.postprocessing).predict(item)
        scores = score_case(as_planes(result["pred"]), as_planes(result["label"]), distances=False)
        return {**result, "scores": {**scores, "peaks": _peaks(result)}}


def _peaks(result: Mapping[str, Any]) -> list[tuple[float, bool]]:
    """Each candidate's highest logit, and whether the reference marks that spot."""
    reference, peaks = as_planes(result["label"]), []
    for candidate in result["candidates"]:
        placement = result["placements"][candidate.plane]
        region = placement.region
        y, x = np.unravel_index(candidate.level.argmax(), candidate.level.shape)
        row = region.top + int((candidate.top + y + 0.5) * region.height / result["logits"].shape[1])
        column = region.left + int((candidate.left + x + 0.5) * region.width / placement.width)
        peaks.append((candidate.peak_logit, bool(reference[placement.frame, row, column])))
    return peaks


class ValidationScores:
    """An evaluator's key metric. Also sets ``val/dice``, ``val/found`` and so on, over the scans of all ranks."""

    def __init__(self) -> None:
        #: `score_case`'s results from the last validation, one for each scan.
        self.rows: list[dict[str, Any]] = []
        self._own: dict[str, dict[str, Any]] = {}

    def attach(self, engine: Engine, name: str) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self._own.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._compute, name)

    def _add(self, engine: Any) -> None:
        self._own[str(engine.state.output["scan"].path)] = engine.state.output["scores"]

    def _compute(self, engine: Engine, name: str) -> None:
        rows = {path: row for share in from_all_ranks(self._own) for path, row in share.items()}
        self.rows = [rows[path] for path in sorted(rows)]
        figures = summarise(self.rows, intervals=False)["overall"]
        shown = ("dice", "iou", "precision", "recall", "found", "normal_marked")
        engine.state.metrics.update({f"val/{key}": figures[key] for key in shown if figures[key] is not None})
        engine.state.metrics[name] = (figures["dice"] or 0) - FALSE_ALARM_COST * (figures["normal_marked"] or 0)
