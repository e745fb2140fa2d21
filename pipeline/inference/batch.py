"""Segmenting many files, with reading, the network and writing side by side."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine
from monai.data import Dataset
from monai.engines import Evaluator
from tqdm import tqdm

from busnet.pipeline.hardware import keep_freed_memory
from busnet.pipeline.inference.road import Road
from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.results import Job, Outcome, OutputFolder, find_inputs
from busnet.transforms.reading import read_shape
from busnet.transforms.reading.spacing import checked_spacing

#: Scans with more pixels than this are held in memory one at a time.
LARGE_SCAN = 40_000_000
_ALWAYS_STILLS = (".png", ".jpg", ".jpeg", ".bmp")


def scans_to_segment(
    inputs: str | Path | Sequence[str | Path] | None,
    output_dir: str | Path,
    mm_per_pixel: float | Sequence[float] | None = None,
    spacing_table: str | Path | None = None,
) -> Dataset:
    """A `Job` for each scan in `inputs`. A scan that `spacing_table` lists takes its spacing from there."""
    if not inputs:
        raise ValueError("Say where the scans are, with --dataset_dir DIR.")
    paths = [Path(str(path)) for path in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    spacing, jobs = checked_spacing(mm_per_pixel) or None, find_inputs(paths, Path(str(output_dir)))
    if spacing_table is None:
        return Dataset([replace(job, mm_per_pixel=spacing) for job in jobs])

    from busnet.pipeline.datasets import read_spacing_table

    table = read_spacing_table(Path(spacing_table))
    table.refuse_ambiguous(job.path for job in jobs)
    return Dataset([replace(job, mm_per_pixel=table.lookup(job.path) or spacing) for job in jobs])


class BatchSegmenter(Evaluator):
    """Each iteration hands one `Job` to a pool of threads. `run` ends with `outcome` set and described.

    Raises:
        SystemExit: with status 1, after all else is done, if a file failed or there was no scan.
    """

    def __init__(
        self,
        dataset: Dataset,
        road: Road,
        model: Mapping[str, Any],
        output_dir: str | Path,
        formats: str | Sequence[str] = ("auto",),
        report: bool = False,
    ) -> None:
        self.jobs: list[Job] = list(dataset.data)
        super().__init__(next(road.network.parameters()).device, self.jobs, decollate=False)
        self.road, self.output_dir = road, Path(str(output_dir))
        formats = [formats] if isinstance(formats, str) else formats
        self._folder_settings: dict[str, Any] = {"model": model, "formats": formats, "report": report}
        self._workers = 2 * torch.get_num_threads()  # So that each core has a scan waiting as it ends one.
        self._pending: deque[Future[None]] = deque()
        self._large_scan = threading.Lock()
        self.outcome: Outcome | None = None

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        keep_freed_memory()
        self.road.inferer.prepare(self.road.network)  # Unfit weights are no fault of the first scan.
        self.folder = OutputFolder(self.output_dir, **self._folder_settings)
        self._pool = ThreadPoolExecutor(self._workers)
        self._bar = tqdm(total=len(self.jobs), unit="scan", leave=False, disable=None, delay=1)
        try:
            super().run(global_epoch)
            self._wait_until(0)
        finally:
            self._pool.shutdown(cancel_futures=True)
            self._bar.close()
        self.outcome = self.finish()
        print(self.outcome.describe())
        if not self.outcome.ok:
            raise SystemExit(1)

    def _iteration(self, engine: Engine, job: Job) -> dict[str, Any]:  # type: ignore[override]
        self._pending.append(self._pool.submit(self._process_in_turn, job))
        self._wait_until(4 * self._workers)
        return {}

    def _wait_until(self, pending: int) -> None:
        while len(self._pending) > pending:
            self._pending.popleft().result()
            self._bar.update()

    def _process_in_turn(self, job: Job) -> None:
        with self._large_scan if _is_large(job.path) else nullcontext():
            self.process(job)

    def segment(self, job: Job) -> Segmentation:
        return self.road.segment(job.path, job.mm_per_pixel, alone=len(self.jobs) == 1)

    def process(self, job: Job) -> None:
        self.folder.process(job, self.segment)

    def finish(self) -> Outcome:
        return self.folder.finish(self.jobs)


def _is_large(path: Path) -> bool:
    if path.suffix.lower() not in _ALWAYS_STILLS and path.is_file():
        with suppress(ValueError, OSError):  # Reading it will name the cause.
            return prod(read_shape(path)) > LARGE_SCAN
    return False
