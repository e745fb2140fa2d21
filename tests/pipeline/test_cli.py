import shutil

import numpy as np
import pytest
from doors import busnet, masks_in, python, read_json

from busnet.pipeline import arguments, writers


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "busnet.pipeline.cli", "--help")
    assert "not a medical device" in done.stdout
    assert not {"torch", "monai", "numpy", "cv2"} & set(done.stderr.split())
    assert arguments.FORMATS == writers.MASK_FORMATS


def test_segment_gives_segmenters_masks(phantoms, segmenter, tmp_path):
    assert busnet("segment", phantoms / "images", "-o", tmp_path, "--mm-per-pixel", "0,1") == 0
    results = read_json(tmp_path / "results.json")
    assert (results["format"], len(results["scans"])) == (1, 12)
    for scan, mask in zip(results["scans"], masks_in(tmp_path), strict=True):
        assert np.array_equal(mask, 255 * segmenter(scan["input"]).mask)
        assert scan["mm_per_pixel"] == [0.1, 0.1]
    assert (tmp_path / "report.html").is_file()


def test_bad_files_are_named_and_the_rest_are_done(phantoms, tmp_path):
    good = shutil.copy(phantoms / "images" / "synthetic_000.png", tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:5000])
    (tmp_path / "empty.dcm").touch()
    done = python("-m", "busnet.pipeline.cli", "segment", tmp_path, "-o", tmp_path / "out", "--no-report", check=False)
    assert done.returncode == 1
    assert "cut.png" in done.stdout
    assert "empty.dcm" in done.stdout
    assert "Traceback" not in done.stderr
    assert [scan["error"] is None for scan in read_json(tmp_path / "out" / "results.json")["scans"]] == [
        False,
        False,
        True,
    ]


def test_names_that_a_config_would_run_stay_names(phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(phantoms, "$1+1")
    assert busnet("segment", "$1+1/images", "-o", "@device", "--no-report") == 0
    assert busnet("evaluate", "$1+1", "-o", "%run", "--no-report") == 0
    assert (tmp_path / "@device" / "results.json").is_file()
    assert (tmp_path / "%run" / "summary.json").is_file()


def test_a_table_gives_each_scan_its_spacing(phantoms, tmp_path):
    (tmp_path / "mm.csv").write_text("image;mm_per_pixel\nsynthetic_000.png;0,08\n")
    scans = [phantoms / "images" / f"synthetic_00{n}.png" for n in range(2)]
    assert busnet("segment", *scans, "-o", tmp_path / "out", "--spacing-table", tmp_path / "mm.csv") == 0
    assert [scan["mm_per_pixel"] for scan in read_json(tmp_path / "out" / "results.json")["scans"]] == [
        [0.08, 0.08],
        None,
    ]


def test_evaluate_counts_lesions_and_normal_scans_apart(phantoms, tmp_path):
    assert busnet("evaluate", phantoms, "-o", tmp_path) == 0
    summary = read_json(tmp_path / "summary.json")["overall"]
    assert (summary["with_lesion"], summary["normal"], summary["found"]) == (9, 3, 1)
    assert summary["dice"] > 0.85


def test_check_fails_on_a_missing_mask(phantoms, tmp_path, capsys):
    assert busnet("check", phantoms) == 0
    shutil.copytree(phantoms, tmp_path / "set", ignore=lambda folder, _: ["synthetic_001.png"] * ("masks" in folder))
    assert busnet("check", tmp_path / "set") == 1
    assert "synthetic_001.png" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("segment IMAGES -o out --model IMAGES", "not a trained bundle"),
        ("segment IMAGES -o out --mm-per-pixel 0", "mm"),
        ("segment IMAGES -o out --min-confidence 2", "between 0 and 1"),
        ("segment IMAGES -o out --device cuda:99", "GPU"),
        ("evaluate IMAGES", "No scan with a usable mask"),
        ("train", "Say where"),
        ("train IMAGES", "No scan with a usable mask"),
        ("train --resume IMAGES", "no run to resume"),
        ("label nowhere", "not a folder"),
    ],
)
def test_a_mistake_gets_one_plain_message_and_leaves_nothing(command, cause, phantoms, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert busnet(*(phantoms / "images" if word == "IMAGES" else word for word in command.split())) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_shipped_weights_keep_their_accuracy_on_real_scans(shared_data, tmp_path):
    assert busnet("evaluate", shared_data / "pooled", "--split", "val", "-o", tmp_path, "--no-report") == 0
    summary = read_json(tmp_path / "summary.json")["overall"]
    assert summary["dice"] > 0.76
    assert summary["normal_marked"] < 0.3
