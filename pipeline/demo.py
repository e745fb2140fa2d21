"""A first look without any real scan: ``python -m busnet.pipeline.demo FOLDER``."""

from __future__ import annotations

import shlex
import subprocess
import sys
from pathlib import Path

from busnet.pipeline.bundle.location import shipped_bundle
from busnet.pipeline.phantoms import write_phantoms


def main(folder: Path) -> None:
    phantoms, runs, results = (folder.absolute() / name for name in ("synthetic_phantoms", "runs", "results"))
    print(f"Making 24 synthetic speckle phantoms in {phantoms}")
    write_phantoms(phantoms, 24)
    config = shipped_bundle() / "configs" / "train.json"
    training = ["--config_file", config, "--dataset_dir", phantoms, "--output_dir", runs, "--epochs", "3"]
    for command in (
        ["monai.bundle", "run", "training", *training],
        ["busnet.pipeline.cli", "segment", phantoms / "images", "-o", results],
    ):
        words = ["-m", *map(str, command)]
        print(f"\n$ python {shlex.join(words)}", flush=True)
        subprocess.run([sys.executable, *words], check=True)
    tensorboard = Path(sys.executable).with_name("tensorboard")
    print(
        "\nThe phantoms are synthetic, so none of this says how well the model does on real scans.\n"
        f"Outlines by the shipped weights: open {results / 'report.html'}\n"
        f"The training run: {shlex.join([str(tensorboard), '--logdir', str(runs)])}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))
