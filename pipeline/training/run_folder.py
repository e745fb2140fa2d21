"""A training run's folder, which is itself a complete bundle."""

from __future__ import annotations

import json
import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

from busnet.pipeline.atomic import atomic_path, remove_drafts
from busnet.pipeline.bundle.history import EARLIER_SCANS, SPLITS, trained_on
from busnet.pipeline.bundle.location import CHECKPOINT, RECORD, RESUME_CONFIG, WEIGHTS, is_served, running_workflow
from busnet.pipeline.bundle.writing import copy_bundle, mark_as_users_own, read_config, set_model
from busnet.pipeline.datasets import Case, write_cases
from busnet.pipeline.training.ranks import from_all_ranks, rank
from busnet.pipeline.training.teachers import teaching_bundles

logger = logging.getLogger(__name__)


def timestamp() -> str:
    return time.strftime("%Y-%m-%d_%H%M%S")


def default_output_dir(bundle_root: str) -> str:
    return str(Path(bundle_root if is_served(bundle_root) else "", "runs", timestamp()))


def reserve_folder(wanted: Path) -> Path:
    """`wanted` if it is new or empty, else a new folder inside it. No two runs get the same one."""
    wanted.mkdir(parents=True, exist_ok=True)
    for attempt in count():
        folder = wanted / f"{timestamp()}{f'_{attempt}' if attempt > 1 else ''}" if attempt else wanted
        if not folder.exists() or not any(folder.iterdir()):
            with suppress(FileExistsError):
                (folder / "configs").mkdir(parents=True)
                break
    return folder


def has_checkpoint(output_dir: str, resume: bool = True) -> bool:
    return resume and Path(str(output_dir), CHECKPOINT).is_file()


def resumed_root(output_dir: str, source: str) -> str:
    """With a checkpoint, a run needs nothing more from the bundle that it began with, which may be gone."""
    return str(Path(output_dir).resolve()) if has_checkpoint(output_dir) else source


class RunFolder:
    """Where a run writes: see `reserve_folder`. With `resume` or `exact`, it is `output_dir` itself."""

    def __init__(self, output_dir: str, bundle_root: str, resume: bool = False, exact: bool = False) -> None:
        self.source, self.resume, wanted = Path(bundle_root), resume, Path(str(output_dir))
        if resume and not (wanted / RESUME_CONFIG).is_file():
            raise ValueError(f"There is no run to resume in {wanted}. Give the run's own folder as output_dir.")
        own = wanted if resume or exact or rank() > 0 else reserve_folder(wanted)
        self.path = from_all_ranks(own.resolve())[0]
        self.has_checkpoint = has_checkpoint(output_dir, resume)
        workflow = running_workflow()
        self._config = deepcopy(workflow.parser.get()) if workflow else read_config(self.source, "train")

    def __truediv__(self, name: str | Path) -> str:
        return str(self.path / name)

    def begin(self, cases: Sequence[Case], decision: Mapping[str, float]) -> None:
        """Write everything but the weights: the bundle with this run's network, the splits, and how to resume."""
        if rank() > 0:
            return
        remove_drafts(self.path)
        for entry in self.path.glob("cache/*"):  # MONAI fills its disk cache in place, so a kill may have cut one.
            entry.unlink()
        if self.has_checkpoint:
            return
        # With no checkpoint, a resumed run starts afresh from its source, which an upgrade may have changed.
        copy_bundle(self.source, self.path)
        network, window = self._config["network_def"], self._config["window"]
        set_model(self.path, network, window, decision)
        scans = sum(case.split == "train" for case in cases)
        mark_as_users_own(self.path, f"{scans} of a user's scans, starting from {self._config['start_from']} weights")
        if self.resume:
            return
        write_cases(cases, self.path / SPLITS)
        teachers = teaching_bundles(self._config.get("teachers", []))
        if teachers and "prepare_batch" not in self._config["train"]:
            raise ValueError("This train.json has no place for teachers. Give the shipped one as --config_file.")
        sources = [*teachers, self.source] if self._config["start_from"] == "bundle" else teachers
        if earlier := {path: case for source in sources for path, case in trained_on(source).items()}:
            write_cases(earlier.values(), self.path / EARLIER_SCANS)
            if seen := sum(case.split == "val" and case.image.resolve() in earlier for case in cases):
                logger.warning(
                    f"This run learns from weights that saw {seen} validation scans, so scores will flatter."
                )

        config = {name: value for name, value in self._config.items() if name != "_meta_"}
        root = {"_target_": f"{__name__}.resumed_root", "output_dir": "@output_dir", "source": self.source.resolve()}
        config.update(bundle_root=root, output_dir=self / "", resume=True, fold=None, folds=None)
        config["teachers"] = [teacher / WEIGHTS for teacher in teachers]  # A folder may gain later runs.
        config["dataset_dir"] = f"$str(@output_dir) + '/{SPLITS}'"
        with atomic_path(self.path / RESUME_CONFIG) as draft:
            draft.write_text(json.dumps(config, indent=2, default=str))

    def end(self, record: Mapping[str, Any]) -> None:
        with atomic_path(self.path / RECORD) as draft:
            draft.write_text(json.dumps({"format": 1, **record}, indent=2))
        shutil.rmtree(self.path / "cache", ignore_errors=True)
