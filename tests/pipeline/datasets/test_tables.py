import csv
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from busnet.pipeline.datasets import DatasetError, read_spacing_table
from busnet.pipeline.datasets.tables import as_text_cell, read_table


def spacing_table(folder, content):
    (folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_spacing_table(folder / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "image,mm_per_pixel\nx/é.png,0.075\n",
        "\ufeffImage ; MM per pixel\r\nx\\é.png; 0,075\r\n;\r\n",
        "sep=;\nimage;mm_per_pixel\nx/é.png;7,5E-02",
        'Scans, as of May\n\n,image,mm_per_pixel,\n\n,"x/é.png" ,"0,075",\n',
        "mm/per/pixel\timage\r0.075 mm\tC:\\data\\x\\E\u0301.PNG\r",
        "image,mm_per_pixel\nb.png,n/a\nimage,mm_per_pixel\né,0.075\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert spacing_table(tmp_path, text).lookup(tmp_path / "x/é.png") == (0.075, 0.075)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("image,mm_per_pixel\né.png,0.1".encode("cp1252"), "CSV UTF-8"),
        ("image,mm_per_pixel\na.png,0,075", "line 2: 3 cells under 2"),
        ('image,mm_per_pixel\n"a.png,0.1\nb.png,0.1', "stray quote"),
        ("image,mm_per_pixel\n\na.png,75", "line 3: the pixel size '75' is not between"),
        ("image,mm_per_pixel\na.png,0.1 cm", "not a number of mm"),
        ("image,pixel_size\na.png,0.1", "needs the columns image and mm_per_pixel"),
        ("image,mm_per_pixel,MM_per_pixel\na.png,0.1,0.2", "two columns are named"),
        ("", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(DatasetError, match=cause):
        spacing_table(tmp_path, content)


def test_workbooks(tmp_path, write_workbook):
    path = write_workbook(
        tmp_path / "t.xlsx", ["Title"], [], ["Image", "mm per pixel", "mm_per_pixel_y"], [7, 0.1, 0.2]
    )
    assert read_spacing_table(path).lookup("000007.png") == (0.1, 0.2)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(DatasetError, match="not a sound xlsx"):
        read_table(path)


@given(st.text("=+-@' ,;\"a\n").map(str.strip))
def test_text_is_never_a_formula_and_survives(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("image", "note"), ("a.png", as_text_cell(text))])
    assert not as_text_cell(f" {text}").lstrip().startswith(tuple("=+-@"))
    assert read_table(path)[0].get("note") == text


def test_a_row_means_its_own_file_or_a_copy_and_no_namesake(tmp_path, make):
    left, right, other = make("left/a.png"), make("right/a.png"), make("other/a.png")
    table = spacing_table(tmp_path, "image,mm_per_pixel\nleft/a.png,0.1\nright/a.png,0.2\n")
    copy = shutil.copy(right, tmp_path)
    assert [table.lookup(path) for path in (left, right, copy, other, "b.png")] == [
        *[(0.1, 0.1), (0.2, 0.2), (0.2, 0.2)],
        *[None, None],
    ]


def test_ambiguous_names_are_errors(tmp_path, make):
    left, right = make("scans/left/a.png"), make("scans/right/a.png")
    with pytest.raises(DatasetError, match="lines 2 and 3"):
        spacing_table(tmp_path, "image,mm_per_pixel\na.png,0.1\na.png,0.2\n").lookup(left)
    with pytest.raises(DatasetError, match="fits both"):
        spacing_table(tmp_path, "image,mm_per_pixel\na.png,0.1\n").refuse_ambiguous([left, right])
    moved = spacing_table(tmp_path, "image,mm_per_pixel\nleft/a.png,0.1\n")
    assert moved.lookup(left) == (0.1, 0.1)
    with pytest.raises(DatasetError, match="may or may not be"):
        moved.lookup(right)


def test_the_breast_sheet_agrees_with_the_pooled_table(shared_data):
    sheet = read_spacing_table(next((shared_data / "as-published/BrEaST").glob("*.xlsx")))
    pooled = read_spacing_table(shared_data / "pooled/cases.csv")
    images = list(shared_data.glob("pooled/*/images/breast_*.jpg"))
    assert len(images) == 217
    for image in images:
        assert sheet.lookup(f"{image.stem.removeprefix('breast_')}.png") == pytest.approx(
            pooled.lookup(image), abs=1e-5
        )
