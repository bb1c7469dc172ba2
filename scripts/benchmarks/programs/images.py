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


def bilateral_filter(image, sigma_space, sigma_range, radius=2):
    """Smooth a grey image, and keep its edges."""
    height, width = image.shape
    padded = np.pad(image, radius, mode="reflect")
    total = np.zeros_like(image)
    weights = np.zeros_like(image)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            top, left = radius + dy, radius + dx
            neighbour = padded[top : top + height, left : left + width]
            distance = (dx**2 + dy**2) / (2 * sigma_space**2)
            weight = np.exp(-distance - (neighbour - image) ** 2 / (2 * sigma_range**2))
            total += weight * neighbour
            weights += weight
    return total / weights


def rotate(image, degrees):
    """About the centre, with bilinear interpolation. What comes from outside is black."""
    height, width = image.shape
    angle = np.deg2rad(degrees)
    cy, cx = (height - 1) / 2, (width - 1) / 2
    rows, columns = np.mgrid[:height, :width]
    x = cx + (columns - cx) * np.cos(angle) - (rows - cy) * np.sin(angle)
    y = cy + (columns - cx) * np.sin(angle) + (rows - cy) * np.cos(angle)
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)

    x0 = np.clip(np.floor(x).astype(int), 0, width - 2)
    y0 = np.clip(np.floor(y).astype(int), 0, height - 2)
    fx, fy = x - x0, y - y0
    above = (1 - fx) * image[y0, x0] + fx * image[y0, x0 + 1]
    below = (1 - fx) * image[y0 + 1, x0] + fx * image[y0 + 1, x0 + 1]
    return np.where(inside, (1 - fy) * above + fy * below, 0).astype(image.dtype)


PROGRAMS = {
    "Harris corners": Case(harris_corners, lambda h, w: (random(h, w, low=0), 0.04), (1080, 1920)),
    "unsharp mask": Case(
        unsharp_mask, lambda h, w: (random(h, w, 3, dtype="uint8"), 1.5, 4.0), (720, 1280)
    ),
    "bilateral filter": Case(
        bilateral_filter, lambda h, w: (random(h, w, low=0), 1.5, 0.1), (480, 640)
    ),
    "image rotation": Case(rotate, lambda h, w: (random(h, w, low=0), 17.0), (480, 640)),
}
