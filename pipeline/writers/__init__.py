"""Writing what was found in the formats that clinicians' tools open."""

from busnet.pipeline.writers.outputs import MASK_FORMATS, write_outputs

__all__ = ["MASK_FORMATS", "write_outputs"]
