"""Where a bundle is."""

from __future__ import annotations

import inspect
import os
import sys
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monai.bundle import ConfigWorkflow

BUNDLE_NAME = "busnet_breast_ultrasound"
WEIGHTS = Path("models", "model.pt")
#: In a training run: written as it begins, after each epoch, and as it ends.
RESUME_CONFIG, CHECKPOINT, RECORD = Path("configs", "resume.json"), Path("checkpoints", "last.pt"), "training.json"


def shipped_bundle() -> Path:
    return Path(str(files("busnet.bundles") / BUNDLE_NAME))


def find_bundle(model: str | os.PathLike[str] | None) -> Path:
    """The bundle that a user means: a training run's folder, the weights file in one, or by default ours."""
    if model is None:
        return shipped_bundle()
    path = Path(model).resolve()
    root = path.parents[1] if path.parts[-2:] == WEIGHTS.parts else path
    if root == path and (later := sorted(path.glob(f"[0-9]*/{WEIGHTS}"))):
        first = f", or {model}/{WEIGHTS} for the first" if (path / WEIGHTS).is_file() else ""
        raise ValueError(f"{model} holds later runs. Give {later[-1].parents[1]} for the latest{first}.")
    for part in (Path("configs", "inference.json"), WEIGHTS):
        if not (root / part).is_file():
            raise ValueError(f"{model} is not a trained bundle: it has no {part}. Give a training run's folder.")
    if (root / RESUME_CONFIG).is_file() and not (root / RECORD).is_file():
        print(f"{model} has not finished training; these are its best weights so far.", file=sys.stderr)
    return root


def running_workflow() -> ConfigWorkflow | None:
    """The workflow whose config is being resolved. MONAI tells a config neither its own path nor its overrides."""
    from monai.bundle import ConfigWorkflow

    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == ConfigWorkflow.__module__:
            workflow = frame.f_locals.get("self")
            if isinstance(workflow, ConfigWorkflow):
                return workflow
        frame = frame.f_back
    return None


def running_bundle_root() -> str:
    """The default ``bundle_root``: the bundle that ``--config_file`` is in, whatever the working directory."""
    workflow = running_workflow()
    if workflow is None:
        raise ValueError("Set bundle_root to the bundle's folder: a config cannot tell which file it was read from.")
    return str(workflow.config_root_path.resolve().parent)


def is_served(bundle_root: str | Path) -> bool:
    """Whether this process works for a MONAI Label server whose app holds the bundle."""
    app = os.environ.get("MONAI_LABEL_APP_DIR")
    return app is not None and (Path(app, "model", Path(bundle_root).name).resolve() == Path(bundle_root).resolve())
