"""MONAI dictionary transforms that read, prepare, augment and restore ultrasound scans.

Names are imported when first used, so that reading a file does not cost an import of PyTorch.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "LoadUltrasoundd": "load",
    "LoadMaskd": "load",
    "FindTissued": "tissue",
    "ScaleTissued": "scale",
    "StandardiseTissued": "standardise",
    "DecideLesionsd": "decide",
    "RestoreToSourced": "restore",
    "RandViewd": "augmentation.view",
    "ShrinkToWindowd": "augmentation.view",
    "RandWarpd": "augmentation.warp",
    "RandAnnotationsd": "augmentation.annotations",
    "RandGaind": "augmentation.acoustics",
    "RandDepthGaind": "augmentation.acoustics",
    "RandShadowd": "augmentation.acoustics",
    "RandSpeckled": "augmentation.acoustics",
    "RandBlurd": "augmentation.acoustics",
    "GraftLesions": "augmentation.grafting",
    "FixedFormd": "augmentation.ten_forms",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
