"""What users stored with a released version opens in every later one."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from doors import BUNDLE, busnet, read_json

from busnet.pipeline.bundle.writing import copy_bundle, read_config, update_config
from busnet.pipeline.phantoms import write_phantoms
from busnet.pipeline.training.teachers import Teacher

FORMAT_1 = Path(__file__).with_name("stored") / "format_1"


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def test_an_interrupted_run_segments_evaluates_and_resumes(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    write_phantoms(run, 4)
    assert busnet("segment", run / "images", "--model", run, "-o", tmp_path / "masks") == 0
    assert busnet("evaluate", run / "splits.csv", "--model", run, "-o", tmp_path / "scores") == 0
    assert busnet("train", "--resume", run) == 0
    first, second = read_json(run / "training.json")["history"]
    assert (first["epoch"], second["epoch"]) == (1, 2)
    assert read_json(tmp_path / "scores" / "summary.json")["overall"]["dice"] == pytest.approx(
        first["val/dice"], abs=0.01
    )


def scaling(bundle):
    return read_config(bundle, "inference")["standardise"]


def test_a_run_stopped_before_its_first_checkpoint_is_saved_with_the_scaling_that_it_then_learns(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run", ignore=shutil.ignore_patterns("*.pt"))
    write_phantoms(run, 4)
    update_config(run, "resume", bundle_root={**read_config(run, "resume")["bundle_root"], "source": str(BUNDLE)})
    assert busnet("train", "--resume", run) == 0
    assert scaling(run) == scaling(BUNDLE) != scaling(FORMAT_1)


@pytest.mark.parametrize(("start_from", "status"), [("random", 0), ("bundle", 1)])
def test_the_folds_of_a_cross_validation_never_mix_scalings(start_from, status, tmp_path):
    copy_bundle(BUNDLE, first := tmp_path / "fold_0")  # For the licence and overlays, which the stored run leaves out.
    write_phantoms(shutil.copytree(FORMAT_1, first, dirs_exist_ok=True), 4)
    settings = {"dataset_dir": str(first / "splits.csv"), "folds": 2, "epochs": 1, "start_from": start_from}
    plan = {"format": 1, "bundle": str(BUNDLE), "overlays": [], "settings": settings}
    (tmp_path / "cross_validation.json").write_text(json.dumps(plan))
    assert busnet("train", "--resume", tmp_path) == status
    assert [scaling(fold) for fold in tmp_path.glob("fold_*")] == [scaling(FORMAT_1)] * (2 - status)


def test_a_stored_run_teaches_in_its_own_grey_levels():
    teacher, images = Teacher(FORMAT_1, BUNDLE, "cpu"), torch.randn(2, 1, 64, 64)
    torch.testing.assert_close(teacher(3 * images + 1), teacher(images), atol=1e-3, rtol=0)
