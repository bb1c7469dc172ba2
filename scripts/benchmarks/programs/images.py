"""Image processing."""

import numpy as np

from benchmarks.case import Case, random


def harris_corners(image, k):
    def window_sum(a):
        rows = a[:-2] + a[1:-1] + a[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    across = image[:, 2:] - image[:, :-2]
    down = image[2:] - image[:-2]
    dx = (across[:-2] + 2 * across[1:-1] + across[2:]) / 8
    dy = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 8
    xx, yy, xy = window_sum(dx * dx), window_sum(dy * dy), window_sum(dx * dy)
    return xx * yy - xy**2 - k * (xx + yy) ** 2


def unsharp_mask(photo, amount, threshold):
    """Sharpen an RGB photo of bytes, where it differs enough from its Gaussian blur."""
    taps = np.array([1, 4, 6, 4, 1], dtype=np.float32) / 16
    height, width, _ = photo.shape
    image = photo.astype(np.float32)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), mode="edge")
    rows = sum(taps[i] * padded[i : i + height] for i in range(5))
    blurred = sum(taps[i] * rows[:, i : i + width] for i in range(5))
    detail = image - blurred
    detail[np.abs(detail) < threshold] = 0
    return np.clip(np.round(image + amount * detail), 0, 255).astype(np.uint8)


PROGRAMS = {
    "Harris corners": Case(harris_corners, lambda h, w: (random(h, w, low=0), 0.04), (1080, 1920)),
    "unsharp mask": Case(
        unsharp_mask, lambda h, w: (random(h, w, 3, dtype="uint8"), 1.5, 4.0), (720, 1280)
    ),
}
