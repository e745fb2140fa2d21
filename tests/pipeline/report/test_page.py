"""report.html in real Chromium."""

import os
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from batches import LESION, MODEL, TISSUE, picture, run, scans_in, segment, write_picture
from dicom_files import write_dicom, write_dicomdir

from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import summarise
from busnet.pipeline.report import Case, Tally, draw_views, write_report
from busnet.pipeline.results import Assessment, Job, OutputFolder, find_inputs

BOX = (20, 20, 60, 40)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if executable is None:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


@pytest.fixture
def show(browser):
    """Opens a report, and afterwards checks that it raised no error and asked for nothing but itself."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def open_report(out):
        address = (out / "report.html").as_uri()
        page.on("request", lambda ask: ask.url.startswith(("data:", address)) or faults.append(ask.url))
        page.goto(address)
        return page

    yield open_report
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    write_picture(folder / "in/scan 10.png", BOX)
    write_picture(folder / "in/scan 9.png", (20, 20, 25, 25))
    write_picture(folder / "in/synthetic_0.png")
    write_dicom(folder / "in/cine.dcm", np.stack([picture(), picture(BOX)]), mm_per_pixel=(0.1, 0.2))
    write_dicomdir(folder / "in/DICOMDIR")
    (folder / "in/empty.png").touch()
    uncertainty = {"scan 10": 0.9, "synthetic_0": 0.6, "cine": 0.3, "scan 9": 0.1}

    def segment_with_doubt(job):
        return replace(segment(job), uncertainty=uncertainty[job.name])

    run([folder / "in"], folder / "out", segment=segment_with_doubt, report=True)
    return folder / "out"


def names_on(page):
    return page.locator("#scans tbody tr:not([hidden]) bdi").all_text_contents()


def outline_pixels(page):
    """Where the viewer's picture is yellow, and where it is as dark as the lesion."""
    shot = cv2.imdecode(np.frombuffer(page.locator("#viewer image").screenshot(), np.uint8), cv2.IMREAD_COLOR)
    blue, _, red = shot[8:-60, 8:-8].transpose(2, 0, 1).astype(int)  # without corners and scale bar
    return red - blue > 60, cv2.medianBlur((red < (LESION + TISSUE) / 2).view(np.uint8), 9)


def test_the_page_says_what_it_is_and_what_became_of_every_file(show, batch):
    page = show(batch)
    assert "not a medical device" in page.inner_text("header")
    assert names_on(page) == ["scan 10.png", "synthetic_0.png", "cine.dcm", "scan 9.png"]
    assert "empty.png" in page.inner_text("#failures")
    assert "1 file skipped" in " ".join(page.inner_text(".stats").split())
    assert page.locator("#scans tr", has_text="synthetic phantom").count() == 1
    assert "40 \xd7 20 px" in page.inner_text("#viewer")
    assert " mm" not in page.inner_text("#viewer")


def test_outlines_lie_on_the_lesion_in_true_shape_and_can_be_hidden(show, batch):
    page = show(batch)
    page.click("text=cine.dcm")
    assert "Frame 2 of 2" in page.inner_text("#viewer")
    assert "4.0 \xd7 4.0 mm" in page.inner_text("#viewer")
    outline, _ = outline_pixels(page)
    page.keyboard.press("o")
    page.uncheck("#show-calipers")
    hidden, lesion = outline_pixels(page)
    assert not hidden.any()
    assert not page.locator("#viewer .caliper").is_visible()
    left, top, width, height = cv2.boundingRect(outline.view(np.uint8))
    assert width == pytest.approx(height, abs=3)
    assert (left, top, width, height) == pytest.approx(cv2.boundingRect(lesion), abs=5)


def test_sorting_searching_and_stepping(show, batch):
    page = show(batch)
    page.click("th.name")
    assert names_on(page) == ["cine.dcm", "scan 9.png", "scan 10.png", "synthetic_0.png"]
    page.click("th.size")  # millimetres, then pixels, then none
    assert names_on(page) == ["cine.dcm", "scan 10.png", "scan 9.png", "synthetic_0.png"]
    page.click("th.size")
    assert names_on(page) == ["cine.dcm", "scan 9.png", "scan 10.png", "synthetic_0.png"]
    page.locator("#filter").press_sequentially("SCAN")
    assert names_on(page) == ["scan 9.png", "scan 10.png"]
    assert page.is_checked("#show-calipers")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#viewer bdi") == "scan 10.png"


def test_file_names_stay_text(show, tmp_path):
    names = ['<b id="x">&amp;{{7}}.png', "<!--<script>.png", os.fsdecode(b"\xe9.png")]
    scans = [write_picture(tmp_path / name, BOX) for name in names]
    run([*scans, tmp_path / "<b id=x>gone"], tmp_path / "out", report=True, model={"name": "<b id=x>"})
    page = show(tmp_path / "out")
    assert names_on(page) == [*names[:2], r"\xe9.png"]
    assert page.inner_text("#viewer bdi") == names[0]
    assert page.locator("#x").count() == 0


def test_an_evaluation_shows_references_and_the_worst_first(show, tmp_path):
    cases = {"exact": ([BOX], [BOX]), "half": ([(20, 20, 40, 40)], [BOX]), "missed": ([], [BOX])}
    cases |= {"alarm": ([BOX], []), "clear": ([], [])}
    for name, (marked, _) in cases.items():
        write_picture(tmp_path / f"in/{name}.png", *marked)

    def assess(job, found):
        reference = (picture(*cases[job.name][1]) == LESION).view(np.uint8)[None]
        facts = {"source": "north" if job.name < "f" else "south", "patient": "Secret", "diagnosis": "benign"}
        return Assessment(reference, score_case(found.mask_frames, reference) | facts)

    jobs, folder = find_inputs([tmp_path / "in"], tmp_path / "out"), OutputFolder(tmp_path / "out", model=MODEL)
    for job in jobs:
        folder.process(job, segment, assess)
    folder.finish(jobs, summarise(folder.scores()))
    page = show(tmp_path / "out")
    assert names_on(page) == ["missed.png", "alarm.png", "half.png", "exact.png", "clear.png"]
    assert page.locator("#summary tr").nth(1).inner_text().split()[:5] == ["All", "scans", "3", "2", "0.556"]
    assert page.locator("#summary th[scope]").all_text_contents() == ["All scans", "north", "south"]
    assert page.locator("#viewer .reference").is_visible()
    page.keyboard.press("r")
    assert not page.locator("#viewer .reference").is_visible()
    assert "Secret" not in (tmp_path / "out/report.html").read_text()

    run([tmp_path / "in"], tmp_path / "out", report=True)
    assert 'class="reference"' not in (tmp_path / "out/report.html").read_text()


def test_two_thousand_scans_draw_only_the_pictures_in_sight(show, batch, tmp_path):
    record = scans_in(batch)[-2]
    views = draw_views(segment(Job(batch.parent / "in/scan 10.png", "scan")))
    cases = (Case(f"{n}.png", record, views, None) for n in range(2000))
    facts = {"model": {}, "failures": [], "skipped": {}, "assessed": False, "summary": None}
    write_report(tmp_path / "report.html", cases, tally=Tally(2000, 2000, 2000), **facts)
    page = show(tmp_path)
    for _ in range(2):
        page.evaluate("document.querySelector('th.name').click()")
    assert page.evaluate("document.querySelector('#viewer bdi').textContent") == "1999.png"
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.wait_for_function("document.querySelector('#scans tbody tr:last-child svg')")
    assert page.evaluate("document.querySelectorAll('image').length") < 60
