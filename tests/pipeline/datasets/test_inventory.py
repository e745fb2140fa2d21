import csv
import subprocess
import sys
from collections import Counter, defaultdict

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from busnet.pipeline.datasets import Kind, assign_splits, check_dataset, write_cases
from busnet.pipeline.phantoms import make_phantom


def write_table(folder, *rows):
    lines = (f"{name}.png,m/{name}.png,{split},{patient}" for name, split, patient in rows)
    (folder / "cases.csv").write_text("\n".join(["image,label,split,patient", *lines]))


def test_unusable_cases_are_named_and_left_out(tmp_path, make):
    for name in ("good", "cut", "empty mask file", "orphan"):
        make(f"images/{name}.png", f"masks/{name}.png")
    make("images/alone.png")
    make("images/misfit.png", "masks/misfit.png", mask_size=(96, 70))
    (tmp_path / "images/orphan.png").unlink()
    (tmp_path / "images/cut.png").write_bytes((tmp_path / "images/cut.png").read_bytes()[:500])
    (tmp_path / "masks/empty mask file.png").write_bytes(b"")
    inventory = check_dataset(tmp_path)
    assert [case.image.stem for case in inventory.cases] == ["good"]
    assert {problem.path.stem: problem.kind for problem in inventory.problems} == {
        "cut": Kind.UNREADABLE,
        "empty mask file": Kind.UNREADABLE,
        "orphan": Kind.NO_SCAN,
        "alone": Kind.NO_MASK,
        "misfit": Kind.MISFIT,
    }
    assert not inventory.ok
    assert "masks/misfit.png: it does not fit its scan: 96x70 pixels against 96x96" in inventory.describe()
    assert inventory.describe().endswith("1 usable scan, 5 problems.")


def test_only_a_declaration_makes_a_scan_without_a_mask_normal(tmp_path, make):
    for name in "abcd":
        make(f"{name}.png")
    make("e.png", "e_mask.png", lesion=False)
    (tmp_path / "cases.csv").write_text(
        "image,label,diagnosis\na.png,,Normal\nb.png,,\nc.png,,benign\nd.png,gone.png,normal\ne.png,e_mask.png,benign\n"
    )
    inventory = check_dataset(tmp_path)
    assert [(case.image.stem, case.has_lesion) for case in inventory.cases] == [("a", False), ("e", False)]
    assert [problem.kind for problem in inventory.problems] == [Kind.NO_MASK] * 3 + [Kind.CONTRADICTION]
    assert "declared normal by a table or a folder name: 1 scan." in inventory.describe()


def test_a_row_for_each_lesion_is_one_case_and_a_bad_row_is_named(tmp_path, make):
    make("x/a.png", "x/1.png", "x/2.png")
    (tmp_path / "list.csv").write_text("image,mask,split\nx\\a.png,x\\1.png,\nx/a.png,x/2.png,\nb.png,c.png,trian\n")
    inventory = check_dataset(tmp_path)
    assert [case.masks for case in inventory.cases] == [(tmp_path / "x/1.png", tmp_path / "x/2.png")]
    assert "list.csv: line 4: the split is 'trian'" in inventory.describe()


@pytest.mark.parametrize("held_out", ["val", "test"])
@pytest.mark.parametrize("other", ["train", ""])
def test_training_copies_are_dropped_and_evaluated_scans_stay(tmp_path, make, held_out, other):
    for name, seed in zip("abcdef", (1, 1, 2, 3, 4, 5), strict=True):
        make(f"{name}.png", f"m/{name}.png", seed=seed)
    rows = ("a", held_out, "p1"), ("b", other, "p2"), ("c", other, "p2"), ("d", other, "P1"), ("e", other, "p3")
    write_table(tmp_path, *rows, ("e", held_out, "p9"), ("f", other, "p4"))
    inventory = check_dataset(tmp_path)
    assert [(c.image.stem, c.split) for c in inventory.cases] == [
        ("a", held_out),
        ("e", held_out),
        ("f", other or None),
    ]
    assert [problem.path.stem for problem in inventory.problems if problem.kind is Kind.LEAK] == list("bcde")
    assert not inventory.ok


def test_val_and_test_that_overlap_are_reported_and_never_trained_on(tmp_path, make):
    for name in "abcd":
        make(f"{name}.png", f"m/{name}.png")
    write_table(tmp_path, ("a", "test", "p1"), ("b", "val", "p1"), ("c", "train", "p2"), ("d", "train", "p3"))
    inventory = check_dataset(tmp_path)
    assert [case.split for case in assign_splits(inventory.cases)] == ["test", "val", "train", "train"]
    assert [problem.kind for problem in inventory.problems] == [Kind.VAL_IN_TEST]
    assert [case.image.stem for case in assign_splits(inventory.cases, fold=0, folds=2)] == list("acd")


@pytest.mark.parametrize(("ids", "groups"), [(("SECRET1", "SECRET2", "SECRET1"), 2), (("SECRET",) * 3, 3)])
def test_dicom_patients_group_scans_but_are_never_shown(tmp_path, save, ids, groups):
    for n, patient in enumerate(ids):
        picture, mask = make_phantom(n, width=96, height=96)
        save(tmp_path / f"masks/{n}.png", mask)
        dicom = Dataset()
        dicom.file_meta = FileMetaDataset()
        dicom.SOPClassUID, dicom.Modality, dicom.PatientID = uid.UltrasoundImageStorage, "US", patient
        dicom.set_pixel_data(picture, "MONOCHROME2", 8)
        dicom.save_as(tmp_path / f"{n}.dcm", enforce_file_format=True)
    inventory = check_dataset(tmp_path)
    write_cases(inventory.cases, tmp_path / "run/cases.csv")
    assert len({case.group for case in inventory.cases}) == groups
    assert "secret" not in (repr(inventory) + inventory.describe() + (tmp_path / "run/cases.csv").read_text()).lower()


def test_the_saved_split_reads_back_and_holds_no_formula(tmp_path, make):
    make("=1+1.png", "a|b.png", seed=7)
    make("copy é.png", "m1.png", "m2.png", seed=7)
    make("normal.png")
    make("other, one.png", "m3.png")
    (tmp_path / "in.csv").write_text(
        "image,label,patient,diagnosis,mm_per_pixel,mm_per_pixel_y\n=1+1.png,a|b.png,@p,-cyst,0.1,0.123456789012\n"
        "copy é.png,m1.png | m2.png,007,,0.07,\nnormal.png,,,normal,,\n\"other, one.png\",m3.png,''=x,,,\n",
        "utf-8",
    )
    cases = assign_splits(check_dataset(tmp_path / "in.csv").cases)
    assert len(cases) == 4
    for saved in (tmp_path / "saved.csv", tmp_path / "run/cases.csv"):
        write_cases(cases, saved)
        assert check_dataset(saved).cases == cases
        cells = [cell for row in csv.reader(saved.read_text("utf-8-sig").splitlines()) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_a_name_in_an_old_code_page_is_named_before_the_split_is_saved(tmp_path, make):
    make("a.png", "a_mask.png")
    make("se\udcf1ora.png", "se\udcf1ora_mask.png")
    assert rb"se\udcf1ora.png: its path is not UTF-8" in check_dataset(tmp_path).describe().encode()


def test_the_report_stays_short_and_printable(tmp_path, make, save):
    make("images/a.png", "masks/a.png")
    for n in range(300):
        save(tmp_path / f"images/x\x1b[2J{n}.png", np.zeros((2, 2), np.uint8))
    inventory = check_dataset(tmp_path)
    assert len(inventory.describe().splitlines()) < 40
    assert "... and 280 more" in inventory.describe()
    assert inventory.describe(limit=None).count(r"x\x1b[2J") == 300


def test_checking_does_not_import_torch():
    code = "import sys, busnet.pipeline.datasets; print({'torch', 'monai', 'openpyxl'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_the_pooled_set_has_its_published_duplicates_and_no_others(shared_data):
    inventory = check_dataset(shared_data / "pooled")
    assert inventory.ok
    assert Counter((case.split, case.has_lesion) for case in assign_splits(inventory.cases)) == {
        **{("train", True): 676, ("val", True): 76, ("test", True): 149},
        **{("train", False): 315, ("val", False): 40, ("test", False): 73},
    }
    assert all(case.group == case.patient_key for case in inventory.cases), "no two patients were merged"
    published = defaultdict(set)
    for case in inventory.cases:
        if case.source == "busi":
            published[case.patient].add(case.image)
    found = [{problem.path, *problem.others} for problem in inventory.problems]
    assert np.mean([group in found for group in published.values() if len(group) > 1]) > 0.9


def test_files_of_other_kinds_are_noted(tmp_path, make):
    make("images/a.png", "masks/a.png")
    make("images/b.webp", "masks/b.webp")
    assert "not read: 2 .webp" in check_dataset(tmp_path).describe()
