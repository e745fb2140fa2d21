"""Calipers and text, which in public data sit mostly on lesions and would otherwise become a shortcut."""

from __future__ import annotations

import string

import cv2
import numpy as np

from busnet.transforms.augmentation.picture import RandPictured


def draw_calipers(picture: np.ndarray, random: np.random.RandomState) -> None:
    """Measure a made-up oval, anywhere in a uint8 (height, width) picture, along one or both axes."""
    size = np.array(picture.shape[::-1])
    centre = random.uniform([0.2, 0.15], [0.8, 0.65]) * size
    angle, radius = random.normal(0, 0.35), random.uniform(0.06, 0.25) * size[1]
    mark, white = max(3, round(random.uniform(0.02, 0.04) * size[1])), (int(random.randint(200, 256)),)
    thickness, dotted = random.randint(1, 3), random.rand() < 0.6
    for axis, shape in enumerate((cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS)[: random.randint(1, 3)]):
        turned = angle + axis * np.pi / 2
        reach = radius * (0.65 if axis else 1) * np.array([np.cos(turned), np.sin(turned)])
        points = np.linspace(centre - reach, centre + reach, max(2, round(2 * radius / mark))).astype(int).tolist()
        for end in (points[0], points[-1]):
            cv2.drawMarker(picture, end, white, shape, mark, thickness)
        for point in points[1:-1] if dotted else ():
            cv2.circle(picture, point, 1, white, cv2.FILLED)


def draw_text(picture: np.ndarray, random: np.random.RandomState) -> None:
    """Write a line of capitals and digits in a uint8 (height, width) picture."""
    height, width = picture.shape
    text = "".join(random.choice(list(string.ascii_uppercase + string.digits + "     "), random.randint(4, 18)))
    place = int(random.uniform(0, 0.6) * width), int(random.uniform(0.1, 0.98) * height)
    scale, white = random.uniform(0.4, 0.9) * height / 400, (int(random.randint(200, 256)),)
    cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, white, random.randint(1, 3), cv2.LINE_AA)


class RandAnnotationsd(RandPictured):
    """Draw calipers, text or both, with no regard to where a lesion is."""

    def change(self, picture: np.ndarray) -> np.ndarray:
        canvas, choice = picture.astype(np.uint8), self.R.rand()
        if choice < 0.75:
            draw_calipers(canvas, self.R)
        if choice > 0.5:
            draw_text(canvas, self.R)
        return canvas
