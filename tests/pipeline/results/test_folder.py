import errno
import json
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from batches import LESION, MODEL, picture, read_picture, rows_of, run, scans_in, segment, write_picture
from dicom_files import write_dicom, write_dicomdir, write_other_dicom

from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import summarise
from busnet.pipeline.results import Assessment, OutputError, OutputFolder, find_inputs

BOX = (10, 20, 40, 30)


def test_results_and_lesions_hold_the_measurements(tmp_path):
    write_picture(tmp_path / "in/normal.png")
    write_picture(tmp_path / "in/two.png", BOX, (60, 5, 64, 13))
    write_dicom(tmp_path / "in/cine.dcm", np.stack([picture(), picture(BOX)]), mm_per_pixel=(0.1, 0.2))
    out = tmp_path / "out"
    outcome = run([tmp_path / "in"], out)

    results = json.loads((out / "results.json").read_text())
    assert (results["format"], results["model"]) == (1, MODEL)
    cine, normal, two = results["scans"]
    assert (cine["frames"], cine["mask"], cine["error"]) == (2, "predictions/cine.nii.gz", None)
    assert cine["mm_per_pixel"] == pytest.approx([0.1, 0.2])
    assert (normal["input"], normal["lesions"], normal["mm_per_pixel"]) == (str(tmp_path / "in/normal.png"), [], None)
    assert np.array_equal(read_picture(out / two["mask"]), 255 * (picture(BOX, (60, 5, 64, 13)) == LESION))

    columns = ("lesion", "unit", "width_mm", "depth_mm", "width_px", "largest_frame", "left_px", "orientation")
    assert [[row[column] for column in columns] for row in rows_of(out / "lesions.csv")] == [
        ["1", "mm", "3.0", "2.0", "", "1", "10", "parallel"],
        ["1", "px", "", "", "30.0", "0", "10", "parallel"],
        ["2", "px", "", "", "4.0", "0", "60", "not parallel"],
    ]
    plain = {key for key, value in two["lesions"][0].items() if not isinstance(value, dict | list)}
    assert plain <= rows_of(out / "lesions.csv")[0].keys()
    assert (outcome.segmented, outcome.with_lesions, outcome.lesions, outcome.ok) == (3, 2, 3, True)
    assert str(out / "results.json") in outcome.describe()
    assert not (out / "report.html").exists()


def test_bad_files_are_named_and_the_rest_are_done(tmp_path):
    good = write_picture(tmp_path / "in/good.png", BOX)
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "in/half.png").write_bytes(good.read_bytes()[:60])
    (tmp_path / "in/link.png").symlink_to("gone.png")
    os.mkfifo(tmp_path / "in/pipe.png")
    (tmp_path / "letter.txt").write_text("Dear colleague")
    outcome = run([tmp_path / "in", tmp_path / "letter.txt", tmp_path / "typo"], tmp_path / "out", report=True)

    causes = {Path(name).name: cause for name, cause in outcome.failures}
    assert list(causes) == ["empty.png", "half.png", "link.png", "pipe.png", "letter.txt", "typo"]
    assert "empty" in causes["empty.png"]
    assert causes["typo"] == "no such file or directory"
    assert not any("unexpected" in cause for cause in causes.values())
    assert (outcome.segmented, outcome.ok) == (1, False)
    scans = scans_in(tmp_path / "out")
    assert len({frozenset(scan) for scan in scans}) == 1
    assert all((scan["error"] is None) != (scan["mask"] is None and scan["lesions"] is None) for scan in scans)
    assert all(f"{name}: {cause}" in outcome.describe() for name, cause in outcome.failures)


def test_a_pacs_export_skips_and_counts_what_is_no_scan(tmp_path):
    write_dicomdir(tmp_path / "in/DICOMDIR")
    write_other_dicom(tmp_path / "in/S1/IM2")
    assert not run([tmp_path / "in"], tmp_path / "out", report=True).ok
    write_dicom(tmp_path / "in/S1/IM1", picture(BOX))
    outcome = run([tmp_path / "in"], tmp_path / "out")
    assert (outcome.segmented, outcome.skipped, outcome.ok) == (1, 2, True)
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [Path(entry["input"]).name for entry in results["scans"] + results["skipped"]] == ["IM1", "DICOMDIR", "IM2"]


def test_no_patient_tag_reaches_any_file_or_message(tmp_path):
    for name in ("a.dcm", "b.dcm"):
        write_dicom(tmp_path / "in" / name, picture(BOX), PatientName="Secret^Sue", PatientID="Secret-7")

    def choke_on_a_tag(job):
        found = segment(job)
        return found if job.name == "a" else int(found.scan.dicom.PatientID)

    outcome = run([tmp_path / "in"], tmp_path / "out", segment=choke_on_a_tag, report=True)
    assert "unexpected ValueError in choke_on_a_tag" in outcome.failures[0][1]
    assert "Secret" not in outcome.describe()
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file() and b"Secret" in path.read_bytes()]


def test_file_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", 'a,"b"\n\x1b[2J.png', os.fsdecode(b"caf\xe9.png"), "é" * 125 + ".png"]
    outcome = run([write_picture(Path(name), BOX) for name in names] + [Path("gone\x1b\udcff")], Path("out"))
    assert [scan["input"] for scan in scans_in(Path("out"))[:4]] == names
    assert [row["input"] for row in rows_of(Path("out/lesions.csv"))] == [
        "'=1+1.png",
        r'a,"b"\n\x1b[2J.png',
        r"caf\xe9.png",
        names[3],
    ]
    assert r"gone\x1b\xff: no such file" in outcome.describe()


def test_threads_give_each_clashing_input_its_own_mask(tmp_path):
    names = [f"{folder}{stem}{ending}" for folder in ("", "x/", "X/") for stem in "aA" for ending in (".png", ".PNG")]
    names += ["b.jpg", "b.png/c.png", "d.png/c.png", "d.tif"]
    widths = {write_picture(tmp_path / "in" / name, (0, 0, n, 5)): n for n, name in enumerate(names, start=1)}
    jobs = find_inputs([tmp_path / "in"], tmp_path / "out")
    folder = OutputFolder(tmp_path / "out", model=MODEL)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: folder.process(job, segment), jobs))
    assert folder.finish(jobs).segmented == len(names)
    scans = scans_in(tmp_path / "out")
    assert len({scan["mask"].lower() for scan in scans}) == len(names)
    for scan in scans:
        assert np.count_nonzero(read_picture(tmp_path / "out" / scan["mask"])) == 5 * widths[Path(scan["input"])]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full, a device that acts as a full disk")
@pytest.mark.parametrize("kind", ["png", "nifti", "nrrd", "seg", "sr"])
def test_a_full_disk_stops_the_batch_and_a_rerun_finishes(tmp_path, monkeypatch, kind):
    scan = write_dicom(tmp_path / "a.dcm", picture(BOX))
    real_open = Path.open

    def open_on_full_disk(path, mode="r", *args, **options):
        full = mode == "wb" and (kind == "png" or path.suffix != ".png")
        return real_open(Path("/dev/full"), "wb", buffering=0) if full else real_open(path, mode, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_on_full_disk)
        with pytest.raises(OutputError, match="the disk is full"):
            run([scan], tmp_path / "out", formats=[kind])
    assert not list(tmp_path.glob("out/predictions/*"))
    assert run([scan], tmp_path / "out", formats=[kind]).ok


def test_a_failed_overview_leaves_the_earlier_one(tmp_path, monkeypatch):
    run([write_picture(tmp_path / "a.png")], tmp_path / "out")
    before = (tmp_path / "out/results.json").read_bytes()

    def write_half(path, *_):
        path.write_text("{")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("busnet.pipeline.results.overviews.write_results", write_half)
    with pytest.raises(OutputError):
        run([write_picture(tmp_path / "b.png")], tmp_path / "out")
    assert (tmp_path / "out/results.json").read_bytes() == before


def test_bad_settings_are_refused_before_any_work(tmp_path):
    with pytest.raises(OutputError, match="not a directory"):
        OutputFolder(write_picture(tmp_path / "a.png"), model=MODEL)
    with pytest.raises(ValueError, match="unknown output format 'gif'"):
        OutputFolder(tmp_path, model=MODEL, formats=["gif"])


def test_assessed_scans_are_always_scored_and_leave_the_data_sets_own_table(tmp_path):
    write_picture(tmp_path / "a.png", BOX)
    write_picture(tmp_path / "b.png")
    (tmp_path / "cases.csv").write_text("image,label\n")
    reference = (picture((10, 20, 20, 30)) == LESION).view(np.uint8)[None]

    def assess(job, found):
        return Assessment(reference, score_case(found.mask_frames, reference) | {"source": "=x", "patient": job.name})

    for _ in range(2):
        jobs = find_inputs([tmp_path], tmp_path)
        folder = OutputFolder(tmp_path, model=MODEL, report=False)
        for job in reversed(jobs):
            folder.process(job, segment, assess)
        assert [row["dice"] for row in folder.scores()] == [0.5, 0.0]
        outcome = folder.finish(jobs, summarise(folder.scores()))
    assert (tmp_path / "cases.csv").read_text() == "image,label\n"
    assert "Wrote cases-2.csv" in outcome.describe()
    rows = rows_of(outcome.files["cases.csv"])
    assert [(row["dice"], row["source"], row["hd95_mm"]) for row in rows] == [("0.5", "'=x", ""), ("0.0", "'=x", "")]
    assert json.loads((tmp_path / "summary.json").read_text())["overall"]["dice"] == 0.25


def test_neither_pictures_nor_measurements_pile_up_in_memory(tmp_path):
    def peak(count):
        for n in range(count):
            write_picture(tmp_path / f"in{count}/{n}.png", *((x, 5, x + 4, 9) for x in range(0, 40, 8)))
        tracemalloc.start()
        run([tmp_path / f"in{count}"], tmp_path / f"out{count}", report=True)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    run([write_picture(tmp_path / "warm.png")], tmp_path / "warm", report=True)
    assert (peak(65) - peak(5)) / 60 < 3000  # bytes a scan: its path and its keys


def test_importing_needs_no_heavy_library():
    code = "import sys, busnet.pipeline.results; print(*{'torch', 'monai', 'jinja2', 'pydicom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.skipif(sys.platform == "win32", reason="the lock is POSIX's")
def test_a_second_run_is_refused_until_the_first_has_ended_in_any_way(tmp_path):
    scan, out = write_picture(tmp_path / "a.png"), tmp_path / "out"
    assert run([scan], out).ok
    code = f"import busnet.pipeline.results as r; f = r.OutputFolder({str(out)!r}, model={{}}); print(); input()"
    with subprocess.Popen([sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline()
        with pytest.raises(OutputError, match="another run is writing"):
            run([scan], out)
        first.kill()
    assert run([scan], out).reused == 1
