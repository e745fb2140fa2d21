import json
import shutil

import pytest
import SimpleITK as sitk

from busnet.pipeline.datasets import DatasetError, Kind, check_dataset, write_cases


def pairs(inventory):
    return {case.image.name: [mask.name for mask in case.masks] for case in inventory.cases}


def problems(inventory):
    return {problem.path.name: problem.kind for problem in inventory.problems}


def by_name(inventory, field):
    return {case.image.name: getattr(case, field) for case in inventory.cases}


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/a.png", "masks/a.png", None),
        ("Images/Señora 1.JPG", "Labels/sen\u0303ora 1.png", None),
        ("images/a.b.jpg", "masks/a.b_mask.png", None),
        ("img/img_3.png", "gt/mask_3.png", None),
        ("images/left_tumor.png", "masks/left_tumor.png", None),
        ("a.png", "a_mask.png", None),
        ("a.png", "masks/a.png", None),
        ("train/images/a.png", "train/masks/a.png", "train"),
        ("images/Validation/a.png", "labels/Validation/a.png", "val"),
        ("test_images/a.png", "test_masks/a.png", "test"),
        ("test/benign/a.png", "test/benign/a_mask.png", "test"),
        ("scans/unzipped/images/a.png", "scans/unzipped/masks/a.png", None),
    ],
)
def test_a_scan_finds_its_mask(tmp_path, make, image, mask, split):
    make(image, mask)
    inventory = check_dataset(tmp_path)
    assert [(c.image, c.masks, c.split, c.has_lesion) for c in inventory.cases] == [
        (tmp_path / image, (tmp_path / mask,), split, True)
    ]
    assert inventory.problems == []


def test_a_scan_named_like_a_mask_is_a_scan_if_it_has_its_own(tmp_path, make):
    make("a.png", "a_mask.png")
    make("a_tumor.png", "a_tumor_mask.png")
    assert pairs(check_dataset(tmp_path)) == {"a.png": ["a_mask.png"], "a_tumor.png": ["a_tumor_mask.png"]}


def test_a_mask_that_fits_two_scans_goes_to_neither(tmp_path, make):
    make("images/a.jpg", "masks/a.png")
    make("images/a.bmp")
    make("images/b.png", "masks/b.png")
    inventory = check_dataset(tmp_path)
    assert list(pairs(inventory)) == ["b.png"]
    assert "a.png: its name fits images/a.bmp, images/a.jpg" in inventory.describe()


def test_busi(tmp_path, make):
    make("benign/benign (1).png", "benign/benign (1)_mask.png", "benign/benign (1)_mask_1.png")
    make("benign/benign (10).png", "benign/benign (10)_mask.png")
    make("benign/benign (2).png")
    make("normal/normal (1).png", "normal/normal (1)_mask.png", lesion=False)
    inventory = check_dataset(tmp_path)
    assert pairs(inventory)["benign (1).png"] == ["benign (1)_mask.png", "benign (1)_mask_1.png"]
    assert [(c.source, c.diagnosis, c.has_lesion) for c in inventory.cases] == [
        *[("BUSI", "benign", True)] * 2,
        ("BUSI", "normal", False),
    ]
    assert problems(inventory) == {"benign (2).png": Kind.NO_MASK}


def test_breast(tmp_path, make, write_workbook):
    make("set/case001.png", "set/case001_tumor.png", "set/case001_other1.png")
    make("set/case002.png", lesion=False)
    make("set/case003.png")
    make("set/case004.png", "set/case004_tumor.png")
    sheet = write_workbook(
        tmp_path / "BrEaST-Lesions-USG-clinical-data.xlsx",
        ["CaseID", "Image_filename", "Mask_tumor_filename", "Mask_other_filename", "Pixel_size", "Classification"],
        [1, "case001.png", "case001_tumor.png", "case001_other1.png", 0.0078125, "benign"],
        [2, "case002.png", None, None, 0.007, "normal"],
        [3, "case003.png", "case003_tumor.png", None, 0.007, "malignant"],
        [4, "case004.png", "case004_tumor.png", "case004_other1.png", 0.007, "benign"],
        [5, "case005.png", "case005_tumor.png", None, 0.007, "benign"],
    )
    for door in (tmp_path, tmp_path / "set", sheet):
        inventory = check_dataset(door)
        assert pairs(inventory) == {"case001.png": ["case001_other1.png", "case001_tumor.png"], "case002.png": []}
        assert [case.mm_per_pixel for case in inventory.cases] == [(0.078125, 0.078125), (0.07, 0.07)]
        assert problems(inventory) == {"case003.png": Kind.NO_MASK, "case004.png": Kind.BAD_ENTRY}
    sheet.unlink()
    assert problems(check_dataset(tmp_path))["case002.png"] is Kind.NO_MASK


def test_bus_uclm(tmp_path, make):
    for name in ("ALWI_000", "ALWI_001", "CODE_000"):
        make(f"images/{name}.png", f"masks/{name}.png")
    make("images/HESN_002.png", "masks/HESN_002.png", mask_size=(104, 80))
    (tmp_path / "INFO.csv").write_text("Image;Resolution;Label\nALWI_000.png;96x96;Malignant\n", "utf-8-sig")
    inventory = check_dataset(tmp_path)
    assert [(c.patient, c.diagnosis) for c in inventory.cases] == [
        ("ALWI", "malignant"),
        ("ALWI", None),
        ("CODE", None),
    ]
    assert problems(inventory) == {"HESN_002.png": Kind.MISFIT}


@pytest.mark.parametrize(("prefixes", "patients"), [(["SCAN"], 2), (["ALWI", "CAWI", "CHVI", "CODE", "DAPA"], 5)])
def test_a_prefix_is_a_patient_only_among_many(tmp_path, make, prefixes, patients):
    for name in (f"{prefix}_00{n}.png" for prefix in prefixes for n in range(2)):
        make(f"images/{name}", f"masks/{name}")
    assert len({case.group for case in check_dataset(tmp_path).cases}) == patients


def test_udiat_stu_and_bus_bra_in_one_folder(tmp_path, make, write_workbook):
    make("B/original/000001.png", "B/GT/000001.png")
    make("B/original/000002.png", "B/GT/000002.png")
    rows = [1, "Benign", "CYST"], ["000002", "Malignant", "IDC"]
    write_workbook(tmp_path / "B/DatasetB.xlsx", ["Image", "Type", "Diagnosis"], *rows)
    for n in (1, 11):
        make(f"S/Hospital/Test_Image_{n}.png", f"S/Hospital/mask_{n}.png", mask_size=(300, 300))
    for name in ("0001-l", "0001-r", "0002-s"):
        make(f"R/Images/bus_{name}.png", f"R/Masks/mask_{name}.png")
    (tmp_path / "R/bus_data.csv").write_text(
        "ID,Case,Pathology\nbus_0001-l,1,malignant\nbus_0001-r,1,malignant\nbus_0002-s,2,benign\n"
    )
    inventory = check_dataset(tmp_path)
    assert [(c.source, c.masks[0].name, c.patient, c.diagnosis) for c in inventory.cases] == [
        ("UDIAT", "000001.png", "000001", "benign"),
        ("UDIAT", "000002.png", "000002", "malignant"),
        ("BUS-BRA", "mask_0001-l.png", "1", "malignant"),
        ("BUS-BRA", "mask_0001-r.png", "1", "malignant"),
        ("BUS-BRA", "mask_0002-s.png", "2", "benign"),
        ("STU", "mask_1.png", "Test_Image_1", None),
        ("STU", "mask_11.png", "Test_Image_11", None),
    ]
    assert inventory.problems == []


def test_nnunet(tmp_path, make):
    make("imagesTr/us_1_0000.png", "labelsTr/us_1.png")
    make("imagesTs/us_2_0000.png")
    description = {"channel_names": {"0": "US"}, "labels": {"background": 0, "lesion": 1}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    inventory = check_dataset(tmp_path / "dataset.json")
    assert by_name(inventory, "split") == {"us_1_0000.png": "train"}
    assert problems(inventory) == {"us_2_0000.png": Kind.NOT_OUTLINED}
    assert inventory.ok

    make("imagesTs/us_2_0000.png", "labelsTs/us_2.png")
    description["labels"]["muscle"] = 2
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    inventory = check_dataset(tmp_path)
    assert by_name(inventory, "split")["us_2_0000.png"] == "test"
    assert "count as lesion: lesion, muscle" in inventory.describe()


def test_monai_label_datastore_and_list(tmp_path, make):
    make("a.png", "labels/final/a.png")
    make("b.png", "labels/original/b.png")
    label = tmp_path / "labels/final/a.nii.gz"
    sitk.WriteImage(sitk.JoinSeries(sitk.ReadImage(tmp_path / "labels/final/a.png") > 0), label)
    (tmp_path / "labels/final/a.png").unlink()
    inventory = check_dataset(tmp_path)
    assert pairs(inventory) == {"a.png": ["a.nii.gz"]}
    assert problems(inventory) == {"b.png": Kind.NOT_OUTLINED}

    listed = check_dataset([{"image": str(tmp_path / "a.png"), "label": str(label)}, {"image": tmp_path / "b.png"}])
    assert [case.as_item() for case in listed.cases] == [
        {"image": str(tmp_path / "a.png"), "label": [str(label)], "mm_per_pixel": None}
    ]
    assert problems(listed) == {"b.png": Kind.NO_MASK}


def test_decathlon(tmp_path, make):
    for name in "abc":
        make(f"x/{name}.png", f"y/{name}.png")
    description = {
        "training": [{"image": "./x/a.png", "label": "./y/a.png"}, {"label": "y/c.png"}],
        "validation": [{"image": ["x/b.png"], "label": "y/b.png"}],
        "test": ["./x/c.png"],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    for door in (tmp_path, tmp_path / "dataset.json"):
        inventory = check_dataset(door)
        assert by_name(inventory, "split") == {"a.png": "train", "b.png": "val"}
        assert problems(inventory) == {"dataset.json": Kind.BAD_ENTRY, "c.png": Kind.NOT_OUTLINED}


@pytest.mark.parametrize(
    "names",
    [("{}/{}.png", "{}/{}_mask.png"), ("images/{}/{}.png", "masks/{}/{}.png"), ("{}/images/{}.png", "{}/masks/{}.png")],
)
@pytest.mark.parametrize("patients", [("p1", "p2"), ("ab", "cd", "ef", "gh", "ts")])
def test_a_folder_for_each_patient(tmp_path, make, names, patients):
    for patient in patients:
        for view in "xy":
            make(*(name.format(patient, view) for name in names))
    cases = check_dataset(tmp_path).cases
    assert [(c.source, c.patient, c.split) for c in cases] == [(tmp_path.name, p, None) for p in patients for _ in "xy"]


def test_class_folders_in_every_split_are_not_patients(tmp_path, make):
    for split in ("train", "test"):
        for kind in ("cyst", "idc", "dcis", "node", "fibroadenoma"):
            make(f"{split}/{kind}/1.png", f"{split}/{kind}/1_mask.png")
    inventory = check_dataset(tmp_path)
    assert (len({case.group for case in inventory.cases}), inventory.problems) == (10, [])


def test_a_sheet_in_each_split_folder_describes_its_own_scans(tmp_path, make):
    for split in ("train", "test"):
        make(f"{split}/images/1.png", f"{split}/masks/1.png")
        (tmp_path / split / "about.csv").write_text(f"File,Patient ID\n1.png,{split}er\n")
    for door in (tmp_path, [tmp_path / "train", tmp_path / "test"]):
        assert [(c.split, c.patient) for c in check_dataset(door).cases] == [("test", "tester"), ("train", "trainer")]
    assert check_dataset(tmp_path / "test").cases[0].split is None


def test_pooled_sets_keep_their_patients_apart(tmp_path, make):
    for site in ("north", "south"):
        make(f"{site}/data/images/1.png", f"{site}/data/masks/1.png")
    sets = [tmp_path / "south/data", tmp_path / "north/data"]
    cases = check_dataset(sets).cases
    assert len({case.group for case in cases}) == len({case.source for case in cases}) == 2
    assert check_dataset([*sets[::-1], sets[0]]).cases == cases


def test_clutter_outputs_and_link_loops_are_not_data(tmp_path, make):
    make("images/a.png", "masks/a.png")
    cases = check_dataset(tmp_path).cases
    write_cases(cases, tmp_path / "runs/1/cases.csv")
    make("out/images/b.png", "out/masks/b.png")
    (tmp_path / "out/results.json").write_text("{}")
    shutil.copytree(tmp_path / "images", tmp_path / "__MACOSX/images")
    for name in ("images/._a.png", "images/Thumbs.db", "~$notes.xlsx"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "loop").symlink_to(tmp_path)
    inventory = check_dataset(tmp_path)
    assert (inventory.cases, inventory.problems, len(inventory.listings)) == (cases, [], 1)


def test_nothing_usable_says_what_was_expected(tmp_path, make):
    with pytest.raises(DatasetError, match="does not exist"):
        check_dataset(tmp_path / "typo")
    with pytest.raises(DatasetError, match="is empty"):
        check_dataset("")
    with pytest.raises(DatasetError, match="Expected images/ beside masks/"):
        check_dataset(tmp_path)
    make("normal/a.png")
    with pytest.raises(DatasetError, match=r"(?s)Scans without a mask.*a\.png"):
        check_dataset(tmp_path)
    (tmp_path / "other.json").write_text("[]")
    with pytest.raises(DatasetError, match="no list of images"):
        check_dataset(tmp_path / "other.json")


def test_the_published_sets(shared_data):
    inventory = check_dataset(shared_data / "as-published")
    assert [case.source for case in inventory.cases] == ["BUS-UCLM"] * 6 + ["BUSI"] * 7 + ["BrEaST"] * 7
    assert problems(inventory) == {"HESN_002.png": Kind.MISFIT, "benign (1).png": Kind.DUPLICATE}
    assert all(case.has_lesion == (case.diagnosis != "normal") for case in inventory.cases)
    groups = by_name(inventory, "group")
    assert groups["benign (1).png"] == groups["benign (318).png"]
    assert len(pairs(inventory)["case022.png"]) == 3
    assert by_name(inventory, "mm_per_pixel")["case022.png"] == (0.078125, 0.078125)
