"""The bundle under MONAI's own command line and tools."""

import zipfile

import monai.bundle
import numpy as np
import onnx
import pytest
import torch
from doors import BUNDLE, CONFIGS, busnet, masks_in, monai_bundle, read_json, read_weights, same_tensors

from busnet.networks import BUSNet
from busnet.pipeline import Segmenter
from busnet.pipeline.inference.runtime import import_openvino

FILES = {"config_file": str(CONFIGS / "inference.json"), "meta_file": str(CONFIGS / "metadata.json")}
WEIGHTS = str(BUNDLE / "models" / "model.pt")


def windows(count):
    return torch.randn(count, 1, 224, 192, generator=torch.Generator().manual_seed(0))


def run_onnx(path, inputs):
    compiled = import_openvino().Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return torch.from_numpy(compiled(inputs.numpy())[0])


@pytest.mark.parametrize(("name", "kind"), [("train", "train"), ("inference", "infer")])
def test_check_properties(name, kind, phantoms, tmp_path):
    settings = {"dataset_dir": str(phantoms), "output_dir": str(tmp_path)}
    workflow = monai.bundle.ConfigWorkflow(str(CONFIGS / f"{name}.json"), workflow_type=kind, **settings)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_training_and_inference_name_one_network():
    train, inference = (read_json(CONFIGS / f"{name}.json") for name in ("train", "inference"))
    assert (train["network_def"], train["window"]) == (inference["network_def"], inference["window"])


def test_metadata_has_what_the_zoo_requires():
    metadata = read_json(CONFIGS / "metadata.json")
    versions = {"version", "monai_version", "pytorch_version", "numpy_version", "required_packages_version"}
    assert versions | {"schema", "task", "description", "authors", "copyright"} <= metadata.keys()
    assert metadata["version"] in metadata["changelog"]
    fields = {"type", "format", "num_channels", "spatial_shape", "dtype", "value_range", "is_patch_data", "channel_def"}
    assert fields | {"modality"} <= metadata["network_data_format"]["inputs"]["image"].keys()
    assert fields <= metadata["network_data_format"]["outputs"]["pred"].keys()
    assert (BUNDLE / "models" / "model.pt").stat().st_size < 25e6


def test_verify_net_in_out():
    assert (
        "data shape of network is verified"
        in monai_bundle("verify_net_in_out", "network_def", *(f"--{k}={v}" for k, v in FILES.items())).stdout
    )


def test_ckpt_export_and_onnx_export(segmenter, tmp_path):
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), WEIGHTS, **FILES)
    monai.bundle.onnx_export("network_def", str(tmp_path / "model.onnx"), WEIGHTS, **FILES)
    expected = segmenter.road.network(windows(1))
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts").eval()(windows(1)), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(run_onnx(tmp_path / "model.onnx", windows(1)), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("workflow_type", ["train", "inference"])
def test_bundle_load(workflow_type, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = monai.bundle.load(BUNDLE.name, bundle_dir=BUNDLE.parent, workflow_type=workflow_type)
    assert isinstance(network, BUSNet)
    assert same_tensors(network.state_dict(), read_weights(BUNDLE))


def test_busnet_export(segmenter, phantoms, tmp_path):
    assert busnet("export", "-o", tmp_path) == 0
    expected = segmenter.road.network(windows(3))
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(windows(3)), expected, atol=1e-3, rtol=0)
    onnx.checker.check_model(tmp_path / "model.onnx")
    for count in (1, 3):
        torch.testing.assert_close(
            run_onnx(tmp_path / "model.onnx", windows(3)[:count]), expected[:count], atol=5e-3, rtol=0
        )
    (archive,) = tmp_path.glob("*.zip")
    zipfile.ZipFile(archive).extractall(tmp_path)
    scan = phantoms / "images" / "synthetic_000.png"
    assert np.array_equal(Segmenter(tmp_path / BUNDLE.name)(scan).mask, segmenter(scan).mask)
    assert busnet("export", "-o", tmp_path) == 1


@pytest.mark.parametrize("run_id", [["inference"], []])
def test_inference_from_any_working_directory(run_id, phantoms, segmenter, tmp_path):
    monai_bundle(
        "run", *run_id, "--config_file", CONFIGS / "inference.json", "--dataset_dir", phantoms / "images", cwd=tmp_path
    )
    expected = [255 * segmenter(path).mask for path in sorted((phantoms / "images").iterdir())]
    assert np.array_equal(masks_in(tmp_path / "results"), expected)


def test_evaluation_as_the_zoos_overlay(phantoms, tmp_path):
    configs = [str(CONFIGS / "train.json"), str(CONFIGS / "evaluate.json")]
    monai_bundle("run", "evaluation", "--config_file", configs, "--dataset_dir", phantoms, "--output_dir", tmp_path)
    assert read_json(tmp_path / "summary.json")["overall"]["dice"] > 0.85


def test_a_forgotten_dataset_dir_gets_a_plain_message(tmp_path):
    done = monai_bundle("run", "training", "--config_file", CONFIGS / "train.json", check=False, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.endswith("with --dataset_dir DIR.\n")
    assert "Traceback" not in done.stderr
