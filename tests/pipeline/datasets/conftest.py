import itertools

import cv2
import numpy as np
import pytest

from busnet.pipeline.phantoms import make_phantom


def _save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix.lower(), pixels)[1].tofile(path)
    return path


@pytest.fixture
def save():
    return _save


@pytest.fixture
def make(tmp_path):
    """make(image, *masks) writes a new small phantom and its masks under tmp_path."""
    seeds = itertools.count()

    def write(image, *masks, lesion=True, seed=None, mask_size=None):
        picture, mask = make_phantom(next(seeds) if seed is None else seed, width=96, height=96, lesion=lesion)
        for name in masks:
            _save(tmp_path / name, cv2.resize(mask * np.uint8(255), mask_size or (96, 96)))
        return _save(tmp_path / image, picture)

    return write


@pytest.fixture
def write_workbook():
    import openpyxl

    def write(path, *rows):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        path.parent.mkdir(parents=True, exist_ok=True)
        workbook.save(path)
        return path

    return write
