"""``inference.json`` defines the road. Every other door takes its parts from there."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from busnet.pipeline.bundle.writing import read_config


class BundleConfig:
    """One of a bundle's configs, with `overrides`. Indexing builds the named component."""

    def __init__(
        self, bundle_root: str | Path, overrides: Mapping[str, Any] | None = None, name: str = "inference"
    ) -> None:
        self._parser = ConfigParser(read_config(Path(bundle_root), name))
        self._parser.update({"bundle_root": str(Path(bundle_root).absolute()), **(overrides or {})})

    def __getitem__(self, name: str) -> Any:
        try:
            return self._parser.get_parsed_content(name)
        except RuntimeError as wrapper:
            # MONAI says only which component failed; callers need to know why.
            cause: BaseException | None = wrapper
            while isinstance(cause, RuntimeError):
                cause = cause.__cause__
            if isinstance(cause, ValueError | OSError):
                raise cause from None
            raise
