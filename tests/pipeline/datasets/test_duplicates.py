import cv2
import numpy as np
import pytest

from busnet.pipeline.datasets.duplicates import find_duplicates, thumbnail
from busnet.pipeline.phantoms import make_phantom


@pytest.fixture(scope="module")
def scans():
    return [make_phantom(seed, width=320, height=260, lesion=seed % 4 != 3)[0] for seed in range(12)]


def recompressed(picture, quality=40):
    return cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE)


def annotated(picture):
    picture = cv2.putText(picture.copy(), "LT UOQ 2:00", (20, 230), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    for point in ((110, 90), (210, 110), (160, 60), (150, 140)):
        cv2.drawMarker(picture, point, 255, markerSize=12, thickness=2)
    return cv2.rectangle(picture, (70, 40), (260, 180), 220)


def on_screen(picture, background=16):
    screen = np.full((768, 1024), background, np.uint8)
    screen[:70] = 70
    for y in range(20, 768, 22):
        for x in (5, 880):
            cv2.putText(screen, f"GAIN {y} dB", (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 230)
    screen[150:410, 300:620] = picture
    return recompressed(screen, 80)


CHANGES = {
    "none": lambda picture: picture,
    "overlays": annotated,
    "compression": recompressed,
    "half size": lambda picture: cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "gain": lambda picture: (255 * (picture / 255) ** 0.7).astype(np.uint8),
    "crop of a corner": lambda picture: picture[20:, 28:],
    "crop all round": lambda picture: picture[15:-12, 14:-22],
    "screen": on_screen,
    "all at once": lambda picture: recompressed(annotated(picture)[4:-14, 12:-5]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_no_other(scans, change):
    thumbnails = [thumbnail(picture) for picture in (*scans, *map(CHANGES[change], scans))]
    assert find_duplicates(thumbnails) == [[n, n + len(scans)] for n in range(len(scans))]


@pytest.mark.parametrize("background", [0, 16, 40])
def test_a_shared_screen_does_not_make_scans_alike(scans, background):
    assert find_duplicates([thumbnail(on_screen(annotated(picture), background)) for picture in scans]) == []


def test_many_copies_of_two_versions_are_one_set(scans):
    thumbnails = [thumbnail(scans[0])] * 40 + [thumbnail(annotated(scans[0]))] * 40 + [thumbnail(scans[1])]
    assert find_duplicates(thumbnails) == [list(range(80))]


def test_blank_and_tiny_pictures_match_nothing():
    pictures = [np.full(shape, level, np.uint8) for shape in ((1, 1), (3, 900), (500, 500)) for level in (0, 90, 255)]
    assert find_duplicates([thumbnail(picture) for picture in pictures]) == []
