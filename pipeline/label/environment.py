"""The Python environment that MONAI Label runs in."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import venv
from importlib.resources import files
from pathlib import Path

from busnet.pipeline.cache import cache_folder


def label_python() -> Path:
    """The interpreter of ``$BUSNET_LABEL_ENV`` or of our cached environment, installed first if need be."""
    folder = Path(os.environ.get("BUSNET_LABEL_ENV") or cache_folder() / "label-environment").absolute()
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    requirements = files("busnet.pipeline.label") / "requirements.txt"
    installed = folder / "busnet-requirements.txt"
    if not installed.is_file() or installed.read_text() != requirements.read_text():
        print(f"Installing MONAI Label in {folder}. This is done once, and takes 8 GB and some minutes.", flush=True)
        if not python.exists():
            venv.create(folder, with_pip=True)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", str(requirements)]).returncode:
            raise OSError("pip could not install MONAI Label; its message is above. Run the command again to retry.")
        installed.write_text(requirements.read_text())
    return python


def copy_code(folder: Path) -> Path:
    """Give Label's environment the very code that is running, wherever that was installed from."""
    shutil.rmtree(folder, ignore_errors=True)
    for package in ("networks", "transforms", "pipeline"):
        shutil.copytree(str(files(f"busnet.{package}")), folder / "busnet" / package)
    return folder


if __name__ == "__main__":
    label_python()
