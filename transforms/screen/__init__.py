"""Tell tissue from the scanner's screen around it, by the picture alone. Nothing here imports torch or MONAI."""

from busnet.transforms.screen.views import find_views

__all__ = ["find_views"]
