"""Validation takes the inference road and scores at the source's own size."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.transforms import Compose
from torch import nn

from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import Row, summarise
from busnet.pipeline.inference.inferer import PlaneInferer
from busnet.pipeline.inference.road import apply_steps
from busnet.pipeline.training.operating_point import best_cut
from busnet.pipeline.training.ranks import from_all_ranks
from busnet.transforms.planes import as_planes
from busnet.transforms.restore import trace_outlines
from busnet.transforms.scan import draw_outlines

#: The score is Dice less this much of the share of normal scans that were marked.
FALSE_ALARM_COST = 0.1


@dataclass
class ValidationStep:
    """An evaluator's ``iteration_update``. Its items are prepared already, and hold the reference as ``label``."""

    inferer: PlaneInferer
    network: nn.Module
    postprocessing: Compose

    def __call__(self, engine: Engine | None, item: Mapping[str, Any]) -> dict[str, Any]:
        result = apply_steps(self.postprocessing, {**item, "pred": self.inferer.logits(item["image"], self.network)})
        scores = score_case(as_planes(result["pred"]), as_planes(result["label"]), distances=False)
        held_back = scores["has_lesion"] and not all(candidate.marked for candidate in result["candidates"])
        dice_if_marked = _dice_of_every_candidate(result) if held_back else scores["dice"]
        row = {**scores, "peaks": _peaks(result), "dice_if_marked": dice_if_marked}
        return {**result, "rows": {str(result["scan"].path): row}}

    def rows(self, items: Iterable[Mapping[str, Any]]) -> list[Row]:
        """A validation that no handler sees."""
        return gathered({path: row for item in items for path, row in self(None, item)["rows"].items()})


def _dice_of_every_candidate(result: Mapping[str, Any]) -> float | None:
    reference = as_planes(result["label"])
    outlines = trace_outlines(result["candidates"], result["placements"], result["logits"].shape[1])
    return score_case(draw_outlines(outlines, reference.shape), reference, distances=False)["dice"]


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


def gathered(own: Mapping[str, Row]) -> list[Row]:
    """Every rank's rows, by scan, each scan once."""
    rows = {path: row for share in from_all_ranks(own) for path, row in share.items()}
    return [rows[path] for path in sorted(rows)]


def figures_of(rows: Sequence[Row], *, recut: bool = False) -> dict[str, float]:
    """With `recut`, the score is taken at the confidence that suits these weights, as calibration will."""
    summary = summarise(rows, intervals=False)["overall"]
    shown = ("dice", "iou", "precision", "recall", "found", "normal_marked")
    figures = {f"val/{key}": summary[key] for key in shown if summary[key] is not None}
    dice, false_alarms = summary["dice"] or 0, summary["normal_marked"] or 0
    if recut and (cut := best_cut(rows)) is not None:
        marked = [(row, any(peak >= cut for peak, _ in row["peaks"])) for row in rows]
        dice = fmean(row["dice_if_marked"] * is_marked for row, is_marked in marked if row["has_lesion"])
        false_alarms = fmean(is_marked for row, is_marked in marked if not row["has_lesion"])
    return {**figures, "val/score": dice - FALSE_ALARM_COST * false_alarms}


@dataclass
class ValidationScores:
    """An evaluator's key metric, ``val/score``, with ``val/dice``, ``val/found`` and so on, over all ranks."""

    recut: bool = False

    def attach(self, engine: Engine, name: str) -> None:
        own: dict[str, Row] = {}

        @engine.on(Events.ITERATION_COMPLETED)
        def add(evaluator: Any) -> None:
            own.update(evaluator.state.output["rows"])

        @engine.on(Events.EPOCH_COMPLETED)
        def compute() -> None:
            engine.state.metrics.update(figures_of(gathered(own), recut=self.recut))
            own.clear()
