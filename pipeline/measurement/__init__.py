"""From outlines to measured lesions."""

from busnet.pipeline.measurement.lesion import Caliper, Lesion, measure_lesions
from busnet.pipeline.measurement.outlines import outlines_of

__all__ = ["Caliper", "Lesion", "measure_lesions", "outlines_of"]
