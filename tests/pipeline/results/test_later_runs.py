"""Running into a folder that already holds something."""

import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from batches import MODEL, picture, read_picture, run, scans_in, segment, write_picture
from dicom_files import write_dicom

from busnet.pipeline.results import OutputFolder, find_inputs

SMALL, LARGE = (0, 0, 5, 5), (0, 0, 10, 10)


@pytest.fixture
def scan(tmp_path):
    return write_picture(tmp_path / "in/a.png", SMALL)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def area(path):
    return np.count_nonzero(read_picture(path))


def visible_files(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and ".busnet" not in path.parts
    }


def test_a_second_run_reuses_everything_and_writes_the_same_files(scan, out):
    run([scan], out, report=True)
    before = visible_files(out)
    outcome = run([scan], out, report=True, segment=None)
    assert (outcome.reused, outcome.notes) == (1, [])
    assert visible_files(out) == before


def test_a_run_killed_at_any_step_continues_to_the_same_result(scan, tmp_path, monkeypatch):
    write_picture(tmp_path / "in/b.png", LARGE)
    options = {"formats": ("png", "nrrd")}
    run([scan.parent], tmp_path / "unbroken", **options)
    real_replace, reused = os.replace, set()
    for last_step in count():
        out, steps = tmp_path / f"out{last_step}", count()

        def replace_or_die(*paths, steps=steps, last_step=last_step):
            if next(steps) == last_step:
                raise KeyboardInterrupt
            real_replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_die)
            try:
                run([scan.parent], out, **options)
                break
            except KeyboardInterrupt:
                pass
        with (out / ".busnet/journal.jsonl").open("a") as journal:
            journal.write('{"key": "half a li')
        reused.add(run([scan.parent], out, **options).reused)
        assert visible_files(out) == visible_files(tmp_path / "unbroken")
    assert reused == {0, 1, 2}


def test_scans_that_a_stopped_run_did_not_reach_are_not_called_normal(scan, out):
    outcome = OutputFolder(out, model=MODEL).finish(find_inputs([scan], out))
    assert outcome.failures == [(str(scan), "the run stopped before this scan")]
    assert scans_in(out)[0]["lesions"] is None


@pytest.mark.parametrize(
    "change",
    [{"model": MODEL | {"version": "2"}}, {"mm_per_pixel": (0.1, 0.1)}, {"formats": ["nrrd"]}, {"report": True}],
)
def test_changed_settings_redo_the_scan_under_its_name(scan, out, change):
    run([scan], out)
    assert run([scan], out, **change).reused == 0
    assert Path(scans_in(out)[0]["mask"]).stem == "a"
    assert run([scan], out, **change).reused == 1


def test_a_changed_input_is_redone_even_with_its_old_size_and_date(out, tmp_path):
    scan = write_dicom(tmp_path / "a.dcm", picture(SMALL))
    run([scan], out, formats=["png", "nrrd"])
    before = scan.stat()
    scan.write_bytes(scan.read_bytes().replace(picture(SMALL).tobytes(), picture(LARGE).tobytes()))
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Replaced the outputs of 1 scan" in run([scan], out).describe()
    assert area(out / "predictions/a.png") == 100
    assert not (out / "predictions/a.nrrd").exists()


def test_asking_for_another_format_keeps_the_first(out, tmp_path):
    cine = write_dicom(tmp_path / "a.dcm", np.stack([picture(), picture(SMALL)]))
    for kind in ("png", "nrrd", "png"):
        assert run([cine], out, formats=[kind]).ok
    assert visible_files(out / "predictions").keys() == {"a.frames/0000.png", "a.frames/0001.png", "a.nrrd"}
    assert area(out / scans_in(out)[0]["outputs"]["png"][1]) == 25
    assert not list(out.glob(".busnet/drafts/*"))


def test_a_deleted_mask_is_written_again(scan, out):
    run([scan], out)
    (out / "predictions/a.png").unlink()
    assert run([scan], out).reused == 0
    assert area(out / "predictions/a.png") == 25


def test_a_failed_scan_is_tried_again(scan, out):
    assert run([scan], out, segment=lambda job: 1 / 0).failed == 1
    assert run([scan], out, segment=segment).ok


def test_other_inputs_of_the_same_name_leave_earlier_masks_and_their_results(scan, out, tmp_path):
    run([scan], out, report=True)
    before = visible_files(out)
    outcome = run([write_picture(tmp_path / "other/A.png", LARGE)], out)
    assert area(out / "predictions/a.png") == 25
    assert [(entry["mask"], area(out / entry["mask"])) for entry in scans_in(out)] == [("predictions/A-2.png", 100)]
    assert visible_files(out / "earlier/run-1") == {name: data for name, data in before.items() if "/" not in name}
    assert not (out / "report.html").exists()
    assert "1 other scan" in outcome.describe()


def test_an_emptied_folder_gives_its_names_anew(scan, out, tmp_path):
    run([scan], out)
    shutil.rmtree(out / "predictions")
    assert run([write_picture(tmp_path / "other/a.png", SMALL)], out).notes == []
    assert scans_in(out)[0]["mask"] == "predictions/a.png"
    run([scan], out)
    assert scans_in(out)[0]["mask"] == "predictions/a-2.png"


def test_the_users_files_survive_when_the_output_folder_is_the_input(scan):
    folder = scan.parent
    write_picture(folder / "predictions/a.png", LARGE)
    for name in ("results.json", "lesions.csv", "report.html"):
        (folder / name).write_text("mine")
    before = visible_files(folder)
    for version in "12":
        outcome = run([folder], folder, model={"version": version}, report=True)
        assert outcome.segmented == 2
        assert before.items() <= visible_files(folder).items()
        assert outcome.files["results.json"] == folder / "results-2.json"


def test_the_users_corrections_survive(scan, out):
    run([scan], out)
    corrected = write_picture(out / "predictions/a.png", LARGE).read_bytes()
    (out / "lesions.csv").write_text("with my remarks")
    run([scan], out, model={"version": "2"})
    assert (out / "predictions/a.png").read_bytes() == corrected
    assert area(out / scans_in(out)[0]["mask"]) == 25
    assert (out / "earlier/run-1/lesions.csv").read_text() == "with my remarks"


def test_a_copied_output_folder_still_knows_its_files(scan, out, tmp_path):
    run([scan], out)
    assert run([scan], shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copy)).reused == 1
