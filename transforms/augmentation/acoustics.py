"""Changes that a scanner's settings, or the way sound travels, make to a picture."""

from __future__ import annotations

import cv2
import numpy as np

from busnet.transforms.augmentation.picture import RandPictured
from busnet.transforms.scale import resize


class RandGaind(RandPictured):
    """Gain and dynamic range: ``255 * gain * (x / 255) ** gamma + offset``, clipped as a screen would."""

    def change(self, picture: np.ndarray) -> np.ndarray:
        gain, gamma = np.exp(self.R.uniform([-0.25, -0.45], [0.3, 0.45])).tolist()
        return 255 * gain * cv2.pow(picture / 255, gamma) + self.R.uniform(-15, 10)


class RandDepthGaind(RandPictured):
    """Time-gain compensation: a gain that wanders with depth between five sliders."""

    def change(self, picture: np.ndarray) -> np.ndarray:
        sliders = self.R.uniform(-0.3, 0.3, 5)
        return picture * np.exp(np.interp(np.linspace(0, 4, len(picture)), range(5), sliders))[:, None]


class RandShadowd(RandPictured):
    """A soft dark column, as behind a ligament or where the probe loses contact."""

    def change(self, picture: np.ndarray) -> np.ndarray:
        height, width = picture.shape
        centre, spread, start, strength = self.R.uniform([0, 0.02, -0.3, 0.3], [1, 0.1, 0.4, 0.75])
        across = np.exp(-(((np.linspace(0, 1, width) - centre) / spread) ** 2))
        down = np.clip((np.linspace(0, 1, height) - start) / 0.3, 0, 1)
        return picture * (1 - strength * np.outer(down, across))


class RandSpeckled(RandPictured):
    """Multiplicative noise whose grains are wider than deep."""

    def change(self, picture: np.ndarray) -> np.ndarray:
        height, width = picture.shape
        grain, strength = self.R.uniform([1, 0.03], [2.5, 0.18])
        noise = self.R.standard_normal((height, max(1, round(width / grain)))).astype(np.float32)
        return picture * (1 + strength * cv2.resize(noise, (width, height)))


class RandBlurd(RandPictured):
    """Less detail, from a lower frequency or a small export; one time in three, edge enhancement instead."""

    def change(self, picture: np.ndarray) -> np.ndarray:
        height, width = picture.shape
        kept = self.R.uniform(0.4, 0.9)
        blurred = resize(resize(picture, max(1, round(width * kept)), max(1, round(height * kept))), width, height)
        return blurred if self.R.rand() < 2 / 3 else 2 * picture - blurred
