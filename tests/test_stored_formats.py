"""What users stored with a released version opens in every later one."""

import shutil
from pathlib import Path

import pytest
from doors import busnet, read_json

from busnet.pipeline.phantoms import write_phantoms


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
