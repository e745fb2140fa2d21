"""The output folder of one batch."""

from __future__ import annotations

import json
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.report import draw_views
from busnet.pipeline.results.faults import OutputError, cause_of, writing_to
from busnet.pipeline.results.jobs import Job
from busnet.pipeline.results.journal import fingerprint, identity
from busnet.pipeline.results.outcome import Outcome
from busnet.pipeline.results.overviews import Status, views_path, write_overviews
from busnet.pipeline.results.store import Store
from busnet.pipeline.writers import MASK_FORMATS, write_outputs
from busnet.transforms.reading.names import OTHER_KIND
from busnet.transforms.scan import NotAScan, ScanError


@dataclass(frozen=True, eq=False)
class Assessment:
    """How a segmentation compares with its reference."""

    #: (frames, height, width), uint8.
    reference: np.ndarray = field(repr=False)
    #: `score_case`'s, with the case's source, patient and diagnosis.
    scores: dict[str, Any]


Segment = Callable[[Job], Segmentation]
Assess = Callable[[Job, Segmentation], Assessment]


class OutputFolder:
    """Call `process` for each job, from any number of threads, and then `finish`.

    `model` is JSON-ready and identifies the weights and every setting that changes a mask.
    Each call raises `OutputError` if the folder cannot be written to, or another process is writing to it.
    """

    def __init__(
        self,
        output_dir: str | Path,
        *,
        model: Mapping[str, Any],
        formats: Sequence[str] = ("auto",),
        report: bool = True,
    ) -> None:
        if unknown := set(formats).difference(MASK_FORMATS):
            raise ValueError(f"unknown output format {min(unknown)!r}; choose from {', '.join(MASK_FORMATS)}")
        self.output_dir = Path(output_dir)
        self._model = dict(model)
        self._model_fingerprint = fingerprint(self._model)
        self._formats = tuple(formats)
        self._report = report
        self._statuses: dict[Path, Status] = {}
        with writing_to(self.output_dir):
            self._store = Store(self.output_dir)

    def process(self, job: Job, segment: Segment, assess: Assess | None = None) -> None:
        """Segment one scan and write its outputs, unless they are there already. A fault of the scan is recorded."""
        try:
            status = self._process(job, segment, assess)
        except OutputError:
            raise
        except NotAScan as error:
            status = Status(skipped=str(error))
        except Exception as error:
            status = Status(error=cause_of(error))
        self._statuses[job.path] = status

    def scores(self) -> list[dict[str, Any]]:
        """The assessed scans' scores, each with its ``input``, in the order of their paths."""
        statuses = sorted(self._statuses.items())
        return [{"input": str(path), **status.scores} for path, status in statuses if status.scores is not None]

    def finish(self, jobs: Sequence[Job], summary: Mapping[str, Any] | None = None) -> Outcome:
        """Write the files that cover the whole batch. `summary` is `summarise`'s, of `scores()`."""
        not_reached = Status(error="the run stopped before this scan")
        batch = [(job.path, self._statuses.get(job.path, not_reached)) for job in jobs]
        batch += [(path, Status(skipped=OTHER_KIND)) for job in jobs for path in job.passed_over]
        with writing_to(self.output_dir), closing(self._store):
            return write_overviews(self._store, batch, model=self._model, summary=summary, report=self._report)

    def _process(self, job: Job, segment: Segment, assess: Assess | None) -> Status:
        key = identity(job.path)
        origin = fingerprint([_state_of(job.path), repr(job.mm_per_pixel), self._model_fingerprint])
        settings = repr((self._formats, self._report, assess is not None))
        views_file = views_path(self.output_dir, key)
        earlier = None if assess else self._store.journal.get(key)
        if (
            earlier
            and (earlier.origin, earlier.settings) == (origin, settings)
            and self._store.holds(earlier)
            and (views_file.is_file() or not self._report)
        ):
            return Status(key, len(earlier.record["lesions"]), reused=True)

        segmentation = segment(job)
        assessment = assess(job, segmentation) if assess else None
        record = _record_of(segmentation)
        views = draw_views(segmentation, assessment.reference if assessment else None) if self._report else None
        draft = self._store.new_draft()
        with writing_to(self.output_dir):
            # Until the new pictures are there, the scan counts as not done: they can never be of other outlines.
            views_file.unlink(missing_ok=True)
            written = write_outputs(segmentation, draft, self._formats)
            self._store.place_outputs(
                draft, written, key=key, name=job.name, origin=origin, settings=settings, record=record
            )
            if views is not None:
                views_file.parent.mkdir(exist_ok=True)
                draft.write_text(json.dumps(views))
                draft.replace(views_file)
        return Status(key, len(record["lesions"]), scores=assessment.scores if assessment else None)


def _state_of(path: Path) -> tuple[int, int, int]:
    """Changes whenever the file does, even when a copy keeps its size and date."""
    state = path.stat()
    if stat.S_ISDIR(state.st_mode):
        raise ScanError("this folder cannot be read")
    if not stat.S_ISREG(state.st_mode):
        raise ScanError("not a regular file")
    return state.st_size, state.st_mtime_ns, state.st_ctime_ns


def _record_of(segmentation: Segmentation) -> dict[str, Any]:
    frames, height, width = segmentation.scan.pixels.shape
    spacing = segmentation.scan.mm_per_pixel
    return {
        "frames": frames,
        "width": width,
        "height": height,
        "mm_per_pixel": list(map(float, spacing)) if spacing else None,
        "uncertainty": round(float(segmentation.uncertainty), 3),
        "lesions": [lesion.as_record() for lesion in segmentation.lesions],
    }
