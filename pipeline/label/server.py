"""Starting the stock MONAI Label server on a working copy of a bundle."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from busnet.pipeline.bundle.location import BUNDLE_NAME, WEIGHTS, find_bundle
from busnet.pipeline.bundle.writing import copy_trained_bundle
from busnet.pipeline.label.environment import copy_code, label_python
from busnet.transforms.reading import SCAN_SUFFIXES, may_be_scan, scan_stem

HOST = "127.0.0.1"


def serve(studies: Path, model: Path | None, home: Path | None, port: int, allowed_origins: Sequence[str]) -> None:
    """Become the server. `home` keeps the app, its logs, and the working copy that training improves."""
    if not studies.is_dir():
        raise ValueError(f"{studies} is not a folder.")
    home = (home or studies / ".busnet-label").absolute()
    app = home / "monaibundle"
    working_copy = app / "model" / BUNDLE_NAME
    source = find_bundle(model)
    if model and (working_copy / WEIGHTS).exists():
        _refuse_another_model(working_copy, source)
    _check_studies(studies)
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except (OSError, OverflowError) as error:
            raise ValueError(f"Cannot listen on port {port} ({error}). Choose another with --port.") from None

    command = [str(label_python()), "-m", "monailabel.main"]
    if not app.exists():
        copy_app = ["apps", "--download", "--name", app.name, "--output", str(home)]  # From Label's own package.
        subprocess.run([*command, *copy_app], check=True, stdout=subprocess.DEVNULL)
    if not (working_copy / WEIGHTS).exists():
        copy_trained_bundle(source, working_copy)

    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(command[0]).parent), *os.get_exec_path()]),  # For Label's own torchrun.
        "PYTHONPATH": str(copy_code(app / "busnet-code")),
        "BUSNET_LABEL_ORIGINS": json.dumps([origin.rstrip("/") for origin in allowed_origins]),
        "MONAI_LABEL_DATASTORE_FILE_EXT": json.dumps([f"*{ending}" for ending in _endings()]),
        "MONAI_LABEL_SESSION_PATH": str(app / "sessions"),
        "MONAI_LABEL_TRACKING_ENABLED": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    command += ["start_server", "--app", str(app), "--studies", str(studies.absolute()), "--host", HOST]
    command += ["--port", str(port), "--uvicorn_app", "busnet.pipeline.label.guard:app"]
    for name, value in {"models": BUNDLE_NAME, "zoo_source": "local", "sam2": "false"}.items():
        command += ["--conf", name, value]
    print(f"Connect 3D Slicer or OHIF to http://{HOST}:{port}. The model that it trains is in {working_copy}")
    sys.stdout.flush()
    os.chdir(app)  # Label reads settings from a .env in the working directory.
    os.execve(command[0], command, environment)


def _endings() -> list[str]:
    # Label matches case exactly, and takes the last ending that fits.
    return sorted({case(ending) for ending in SCAN_SUFFIXES for case in (str.lower, str.upper)}, key=len)


def _check_studies(studies: Path) -> None:
    scans = [path for path in studies.iterdir() if path.is_file() and path.name[0] != "." and may_be_scan(path)]
    listed = [path for path in scans if path.name.endswith(tuple(_endings()))]
    if shared := [stem for stem, count in Counter(map(scan_stem, listed)).items() if count > 1]:
        raise ValueError(
            "MONAI Label would give one label to scans whose names differ only in the ending. "
            f"Rename them: {', '.join(shared[:5])}"
        )
    if len(listed) < len(scans):
        print(f"MONAI Label will not list {len(scans) - len(listed)} scans without a usual ending, such as .dcm.")
    if not listed:
        print(f"There is no scan directly in {studies} yet; MONAI Label does not look in subfolders.")


def _refuse_another_model(working_copy: Path, source: Path) -> None:
    wanted = (source / WEIGHTS).read_bytes()
    if not any(kept.read_bytes() == wanted for kept in (working_copy / WEIGHTS).parent.glob("*.pt")):
        raise ValueError(
            f"{working_copy} holds another model, which annotators may have trained. "
            "Leave out --model to go on with it, or give a new folder with --app."
        )
