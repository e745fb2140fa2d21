"""Running a batch with the network left out: a lesion is whatever is darker than the tissue."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np

from busnet.pipeline.inference.segmentation import Segmentation
from busnet.pipeline.measurement import outlines_of
from busnet.pipeline.results import OutputFolder, find_inputs
from busnet.transforms.reading import read_scan
from busnet.transforms.scan import Region

MODEL = {"name": "threshold", "version": "1", "sha256": "0" * 64}
LESION, TISSUE = 20, 120


def picture(*boxes, width=96, height=64):
    """Plain tissue with a lesion in each (left, top, right, bottom)."""
    pixels = np.full((height, width), TISSUE, np.uint8)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = LESION
    return pixels


def write_picture(path, *boxes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", picture(*boxes))[1].tobytes())
    return path


def read_picture(path):
    return cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)


def segmentation_of(scan, mask=None, *, tissue=None, uncertainty=0.0):
    mask = (scan.pixels == LESION).view(np.uint8) if mask is None else mask
    tissue = tissue or scan.regions or (Region(0, 0, *scan.pixels.shape[:0:-1]),)
    return Segmentation(scan, tissue, outlines_of(mask, scan.mm_per_pixel), uncertainty, mask.copy)


def segment(job):
    scan = read_scan(job.path)
    return segmentation_of(replace(scan, mm_per_pixel=job.mm_per_pixel or scan.mm_per_pixel))


def run(inputs, out, *, segment=segment, model=MODEL, report=False, mm_per_pixel=None, **options):
    jobs = [replace(job, mm_per_pixel=mm_per_pixel) for job in find_inputs(inputs, out)]
    folder = OutputFolder(out, model=model, report=report, **options)
    for job in jobs:
        folder.process(job, segment)
    return folder.finish(jobs)


def scans_in(out):
    return json.loads((out / "results.json").read_text())["scans"]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
