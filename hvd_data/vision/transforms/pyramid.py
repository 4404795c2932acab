"""The Gaussian pyramid that scikit-image's `pyramid_gaussian` gives."""

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

_SIGMA = 2 / 3
_RADIUS = 3
_BELL = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / _SIGMA) ** 2)
BLUR_TAPS = (_BELL / _BELL.sum()).astype(np.float32)
# Halving an even length averages neighbours, which folds into the blur.
HALVING_TAPS = np.convolve(BLUR_TAPS, [0.5, 0.5]).astype(np.float32)


def gaussian_pyramid(image: Planes, levels: int) -> list[Planes]:
    """Finest first; each side is half the last, rounded up. (c, h, w) -> [(c, h, w), ...]"""
    pyramid = [image]
    while len(pyramid) < levels:
        # Transposing lets both passes work on whole rows, which NumPy vectorises.
        turned = _halve_rows(_halve_rows(pyramid[-1]).swapaxes(1, 2))
        pyramid.append(np.ascontiguousarray(turned.swapaxes(1, 2)))
    return pyramid


def _halve_rows(planes: Planes) -> Planes:
    """Blur down the columns, then resample linearly. (c, h, w) -> (c, ceil(h / 2), w)"""
    channels, height, width = planes.shape
    padded = np.empty((channels, height + 2 * _RADIUS, width), np.float32)
    padded[:, _RADIUS:-_RADIUS] = planes
    for row in (*range(-_RADIUS, 0), *range(height, height + _RADIUS)):
        mirrored = min(row % (2 * height), (-1 - row) % (2 * height))
        padded[:, _RADIUS + row] = padded[:, _RADIUS + mirrored]
    if height % 2 == 0:
        return _filter_rows(padded, HALVING_TAPS, step=2)

    blurred = _filter_rows(padded, BLUR_TAPS, step=1)
    halved = (height + 1) // 2
    positions = (np.arange(halved) + 0.5) * (height / halved) - 0.5
    above = positions.astype(np.int64)
    share = (positions - above).astype(np.float32)[:, None]
    upper, lower = blurred[:, above], blurred[:, np.minimum(above + 1, height - 1)]
    return np.ascontiguousarray(upper + share * (lower - upper))


def _filter_rows(padded: Planes, taps: Planes, step: int) -> Planes:
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(taps), axis=1)[:, ::step]
    filtered: Planes = np.einsum("chwt,t->chw", windows, taps)
    return filtered
