"""Data sets, engines, measurements, writers and the command line around the bundle."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from busnet.pipeline.inference.segmenter import Segmenter

__all__ = ["Segmenter"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Imported on first use: it brings in PyTorch, which `busnet --help` and `busnet check` do without.
    if name != "Segmenter":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from busnet.pipeline.inference.segmenter import Segmenter

    return Segmenter
