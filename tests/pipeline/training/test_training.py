import errno
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from doors import BUNDLE, CONFIGS, busnet, monai_bundle, python, read_json, read_weights, same_tensors
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from busnet.networks import Ensemble
from busnet.pipeline import Segmenter
from busnet.pipeline.bundle.history import trained_on
from busnet.pipeline.bundle.writing import copy_trained_bundle, read_config, update_config
from busnet.pipeline.datasets import check_dataset
from busnet.pipeline.errors import plain_message
from busnet.pipeline.phantoms import make_phantom, write_phantoms
from busnet.pipeline.training import launch
from busnet.pipeline.training.loss import LesionLoss
from busnet.pipeline.training.teachers import TaughtBatch

#: The real network on a small window, to be quick.
SMALL = {"window": [64, 64], "batch_size": 4, "epochs": 3}


def train(phantoms, output, overlays=(), **settings):
    launch.train(BUNDLE, overlays, {"dataset_dir": str(phantoms), "output_dir": str(output), **SMALL, **settings})


def command(phantoms, output, configs=("train",), **settings):
    settings = {"dataset_dir": phantoms, "output_dir": output, **SMALL, **settings}
    files = [str(CONFIGS / f"{name}.json") for name in configs]
    return ["run", "training", f"--config_file={files}", *(f"--{name}={value}" for name, value in settings.items())]


def checkpoint(run):
    return torch.load(run / "checkpoints" / "last.pt", weights_only=True)


@pytest.fixture(scope="module")
def run(phantoms, tmp_path_factory):
    """An unbroken run through MONAI's command line."""
    folder, shipped = tmp_path_factory.mktemp("run"), read_weights(BUNDLE)
    output = monai_bundle(*command(phantoms, folder)).stdout
    assert "Before" in output
    assert "After" in output
    assert same_tensors(read_weights(BUNDLE), shipped)
    return folder


def test_fine_tuning_improves_and_leaves_a_whole_bundle(run, phantoms):
    record = read_json(run / "training.json")
    assert [figures["epoch"] for figures in record["history"]] == [0, 1, 2, 3]
    assert record["best"]["val/score"] > record["history"][0]["val/score"]
    segmenter = Segmenter(run)
    assert segmenter.road.inferer.window == (64, 64)
    assert segmenter(phantoms / "images" / "synthetic_000.png").mask.shape == (460, 560)


def test_evaluate_leaves_out_what_the_run_learned_from_and_agrees_with_its_validation(run, phantoms, tmp_path):
    assert busnet("evaluate", phantoms, "--model", run, "-o", tmp_path, "--no-report") == 0
    summary = read_json(tmp_path / "summary.json")["overall"]
    assert summary["scans"] == sum(case.split == "val" for case in check_dataset(run / "splits.csv").cases) < 12
    assert summary["dice"] == pytest.approx(read_json(run / "training.json")["best"]["val/dice"], abs=1e-3)


def test_tensorboard_has_losses_figures_and_pictures(run):
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert {"train/loss", "train/learning_rate", "val/dice", "val/score"} <= set(events.Tags()["scalars"])
    assert [event.step for event in events.Scalars("val/dice")] == [0, 1, 2, 3]
    assert len(events.Tags()["images"]) > 1


def test_a_second_run_goes_beside_the_first(run, phantoms, tmp_path):
    first = shutil.copytree(run, tmp_path / "run")
    train(phantoms, first, epochs=1)
    (second,) = first.glob("*/training.json")
    with pytest.raises(ValueError, match=second.parent.name):
        Segmenter(first)
    assert same_tensors(checkpoint(first)["network"], checkpoint(run)["network"])


def test_a_run_remembers_what_its_starting_weights_learned_from(run, tmp_path):
    write_phantoms(tmp_path / "other", 4, seed=100)
    assert busnet("train", tmp_path / "other", "--model", run, "-o", tmp_path / "run", "--epochs", 1) == 0
    assert trained_on(tmp_path / "run").keys() > trained_on(run).keys() > set()


def test_a_taught_run_learns_otherwise_remembers_its_teachers_scans_and_resumes_elsewhere(run, tmp_path, monkeypatch):
    write_phantoms(tmp_path / "other", 6, seed=100)
    monkeypatch.chdir(run.parent)
    settings = {"epochs": 1, "window": [96, 64], "start_from": "random"}
    train(tmp_path / "other", tmp_path / "taught", teachers=run.name, **settings)
    train(tmp_path / "other", tmp_path / "alone", **settings)
    assert not same_tensors(read_weights(tmp_path / "taught"), read_weights(tmp_path / "alone"))
    assert trained_on(tmp_path / "taught").keys() == {*trained_on(run), *trained_on(tmp_path / "alone")}
    monkeypatch.chdir(tmp_path)
    assert busnet("train", "--resume", "taught") == 0


def test_a_teacher_shows_where_the_lesion_is_at_any_size_and_either_way_round():
    picture, mask = (cv2.resize(each, (140, 100), interpolation=cv2.INTER_AREA).T for each in make_phantom(3))
    batch = {"image": torch.tensor((picture - 85.0) / 55).float()[None, None], "label": torch.tensor(mask)[None, None]}
    prepare = TaughtBatch(str(BUNDLE), str(BUNDLE), "cpu")
    torch.manual_seed(0)
    lessons = [prepare(batch, "cpu")[1][0].numpy() for _ in range(8)]
    assert len({logits.tobytes() for _, logits in lessons}) == 2
    for label, logits in lessons:
        assert np.array_equal(label, mask)
        assert 2 * (mask * (logits > 0)).sum() / (mask.sum() + (logits > 0).sum()) > 0.8


def test_a_teacher_that_scales_grey_levels_otherwise_is_refused(phantoms, tmp_path):
    copy_trained_bundle(BUNDLE, teacher := tmp_path / "teacher")
    standardise = read_config(teacher, "inference")["standardise"]
    update_config(teacher, "inference", standardise={**standardise, "typical": [10, 20]})
    with pytest.raises(RuntimeError) as raised:
        train(phantoms, tmp_path / "run", teachers=[str(teacher)])
    assert "differ in `standardise`" in plain_message(raised.value)
    assert not (tmp_path / "run").exists()


def test_a_failed_start_leaves_no_folder(phantoms, tmp_path):
    assert (
        busnet("train", phantoms, "-o", tmp_path / "run", "--start-from", "imagenet", "--encoder-weights", tmp_path)
        == 1
    )
    assert not list(tmp_path.iterdir())


KILL_IN_A_SAVE = """
import os, pathlib, runpy, signal, sys
write, saves = pathlib.Path.write_bytes, []
def write_half(path, content):
    saves.extend([path] * (path.parent.name == "checkpoints"))
    if len(saves) == 3:
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return write(path, content)
pathlib.Path.write_bytes = write_half
runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
"""


def test_a_run_killed_in_a_save_ends_as_an_unbroken_one(run, phantoms, tmp_path):
    assert python("-c", KILL_IN_A_SAVE, *command(phantoms, tmp_path / "a"), check=False).returncode == -signal.SIGKILL
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert checkpoint(moved)["epoch"] == 1
    assert busnet("train", "--resume", moved) == 0
    for part in ("network", "average"):
        assert same_tensors(checkpoint(moved)[part], checkpoint(run)[part])
    assert same_tensors(read_weights(moved), read_weights(run))
    assert read_json(moved / "training.json") == read_json(run / "training.json")
    assert not list(moved.rglob(".partial*"))
    assert busnet("train", "--resume", moved) == 0
    assert same_tensors(checkpoint(moved)["network"], checkpoint(run)["network"])


def test_a_full_disk_keeps_the_last_checkpoint(phantoms, tmp_path, monkeypatch):
    def fill_up(path, content, write=Path.write_bytes):
        if (tmp_path / "checkpoints" / "last.pt").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(RuntimeError) as raised:
        train(phantoms, tmp_path)
    assert "No space left" in plain_message(raised.value)
    assert checkpoint(tmp_path)["epoch"] == 0


def test_a_nan_loss_keeps_the_last_checkpoint(phantoms, tmp_path, monkeypatch):
    losses = iter([1, 1, 1, np.nan])
    monkeypatch.setattr(LesionLoss, "forward", lambda _, logits, target: logits.mean() * next(losses))
    with pytest.raises(RuntimeError) as raised:
        train(phantoms, tmp_path)
    assert "NaN in epoch 2" in plain_message(raised.value)
    assert checkpoint(tmp_path)["epoch"] == 1
    assert all(tensor.isfinite().all() for tensor in checkpoint(tmp_path)["network"].values())


def test_training_that_only_harms_stops_early_with_the_starting_weights(phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(LesionLoss, "forward", lambda _, logits, target: logits.mean())
    train(phantoms, tmp_path, epochs=20, patience=2, learning_rate=0.05, window=[128, 96])
    assert checkpoint(tmp_path)["epoch"] == 2
    assert same_tensors(read_weights(tmp_path), read_weights(BUNDLE))


def test_the_disk_cache_trains_to_the_same_weights_and_is_removed(run, phantoms, tmp_path):
    train(phantoms, tmp_path, frames_in_memory=1)
    assert same_tensors(checkpoint(tmp_path)["network"], checkpoint(run)["network"])
    assert not (tmp_path / "cache").exists()


def test_the_papers_network_and_protocol(phantoms, tmp_path):
    train(phantoms, tmp_path, ["paper", "paper_protocol"], window=[32, 32], epochs=1, batch_size=10)
    trained = sum(case.split == "train" for case in check_dataset(tmp_path / "splits.csv").cases)
    assert checkpoint(tmp_path)["iteration"] == trained
    assert Segmenter(tmp_path, runtime="torch").road.network.output_stride == 1


def test_folds_hold_each_patient_out_once_and_join_as_an_ensemble(phantoms, tmp_path):
    settings = {"dataset_dir": str(phantoms), "output_dir": str(tmp_path), **SMALL, "epochs": 1, "folds": 2}
    launch.cross_validate(BUNDLE, [], settings)
    held_out = [
        case.image.name
        for n in range(2)
        for case in check_dataset(tmp_path / f"fold_{n}" / "splits.csv").cases
        if case.split == "val"
    ]
    assert sorted(held_out) == sorted(path.name for path in (phantoms / "images").iterdir())
    segmenter = Segmenter(tmp_path)
    assert isinstance(segmenter.road.network, Ensemble)
    assert same_tensors(segmenter.road.network.members[1].state_dict(), read_weights(tmp_path / "fold_1"))
    assert segmenter(phantoms / "images" / "synthetic_000.png").mask.shape == (460, 560)


def test_two_processes_share_weights_scores_and_one_folder(phantoms, tmp_path, monkeypatch):
    rows = [
        f"{phantoms}/images/synthetic_{n:03}.png,{phantoms}/masks/synthetic_{n:03}.png,{'val' if n < 5 else 'train'}"
        for n in range(12)
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["image,label,split", *rows]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    keep = f"$torch.save(@network.state_dict(), '{tmp_path}/rank%d.pt' % torch.distributed.get_rank())"
    settings = {"epochs": 2, "finalize": [keep, *read_json(CONFIGS / "multi_gpu_train.json")["finalize"]]}
    torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    arguments = command(tmp_path / "cases.csv", tmp_path / "run", ("train", "multi_gpu_train"), **settings)
    subprocess.run([sys.executable, *torchrun, "-m", "monai.bundle", *arguments], check=True, timeout=300)

    assert same_tensors(*(torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2)))
    assert len(list((tmp_path / "run").rglob("events.*"))) == len(list((tmp_path / "run").rglob("splits.csv"))) == 1
    assert (
        busnet(
            "evaluate",
            tmp_path / "cases.csv",
            "--model",
            tmp_path / "run",
            "-o",
            tmp_path / "alone",
            "--runtime",
            "torch",
        )
        == 0
    )
    alone, together = (
        read_json(tmp_path / "alone" / "summary.json")["overall"],
        read_json(tmp_path / "run" / "training.json")["best"],
    )
    assert alone["scans"] == 5
    for name in ("dice", "iou", "normal_marked"):
        assert together[f"val/{name}"] == pytest.approx(alone[name], abs=1e-4)
