"""Naming the model behind a result."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from busnet.pipeline import __version__
from busnet.pipeline.bundle.location import WEIGHTS
from busnet.pipeline.bundle.writing import read_config


def describe_model(bundle_root: str, window: Sequence[int], decision: Mapping[str, float]) -> dict[str, Any]:
    """The ``model`` entry of ``results.json``. A batch is done again when it changes."""
    root = Path(bundle_root)
    with (root / WEIGHTS).open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256").hexdigest()
    version = read_config(root, "metadata")["version"]
    return {
        "name": root.resolve().name,
        "version": version,
        "busnet": __version__,
        "sha256": digest,
        "window": list(window),
        **decision,
    }
