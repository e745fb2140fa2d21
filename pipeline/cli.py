"""The ``busnet`` command. Each door imports its work only when it is opened, so that ``--help`` is instant."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from busnet.pipeline.arguments import build_parser
from busnet.pipeline.bundle.location import find_bundle
from busnet.pipeline.errors import plain_message


def segment(arguments: argparse.Namespace) -> int:
    from busnet.pipeline.bundle.config import BundleConfig

    settings = _given(arguments, "dataset_dir", "output_dir", "formats", "report", "device", "runtime")
    settings |= _given(arguments, "mm_per_pixel", "spacing_table")
    if arguments.min_confidence is not None:
        settings["decision#min_confidence"] = arguments.min_confidence
    BundleConfig(find_bundle(arguments.model), settings)["evaluator"].run()
    return 0


def evaluate(arguments: argparse.Namespace) -> int:
    from busnet.pipeline.bundle.config import BundleConfig

    settings = _given(arguments, "dataset_dir", "output_dir", "split", "report", "device", "runtime")
    BundleConfig(find_bundle(arguments.model), settings, name="evaluate")["evaluator"].run()
    return 0


def train(arguments: argparse.Namespace) -> int:
    names = ("epochs", "patience", "start_from", "learning_rate", "batch_size", "seed", "folds", "device")
    settings = _given(arguments, *names)
    if arguments.resume and (settings or arguments.dataset_dir or arguments.output_dir or arguments.model):
        raise ValueError("--resume continues a run with the scans and settings that it began with; give nothing else.")
    if not arguments.resume and not arguments.dataset_dir:
        raise ValueError("Say where the outlined scans are: busnet train DIR")
    if arguments.paper and arguments.start_from not in (None, "random"):
        raise ValueError("The paper's network has no trained weights to start from; leave out --start-from.")
    if arguments.encoder_weights and arguments.start_from != "imagenet":
        raise ValueError("--encoder-weights goes with --start-from imagenet.")

    from busnet.pipeline.training import launch

    if arguments.resume:
        launch.resume(arguments.resume)
        return 0
    # Absolute, because a config reads a string that starts with $, @ or % as code.
    settings["dataset_dir"] = [str(path.absolute()) for path in arguments.dataset_dir]
    if arguments.output_dir:
        settings["output_dir"] = str(arguments.output_dir.absolute())
    if arguments.encoder_weights:
        folder = Path(arguments.encoder_weights)
        is_code = arguments.encoder_weights.startswith(("$", "@", "%"))
        settings["encoder_weights"] = (
            str(folder.absolute()) if folder.is_dir() or is_code else arguments.encoder_weights
        )
    start = launch.train if arguments.folds is None else launch.cross_validate
    start(find_bundle(arguments.model), ["paper"] if arguments.paper else [], settings)
    return 0


def check(arguments: argparse.Namespace) -> int:
    from busnet.pipeline.datasets import check_dataset

    inventory = check_dataset(arguments.dataset_dir)
    print(inventory.describe(None) if arguments.all else inventory.describe())
    return 0 if inventory.ok else 1


def export(arguments: argparse.Namespace) -> int:
    from busnet.pipeline.bundle.export import export_bundle

    print("Wrote:", *export_bundle(find_bundle(arguments.model), arguments.output_dir), sep="\n  ")
    return 0


def label(arguments: argparse.Namespace) -> int:
    from busnet.pipeline.label.server import serve

    serve(arguments.studies, arguments.model, arguments.app, arguments.port, arguments.allow_origin)
    return 0


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set. The bundle's configs hold the defaults."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def run(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = build_parser().parse_args(argv)
    door = {door.__name__: door for door in (segment, evaluate, train, check, export, label)}[arguments.command]
    try:
        if door not in (check, label):
            _import_monai_quickly()
        return door(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        hint = {
            segment: " Run the same command to continue.",
            train: " Continue with busnet train --resume and the folder named above.",
        }
        print(f"\nInterrupted.{hint.get(door, '')}", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        print(f"busnet: {message}", file=sys.stderr)
        return 1


def _import_monai_quickly() -> None:
    """The import makes half a million objects that live for ever; looking for garbage among them takes a second."""
    gc.disable()
    try:
        import monai  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    status = run()
    if sys.argv[1] in ("segment", "evaluate"):
        # Everything is written and closed. Taking PyTorch apart object by object would add most of a second.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    main()
