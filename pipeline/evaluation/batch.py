"""Scoring a model on outlined scans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.data import Dataset

from busnet.pipeline.bundle.history import trained_on
from busnet.pipeline.datasets import Case, DatasetError, check_dataset
from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import describe, summarise
from busnet.pipeline.inference.batch import BatchSegmenter
from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.results import Assessment, Job, Outcome, jobs_for
from busnet.transforms.reading import read_mask

SPLITS = ("train", "val", "test", "all")


def cases_to_score(
    dataset_dir: str | Path | Sequence[str | Path] | None, split: str | None, bundle_root: str
) -> list[Case]:
    """The cases of `split`. By default: test, else val, else all, without the patients that the model has seen."""
    if not dataset_dir:
        raise DatasetError("Say where the outlined scans are, with --dataset_dir DIR.")
    if split not in (None, *SPLITS):
        raise DatasetError(f"split must be one of {', '.join(SPLITS)}, not {split!r}.")
    inventory = check_dataset(dataset_dir if isinstance(dataset_dir, list | tuple) else str(dataset_dir))
    if not inventory.ok:
        print(inventory.describe(), end="\n\n")
    cases, seen = inventory.cases, set()
    if split is None:
        split = next((name for name in ("test", "val") if any(case.split == name for case in cases)), "all")
        images = trained_on(Path(bundle_root))
        seen = {case.group for case in cases if case.image.resolve() in images}
    in_split = [case for case in cases if split in ("all", case.split)]
    chosen = [case for case in in_split if case.group not in seen]
    if not in_split:
        raise DatasetError(f"No scan is in the {split} split.")
    if not chosen:
        raise DatasetError(
            f"The model was trained on all of these patients. To score it anyway, ask for split {split}."
        )
    left_out = f", leaving out {len(in_split) - len(chosen)} that the model was trained on" if seen else ""
    print(f"Scoring {len(chosen)} scans{'' if split == 'all' else f' of the {split} split'}{left_out}.")
    return chosen


class BatchEvaluator(BatchSegmenter):
    """Segments `cases` as `busnet segment` would, and scores each against its reference at the scan's own size."""

    def __init__(self, cases: Sequence[Case], **settings: Any) -> None:
        self._cases = {case.image: case for case in cases}
        jobs = [replace(job, mm_per_pixel=self._cases[job.path].mm_per_pixel) for job in jobs_for(self._cases)]
        super().__init__(Dataset(jobs), **settings)

    def process(self, job: Job) -> None:
        self.folder.process(job, self.segment, self._assess)

    def finish(self) -> Outcome:
        summary = summarise(self.folder.scores())
        print(describe(summary), end="\n\n")
        return self.folder.finish(self.jobs, summary)

    def _assess(self, job: Job, result: Segmentation) -> Assessment:
        case = self._cases[job.path]
        reference = read_mask(case.masks, result.mask_frames.shape)
        scores = score_case(result.mask_frames, reference, result.scan.mm_per_pixel)
        return Assessment(
            reference, {**scores, "source": case.source, "patient": case.patient, "diagnosis": case.diagnosis}
        )
