"""A training run's folder, which is itself a complete bundle."""

from __future__ import annotations

import json
import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

from busnet.pipeline.atomic import atomic_path
from busnet.pipeline.bundle.location import is_served, running_workflow
from busnet.pipeline.bundle.writing import copy_bundle, read_config, update_config
from busnet.pipeline.datasets import Case, write_cases
from busnet.pipeline.training.ranks import from_all_ranks, rank

logger = logging.getLogger(__name__)

CHECKPOINT, RESUME_CONFIG, SPLITS = Path("checkpoints", "last.pt"), Path("configs", "resume.json"), Path("splits.csv")


class RunFolder:
    """`output_dir` if it is new or empty, else a new folder inside it. With `resume`, the run in `output_dir`."""

    def __init__(self, output_dir: str | None, bundle_root: str, resume: bool = False) -> None:
        self.source = Path(bundle_root)
        if resume and not (output_dir and Path(str(output_dir), RESUME_CONFIG).is_file()):
            raise ValueError(f"There is no run to resume in {output_dir}. Give the run's own folder as output_dir.")
        self.resume = resume
        self.path = from_all_ranks(self._reserve(output_dir) if rank() == 0 else Path())[0].resolve()
        self.has_checkpoint = resume and (self.path / CHECKPOINT).is_file()
        workflow = running_workflow()
        self._config = deepcopy(workflow.parser.get()) if workflow else read_config(self.source, "train")

    def _reserve(self, output_dir: str | None) -> Path:
        if output_dir is None:
            parent = self.source / "runs" if is_served(self.source) else Path("runs")
        else:
            parent = Path(str(output_dir))
            parent.mkdir(parents=True, exist_ok=True)
            if self.resume or not any(parent.iterdir()):
                return parent
        for attempt in count(1):
            folder = parent / f"{time.strftime('%Y-%m-%d_%H%M%S')}{f'_{attempt}' if attempt > 1 else ''}"
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                continue
            return folder
        raise AssertionError

    def __truediv__(self, name: str | Path) -> str:
        return str(self.path / name)

    def begin(self, cases: Sequence[Case], decision: Mapping[str, float]) -> None:
        """Write everything but the weights: the bundle with this run's network, the splits, and how to resume."""
        if rank() > 0 or self.resume:
            return
        copy_bundle(self.source, self.path)
        model = {name: self._config[name] for name in ("network_def", "window")}
        update_config(self.path, "train", **model)
        update_config(self.path, "inference", **model, decision=decision)
        write_cases(cases, self.path / SPLITS)
        resumed = {"bundle_root": self / "", "dataset_dir": self / SPLITS, "output_dir": self / "", "resume": True}
        config = {name: value for name, value in self._config.items() if name != "_meta_"}
        with atomic_path(self.path / RESUME_CONFIG) as draft:
            draft.write_text(json.dumps({**config, **resumed, "fold": None, "folds": None}, indent=2, default=str))

    def end(self, record: Mapping[str, Any]) -> None:
        with atomic_path(self.path / "training.json") as draft:
            draft.write_text(json.dumps({"format": 1, **record}, indent=2))
        shutil.rmtree(self.path / "cache", ignore_errors=True)
