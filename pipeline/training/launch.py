"""Starting, resuming and cross-validating through the bundle's own configs."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from monai.bundle import ConfigWorkflow

from busnet.pipeline.atomic import atomic_path
from busnet.pipeline.bundle.location import RECORD, RESUME_CONFIG, WEIGHTS
from busnet.pipeline.bundle.weights import read_checkpoint, save_atomically
from busnet.pipeline.bundle.writing import copy_bundle, read_config, set_model
from busnet.pipeline.datasets import assign_splits, check_dataset
from busnet.pipeline.training.monitoring import describe_figures
from busnet.pipeline.training.run_folder import default_output_dir, has_checkpoint, reserve_folder

PLAN = "cross_validation.json"


def train(bundle: Path, overlays: Sequence[str], settings: Mapping[str, Any]) -> None:
    """As ``python -m monai.bundle run training``, with the bundle's named `overlays` on ``train.json``."""
    _run_workflow([bundle / "configs" / f"{name}.json" for name in ("train", *overlays)], settings)


def resume(run: Path) -> None:
    if (run / PLAN).is_file():
        _run_folds(run)
    elif (run / RESUME_CONFIG).is_file():
        _run_workflow([run / RESUME_CONFIG], {"output_dir": str(run.resolve())})  # It may have been moved.
    else:
        raise ValueError(f"There is no run to resume in {run}. Give the folder that training named when it began.")


def cross_validate(bundle: Path, overlays: Sequence[str], settings: Mapping[str, Any]) -> None:
    """Train ``fold_0``, ``fold_1``, ... and make the folder that holds them a bundle of their ensemble."""
    # Data that cannot be split is refused before a folder is made.
    assign_splits(check_dataset(settings["dataset_dir"]).cases, fold=0, folds=settings["folds"])
    folder = reserve_folder(Path(settings.get("output_dir") or default_output_dir(str(bundle))))
    plan = {"format": 1, "bundle": str(bundle), "overlays": list(overlays), "settings": dict(settings)}
    with atomic_path(folder / PLAN) as draft:
        draft.write_text(json.dumps(plan, indent=2))
    print(f"The folds are in {folder}")
    _run_folds(folder)


def _run_workflow(configs: Sequence[Path], settings: Mapping[str, Any]) -> None:
    logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)
    workflow = ConfigWorkflow([str(config) for config in configs], workflow_type="train", **settings)
    workflow.initialize()
    workflow.run()
    workflow.finalize()


def _run_folds(folder: Path) -> None:
    plan = json.loads((folder / PLAN).read_text())
    folds = [folder.resolve() / f"fold_{n}" for n in range(plan["settings"]["folds"])]
    for n, fold in enumerate(folds):
        if (fold / RECORD).is_file():
            continue
        print(f"\nFold {n + 1} of {len(folds)}")
        if has_checkpoint(str(fold)):
            resume(fold)
        else:
            settings = {**plan["settings"], "fold": n, "output_dir": str(fold), "folder#exact": True}
            train(_start_of_later_fold(plan, folds[0]) if n else Path(plan["bundle"]), plan["overlays"], settings)
    _join(folds, folder)

    # The last epoch's figures: the best epoch was chosen on the very scans that it is scored on.
    scores = [json.loads((fold / RECORD).read_text())["history"][-1] for fold in folds]
    means = {name: fmean(each[name] for each in scores if name in each) for name in set().union(*scores)}
    print("\nEach fold after its last epoch, on the patients that it held out:")
    for name, figures in [*zip((fold.name for fold in folds), scores, strict=True), ("mean", means)]:
        print(f"  {name:<8}{describe_figures(figures)}")
    print(f"Use all folds together with: busnet segment SCANS -o OUT --model {folder}")


def _start_of_later_fold(plan: Mapping[str, Any], first: Path) -> Path:
    """The folds share one input once joined, even if an upgrade has changed the bundle since the first began."""
    bundle = Path(plan["bundle"])
    if read_config(bundle, "inference")["standardise"] == read_config(first, "inference")["standardise"]:
        return bundle
    if plan["overlays"] or plan["settings"].get("start_from", "bundle") != "bundle":
        return first
    raise ValueError(
        f"The weights that {first} started from have been replaced, so the other folds cannot match it. "
        f"Each finished fold works as --model. To go on, move the folds out of {first.parent} and resume again."
    )


def _join(folds: Sequence[Path], folder: Path) -> None:
    configs = [read_config(fold, "inference") for fold in folds]
    network = {"_target_": "busnet.networks.Ensemble", "members": [config["network_def"] for config in configs]}
    decision = {name: fmean(config["decision"][name] for config in configs) for name in configs[0]["decision"]}
    copy_bundle(folds[0], folder)
    set_model(folder, network, configs[0]["window"], decision)
    weights = {
        f"members.{n}.{name}": tensor
        for n, fold in enumerate(folds)
        for name, tensor in read_checkpoint(fold / WEIGHTS).items()
    }
    save_atomically(weights, folder / WEIGHTS)
