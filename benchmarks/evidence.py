"""What the model card says beyond `busnet evaluate`: shortcuts, screens, calibration, diameters, the fast path.

python benchmarks/evidence.py CASES.csv [--model RUN] [--split test]
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from screens import paste_into_screen

from busnet.pipeline import Segmenter
from busnet.pipeline.datasets import check_dataset
from busnet.pipeline.evaluation.metrics import score_case
from busnet.pipeline.evaluation.summary import summarise
from busnet.pipeline.measurement import measure_lesions, outlines_of
from busnet.transforms.augmentation.annotations import draw_calipers, draw_text
from busnet.transforms.reading import read_mask, read_scan


def drawn(*drawings):
    def change(picture, mask, seed):
        picture, random = picture.copy(), np.random.RandomState(seed)
        for draw in drawings:
            draw(picture, random)
        return picture, mask

    return change


def calipers_on_the_darkest_spot(picture, mask, seed):
    """Where a sonographer would put them, and not as training draws them."""
    picture, (height, width) = picture.copy(), picture.shape
    middle = cv2.blur(picture, (width // 8, height // 10))[height // 6 : height // 2, width // 5 : -width // 5]
    x, y = np.add(cv2.minMaxLoc(middle)[2], (width // 5, height // 6)).tolist()
    for end in ((x - width // 12, y), (x + width // 12, y), (x, y - height // 16), (x, y + height // 16)):
        cv2.drawMarker(picture, end, 255, cv2.MARKER_CROSS, 13, 2)
    return picture, mask


def in_a_screen(picture, mask, seed):
    screen, (left, top) = paste_into_screen(picture, np.random.default_rng(seed))
    moved = np.zeros(screen.shape[:2], np.uint8)
    moved[top : top + mask.shape[0], left : left + mask.shape[1]] = mask
    return screen, moved


def as_a_small_export(picture, mask, seed):
    return tuple(cv2.resize(each, (128, 128), interpolation=cv2.INTER_AREA) for each in (picture, mask))


def show_changes(scans, segmenter, eager):
    print("| scans | Dice | found, % | normal marked, % |\n|---|---|---|---|")
    for name, door, change in [
        ("as they are", segmenter, drawn()),
        ("through eager PyTorch", eager, drawn()),
        ("with calipers anywhere", segmenter, drawn(draw_calipers)),
        ("with calipers on the darkest spot", segmenter, calipers_on_the_darkest_spot),
        ("with text", segmenter, drawn(draw_text)),
        ("pasted into a scanner's screen", segmenter, in_a_screen),
        ("shrunk to 128x128", segmenter, as_a_small_export),
    ]:
        changed = (change(picture, mask, seed) for seed, (_, picture, mask) in enumerate(scans))
        rows = [score_case(door(picture).mask_frames, mask[None], distances=False) for picture, mask in changed]
        figures = summarise(rows, intervals=False)["overall"]
        print(
            f"| {name} | {figures['dice']:.3f} | {100 * figures['found']:.1f} | {100 * figures['normal_marked']:.1f} |"
        )


def show_calibration(scans, lenient):
    marks = [
        (outline.confidence, mask[outline.slices][outline.mask].mean() > 0.25)
        for _, picture, mask in scans
        for outline in lenient(picture).outlines
    ]
    confidence, right = np.transpose(marks)
    edges = [0, 0.2, 0.5, 0.8, 0.95, 1]
    bins = np.digitize(confidence, edges[1:-1])
    print("\n| confidence | patches | mean confidence | on a lesion |\n|---|---|---|---|")
    for n, size in sorted(Counter(bins.tolist()).items()):
        stated, actual = confidence[bins == n].mean(), right[bins == n].mean()
        print(f"| {edges[n]} to {edges[n + 1]} | {size} | {stated:.2f} | {actual:.2f} |")


def show_diameters(scans, segmenter):
    errors, calibrated = [], [scan for scan in scans if scan[0].mm_per_pixel and scan[0].has_lesion]
    for case, picture, mask in calibrated:
        reference = max(measure_lesions(outlines_of(mask[None], case.mm_per_pixel)), key=lambda lesion: lesion.area)
        (outline,) = reference.outlines
        for lesion in segmenter(picture, case.mm_per_pixel).lesions:
            own = np.zeros(mask.shape, bool)
            own[lesion.outlines[0].slices] = lesion.outlines[0].mask
            if own[outline.slices][outline.mask].any():
                errors.append(lesion.longest_diameter.length - reference.longest_diameter.length)
                break
    sizes = np.abs(errors)
    print(
        f"\nLongest diameter, on {len(errors)} of {len(calibrated)} calibrated scans whose main lesion is marked: "
        f"median error {np.median(sizes):.1f} mm, mean {sizes.mean():.1f} mm, bias {np.mean(errors):+.1f} mm, "
        f"{np.mean(sizes <= 2):.0%} within 2 mm."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    cases = [case for case in check_dataset(arguments.cases).cases if case.split == arguments.split]
    pictures = [read_scan(case.image).pixels for case in cases]
    scans = [
        (case, frames[0], read_mask(case.masks, frames.shape)[0]) for case, frames in zip(cases, pictures, strict=True)
    ]
    segmenter = Segmenter(arguments.model)
    show_changes(scans, segmenter, Segmenter(arguments.model, runtime="torch"))
    show_calibration(scans, Segmenter(arguments.model, min_confidence=1e-6))
    show_diameters(scans, segmenter)


if __name__ == "__main__":
    main()
