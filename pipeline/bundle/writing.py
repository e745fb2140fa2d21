"""Making one bundle out of another."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from busnet.pipeline.atomic import atomic_path, copy_atomically
from busnet.pipeline.bundle.location import WEIGHTS

CONFIGS = ("metadata", "inference", "train", "evaluate", "multi_gpu_train", "paper", "paper_protocol")
USERS_OWN = "> These weights come from a user's own run. The card below describes the shipped weights.\n\n"


def read_config(bundle: Path, name: str) -> dict[str, Any]:
    return json.loads((bundle / "configs" / f"{name}.json").read_text("utf-8"))


def update_config(bundle: Path, name: str, /, **values: Any) -> None:
    config = {**read_config(bundle, name), **values}
    with atomic_path(bundle / "configs" / f"{name}.json") as draft:
        draft.write_text(json.dumps(config, indent=2) + "\n", "utf-8")


def copy_bundle(source: Path, target: Path) -> None:
    """Copy what defines a bundle: not its weights, nor anything about the scans that it was trained on."""
    for part in ("LICENSE", "docs/README.md", "configs/logging.conf", *(f"configs/{name}.json" for name in CONFIGS)):
        copy_atomically(source / part, target / part)


def copy_trained_bundle(source: Path, target: Path) -> None:
    """The weights come last, so a copy that has them is whole."""
    copy_bundle(source, target)
    copy_atomically(source / WEIGHTS, target / WEIGHTS)


def set_model(bundle: Path, network_def: Any, window: Any, decision: Mapping[str, float]) -> None:
    """Record, in every config that names them, the settings that belong to the bundle's weights."""
    update_config(bundle, "train", network_def=network_def, window=window)
    update_config(bundle, "inference", network_def=network_def, window=window, decision=decision)
    shapes = read_config(bundle, "metadata")["network_data_format"]
    shapes["inputs"]["image"]["spatial_shape"] = shapes["outputs"]["pred"]["spatial_shape"] = window
    update_config(bundle, "metadata", network_data_format=shapes)


def mark_as_users_own(bundle: Path, data_source: str) -> None:
    """Keep the shipped model's data and figures from being read as this bundle's."""
    update_config(bundle, "metadata", data_source=data_source)
    card = bundle / "docs" / "README.md"
    if not (text := card.read_text("utf-8")).startswith(USERS_OWN):
        card.write_text(USERS_OWN + text, "utf-8")
