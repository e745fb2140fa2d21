import json
import os
from pathlib import Path

import pytest
from batches import picture, run, write_picture
from dicom_files import write_dicom
from hypothesis import given
from hypothesis import strategies as st

from busnet.pipeline.results import find_inputs, jobs_for
from busnet.pipeline.results.names import folded


def names(jobs):
    return [job.name for job in jobs]


def test_folders_are_searched_at_any_depth_in_any_case(tmp_path):
    for name in ("b.PNG", "A é.jpeg", "deep/er/c.png", ".hidden.png", "._b.PNG", ".git/x.png"):
        write_picture(tmp_path / "in" / name)
    write_dicom(tmp_path / "in/DICOM/1.2.840.7", picture())
    (tmp_path / "in/notes.txt").write_text("no scan")
    assert names(find_inputs([tmp_path / "in"], tmp_path / "out")) == ["A é", "b", "deep/er/c", "DICOM/1.2.840.7"]


def test_a_file_reached_twice_or_through_a_loop_is_one_job(tmp_path, monkeypatch):
    scan = write_picture(tmp_path / "in/a.png")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/b.png").symlink_to(scan)
    monkeypatch.chdir(tmp_path)
    assert names(find_inputs(["in", scan, "in/../in/a.png", tmp_path / "in"], "out")) == ["a", "b"]


def test_equal_names_in_two_folders_keep_their_folders(tmp_path):
    scans = [write_picture(tmp_path / side / "a.png") for side in ("left", "right")]
    assert names(find_inputs(scans, tmp_path / "out")) == ["left/a", "right/a"]
    assert names(find_inputs([scan.parent for scan in scans], tmp_path / "out")) == ["left/a", "right/a"]


def test_a_missing_input_does_not_change_the_other_names(tmp_path):
    write_picture(tmp_path / "in/a.png")
    assert names(find_inputs([tmp_path / "in", "/nowhere/b.png"], tmp_path / "out")) == ["a", "b"]


def test_nothing_to_do_is_an_error(tmp_path):
    (tmp_path / "notes.txt").write_text("no scan")
    with pytest.raises(ValueError, match=r"found no scans in.*other files are 1 \.txt"):
        find_inputs([tmp_path], tmp_path / "out")


@pytest.mark.parametrize("first", [".", "out", "sub"])
@pytest.mark.parametrize("second", [".", "out", "../elsewhere"])
def test_outputs_are_never_read_back(tmp_path, first, second):
    scans = [write_picture(tmp_path / "in" / name) for name in ("a.png", "predictions/mine.png")]
    run([tmp_path / "in"], tmp_path / "in" / first, formats=("png", "nifti"), report=True)
    assert [job.path for job in find_inputs([tmp_path / "in"], tmp_path / "in" / second)] == scans


def test_outputs_that_a_shell_pattern_names_are_not_read_back(tmp_path):
    scan = write_picture(tmp_path / "a.png")
    run([scan], tmp_path, report=True)
    assert [job.path for job in find_inputs(tmp_path.glob("[!.]*"), tmp_path)] == [scan]


def test_clashing_names_keep_their_endings_or_get_a_number():
    paths = ["a.png", "a.dcm", "a_png.png", "B.png", "b.png", "c.nii.gz", ".d.png"]
    assert names(jobs_for(paths)) == ["a_png-2", "a_dcm", "a_png", "B_png", "b_png-2", "c", "d"]


PARTS = st.sampled_from(["a", "A", "a_png", "a_png-2", "\xe9", "e\u0301", "..", ".a", os.fsdecode(b"a\xff"), "x" * 240])


@given(st.lists(st.tuples(st.lists(PARTS, min_size=1, max_size=3), st.sampled_from(["", ".png", ".PNG", ".dcm"]))))
def test_names_never_collide_or_leave_the_output_folder(files):
    paths = [Path("/".join(parts) + ending) for parts, ending in files]
    jobs = jobs_for(paths)
    assert [job.path for job in jobs] == paths
    assert len({folded(job.name) for job in jobs}) == len(paths)
    for part in (part for job in jobs for part in job.name.split("/")):
        assert 0 < len(part.encode()) < 230
        assert not part.startswith(".")


def test_files_of_other_kinds_are_counted_and_a_failed_copy_fails(tmp_path):
    write_picture(tmp_path / "a.jfif")
    for name in ("a.MP4", "b.mp4", "c.heic", "LOCKFILE", "IM0002", ".DS_Store"):
        (tmp_path / name).touch()
    for _ in range(2):  # the second run meets the first one's files
        outcome = run([tmp_path], tmp_path)
        assert (outcome.segmented, outcome.skipped) == (1, 4)
        assert outcome.failures == [(str(tmp_path / "IM0002"), "the file is empty")]
        assert "4 files of kinds that are not read: 2 .mp4, 1 .heic, 1 with no ending." in outcome.describe()
    assert len(json.loads((tmp_path / "results.json").read_text())["skipped"]) == 4
    assert (tmp_path / "predictions/a.png").is_file()
