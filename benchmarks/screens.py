"""Generated scanner screens around a picture of tissue. Every name on them is invented."""

from __future__ import annotations

import cv2
import numpy as np

_NAMES = ("DOE, JANE", "ROE^MARY ANN", "Example, Erika", "SPECIMEN ALEXANDRA M")
_SETTINGS = ("Breast", "ML6-15", "FR 32Hz", "Gn 54", "DR 69", "Map F/1", "D 4.0cm", "AO% 100", "MI 0.8", "TIs 0.1")
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX)


def paste_into_screen(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, tuple[int, int]]:
    """Return an 8-bit grey screen that holds `picture` unchanged, and the (left, top) at which it does."""
    height, width = picture.shape
    left, right, top, bottom = (int(rng.integers(*span)) for span in ((20, 260), (50, 220), (56, 150), (10, 160)))
    background = 0 if rng.random() < 0.6 else int(rng.integers(1, 40))
    screen = np.full((top + height + bottom, left + width + right), background, np.uint8)
    ink, font, scale = int(rng.integers(150, 256)), int(rng.choice(_FONTS)), rng.uniform(0.4, 0.65)
    line_type, line_height = cv2.LINE_AA if rng.random() < 0.6 else cv2.LINE_8, int(36 * scale)

    def write(text: str, x: int, baseline: int) -> None:
        cv2.putText(screen, text, (x, baseline), font, scale, (ink,), 1, line_type)

    if rng.random() < 0.6:  # a filled banner, which may reach down to the tissue
        screen[: top if rng.random() < 0.25 else int(rng.integers(52, top))] = rng.integers(30, 100)
    write(f"GENERAL HOSPITAL   {rng.choice(_NAMES)}   ID {rng.integers(10**7, 10**8)}", 12, line_height)
    write("02/01/2024 10:15:07   DOB 23/04/1961   F   ADM", int(rng.integers(12, left + 60)), 2 * line_height)

    if left > 110:
        for row, setting in enumerate(_SETTINGS[: rng.integers(4, 11)]):
            write(setting, 6, top + (row + 1) * line_height)
    if bottom > 45:
        if rng.random() < 0.4:
            screen[-30:] = rng.integers(30, 100)
        write("LT BREAST 10:00 3 CM FN  RAD", left + int(rng.integers(0, 80)), len(screen) - int(rng.integers(8, 14)))

    scale_x = left + width + int(rng.integers(1, 12))
    if rng.random() < 0.3:
        screen[top : top + height, scale_x] = ink
    for tick, y in enumerate(range(top, top + height, int(rng.integers(18, 60)))):
        screen[y : y + 2, scale_x : scale_x + (5 if tick % 2 else 10)] = ink
        if tick % 2 == 0:
            write(str(tick // 2), scale_x + 13, y + 6)

    bar_width, bar_height = int(rng.integers(8, 17)), int(height * rng.uniform(0.3, 1))
    bar_x = (
        screen.shape[1] - bar_width - 4 if right > 90 and rng.random() < 0.5 else left - bar_width - rng.integers(2, 5)
    )
    screen[top : top + bar_height, bar_x : bar_x + bar_width] = np.linspace(255, 0, bar_height)[:, None]
    cv2.circle(screen, (left + 12, top - 7), 4, (ink,), -1)  # the probe's orientation mark

    screen[top : top + height, left : left + width] = picture
    return screen, (left, top)
