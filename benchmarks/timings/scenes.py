"""Sources that leave fusion no shortcut: detail and noise everywhere."""

import numpy as np
from scipy import ndimage

NOISE = 0.04


def sources(shape, count=2, colour=False):
    """Return float32 planes or volumes in 0..1, or 8-bit RGB pictures."""
    rng = np.random.default_rng(0)
    if not colour:
        return [_scene(shape, rng) for _ in range(count)]
    return [
        (255 * np.dstack([_scene(shape, rng) for _ in 'rgb'])).astype(np.uint8)
        for _ in range(count)
    ]


def frames(shape, count=2, colour=False):
    """Return frames of one subject, each sharp in a strip of its own."""
    (sharp,) = sources(shape, 1, colour)
    stack = np.array([ndimage.uniform_filter(sharp, 5, axes=(0, 1))] * count)
    strips = np.array_split(range(shape[0]), count)
    for frame, rows in zip(stack, strips, strict=True):
        frame[rows] = sharp[rows]
    return list(stack)


def _scene(shape, rng):
    """Regions with sharp edges, over texture, drifting from plane to plane."""
    depth, height, width = (1, *shape)[-3:]

    def field(sigma):
        white = rng.standard_normal((height + depth, width), np.float32)
        for _ in range(3):
            white = ndimage.uniform_filter(white, 2 * sigma + 1)
        return white / white.std()

    canvas = 0.5 + 0.15 * np.rint(field(10)).clip(-2, 2) + 0.03 * field(1)
    scene = NOISE * rng.standard_normal((depth, height, width), np.float32)
    for index, plane in enumerate(scene):
        plane += canvas[index : index + height]
    return scene.clip(0, 1).reshape(shape)
