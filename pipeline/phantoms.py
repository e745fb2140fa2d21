"""Synthetic speckle phantoms, for the demo and the tests. They are not scans of anybody."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np


def make_phantom(
    seed: int, *, width: int = 560, height: int = 460, lesion: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return an 8-bit picture of layered, speckled tissue and its 0/1 lesion mask, both (height, width)."""
    random = np.random.default_rng(seed)

    def noise(sigma_x: float, sigma_y: float) -> np.ndarray:
        blurred = cv2.GaussianBlur(random.standard_normal((height, width), np.float32), (0, 0), sigma_x, sigmaY=sigma_y)
        return blurred / blurred.std()

    y, x = np.mgrid[:height, :width].astype(np.float32)
    depth = y / height
    layers = np.interp(depth, [0, 0.04, 0.07, 0.2, 0.3, 0.65, 0.8, 1], [1.6, 1.4, 0.6, 0.65, 1.1, 0.9, 0.5, 0.3])
    echo = layers * np.exp(0.3 * noise(20, 2) + 0.12 * noise(30, 10))

    mask = np.zeros((height, width), bool)
    if lesion:
        centre_x, centre_y = random.uniform(0.3, 0.7) * width, random.uniform(0.32, 0.48) * height
        radius_x = random.uniform(0.12, 0.2) * min(width, height)
        radius_y = radius_x * random.uniform(0.55, 0.85)
        across, down = (x - centre_x) / radius_x, (y - centre_y) / radius_y
        angle = np.arctan2(down, across)
        lobes = sum(random.uniform(0, 0.06) * np.cos(n * angle + random.uniform(0, 2 * np.pi)) for n in (2, 3, 5))
        mask = np.hypot(across, down) < 1 + lobes
        softened = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 2.5)
        enhancement = 1 + 0.4 * np.exp(-(across**4)) * np.clip(down, 0, 1)
        echo = echo * enhancement * (1 - softened) + random.uniform(0.08, 0.16) * softened

    speckle = np.hypot(noise(2.2, 0.9), noise(2.2, 0.9)) / np.sqrt(2)
    picture = 125 * (echo * (0.45 + 0.6 * speckle)) ** 0.8
    return picture.clip(0, 255).astype(np.uint8), mask.astype(np.uint8)


def write_phantoms(folder: Path, count: int, *, seed: int = 0) -> None:
    """Write `count` phantoms as ``images/`` beside ``masks/``. Every fourth has no lesion."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for n in range(count):
        picture, mask = make_phantom(seed + n, lesion=n % 4 != 3)
        for name, pixels in (("images", picture), ("masks", mask * 255)):
            cv2.imencode(".png", pixels)[1].tofile(folder / name / f"synthetic_{n:03}.png")
