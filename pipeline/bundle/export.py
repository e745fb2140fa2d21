"""A model for other programs: TorchScript, ONNX, and a zip laid out as in MONAI's model zoo."""

from __future__ import annotations

import json
import logging
import shutil
import tempfile
import warnings
from pathlib import Path

import torch
from monai.data import save_net_with_metadata

from busnet.pipeline.atomic import atomic_path
from busnet.pipeline.bundle.config import BundleConfig
from busnet.pipeline.bundle.location import BUNDLE_NAME
from busnet.pipeline.bundle.writing import copy_trained_bundle, read_config


def export_bundle(bundle: Path, output_dir: Path) -> list[Path]:
    """Write the three files and return their paths. None holds a scan, a file name or a split."""
    metadata = read_config(bundle, "metadata")
    targets = [output_dir / name for name in ("model.ts", "model.onnx", f"{BUNDLE_NAME}_v{metadata['version']}.zip")]
    for target in targets:
        if target.exists():
            raise FileExistsError(f"{target} exists already. Export to another folder, or remove it.")
    config = BundleConfig(bundle, {"device": "cpu"})
    network, example = config["network"], torch.zeros(2, 1, *config["window"])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)

    with (
        atomic_path(targets[0]) as script,
        atomic_path(targets[1]) as onnx,
        atomic_path(targets[2]) as archive,
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore"),  # The exporters warn about PyTorch's own deprecations.
    ):
        configs = {"inference.json": json.dumps(read_config(bundle, "inference")).encode()}
        save_net_with_metadata(torch.jit.script(network), str(script), meta_values=metadata, more_extra_files=configs)
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["image"],
            output_names=["pred"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # Stack traces, with this machine's paths.
        program.save(onnx, external_data=False)

        copy = Path(scratch, BUNDLE_NAME)
        copy_trained_bundle(bundle, copy)
        shutil.copyfile(script, copy / "models" / "model.ts")
        shutil.make_archive(str(archive.with_suffix("")), "zip", scratch, BUNDLE_NAME)
    return targets
