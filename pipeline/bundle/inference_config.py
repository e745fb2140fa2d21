"""``inference.json`` defines the road. Every other door takes its parts from there."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser


class InferenceConfig:
    """A bundle's ``inference.json``, with `overrides`. Indexing builds the named component."""

    def __init__(self, bundle_root: str | Path, overrides: Mapping[str, Any] | None = None) -> None:
        self._parser = ConfigParser()
        self._parser.read_config(Path(bundle_root, "configs", "inference.json"))
        self._parser.read_meta(Path(bundle_root, "configs", "metadata.json"))
        self._parser.update({"bundle_root": str(bundle_root), **(overrides or {})})

    def __getitem__(self, name: str) -> Any:
        return self._parser.get_parsed_content(name)
