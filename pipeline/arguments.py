"""The ``busnet`` command's options."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

#: `writers.MASK_FORMATS`, which would cost ``--help`` an import of NumPy and OpenCV.
FORMATS = ("auto", "png", "nifti", "nrrd", "seg", "sr")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="busnet",
        description="Outline lesions in breast ultrasound. Research software, not a medical device.",
        epilog="Each command has its own --help.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Any:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.").add_argument

    def add_model(add: Any) -> None:
        add("--model", type=Path, metavar="RUN", help="a training run's folder (default: the shipped weights)")

    def add_device(add: Any) -> None:
        add("--device", type=device, help="cpu, cuda or cuda:N (default: a GPU when there is one)")

    def add_data(add: Any, nargs: str = "+") -> None:
        add(
            "dataset_dir",
            nargs=nargs,
            type=Path,
            metavar="DIR",
            help="outlined scans: a folder or a table; several are pooled",
        )

    def add_output(add: Any, what: str, **settings: Any) -> None:
        add("-o", "--output", dest="output_dir", type=Path, metavar="OUT", help=what, **settings)

    def add_batch_options(add: Any) -> None:
        add_model(add)
        add("--no-report", dest="report", action="store_false", help="skip report.html")
        add_device(add)
        add("--runtime", choices=("auto", "torch"), help="auto (default) uses OpenVINO on a CPU")

    add = command("segment", "outline and measure the lesions in scans")
    add("dataset_dir", nargs="+", type=Path, metavar="INPUT", help="DICOM or picture files, or folders of them")
    add_output(add, "the folder for masks, results.json, lesions.csv and report.html", required=True)
    add(
        "--format",
        dest="formats",
        type=formats,
        action="extend",
        metavar="NAME[,NAME]",
        help=f"of {', '.join(FORMATS)}; auto (default) is PNG for a still and NIfTI for a cine",
    )
    add(
        "--mm-per-pixel",
        type=spacing,
        metavar="X[xY]",
        help="for files that give no spacing, such as 0.07 or 0.07x0.08",
    )
    add("--spacing-table", type=Path, metavar="TABLE", help="a CSV or xlsx with the columns image and mm_per_pixel")
    add("--min-confidence", type=float, metavar="P", help="mark lesions from this confidence up (default: the model's)")
    add_batch_options(add)

    add = command("evaluate", "score a model against reference outlines")
    add_data(add)
    add_output(add, "the folder for scores, masks and report.html (default: evaluation)")
    add(
        "--split",
        choices=("train", "val", "test", "all"),
        help="default: test, else val, else all that the model has not seen",
    )
    add_batch_options(add)

    add = command("train", "fine-tune the shipped weights on your own outlined scans, or train new ones")
    add_data(add, nargs="*")
    add_output(add, "the run's folder (default: a new one in runs/)")
    add_model(add)
    add("--epochs", type=positive, metavar="N", help="default: 30")
    add("--patience", type=positive, metavar="N", help="stop after N epochs without a better score (default: 15)")
    add("--start-from", choices=("bundle", "imagenet", "random"), help="default: bundle, the weights of --model")
    add("--encoder-weights", metavar="NAME", help="a model hub name or a folder, for --start-from imagenet")
    add("--paper", action="store_true", help="train the paper's configuration from random weights")
    add("--folds", type=positive, metavar="N", help="cross-validate by patient; OUT becomes an ensemble of the folds")
    add("--learning-rate", type=float, metavar="RATE")
    add("--batch-size", type=positive, metavar="N")
    add("--seed", type=int)
    add_device(add)
    add("--resume", type=Path, metavar="RUN", help="continue an interrupted run")

    add = command("check", "say what a data set holds, and what is wrong with it")
    add_data(add)
    add("--all", action="store_true", help="list every file, however many")

    add = command("export", "write a model as TorchScript, ONNX and a model-zoo zip")
    add_output(add, "the folder to write to (default: export)", default=Path("export"))
    add_model(add)

    add = command("label", "serve a folder of scans to 3D Slicer or OHIF with MONAI Label, on this machine only")
    add("studies", type=Path, metavar="DIR", help="a flat folder of scans; labels are saved in DIR/labels")
    add_model(add)
    add("--app", type=Path, metavar="FOLDER", help="holds the working copy of the model (default: DIR/.busnet-label)")
    add("--port", type=positive, default=8000, help="default: 8000")
    add("--allow-origin", action="append", default=[], metavar="URL", help="let a web viewer at this address connect")
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def device(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return text


def formats(text: str) -> list[str]:
    names = [name.strip() for name in text.lower().split(",")]
    if not set(names) <= set(FORMATS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(FORMATS)}, not {text!r}")
    return names


def spacing(text: str) -> tuple[float, float]:
    """One size, or two joined by an x. A comma is a decimal comma."""
    x, _, y = text.lower().replace(",", ".").partition("x")
    return float(x), float(y or x)
