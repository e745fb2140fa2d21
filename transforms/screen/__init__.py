"""Tell tissue from the scanner's screen around it, by the picture alone. Nothing here imports torch or MONAI."""

from busnet.transforms.screen.views import find_views
from busnet.transforms.screen.writing import speckle_outlines, without_writing

__all__ = ["find_views", "speckle_outlines", "without_writing"]
