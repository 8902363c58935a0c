"""Small problems that any sound training solves."""

import numpy as np

import dltoolbox as dl

_rng = np.random.default_rng(0)
_labels, _factors = _rng.integers(10, size=3000), _rng.normal(size=(3000, 4))

DIGITS = ((_rng.random((10, 200)) < 0.15)[_labels] ^ (_rng.random((3000, 200)) < 0.02)).astype("float32")
ONE_HOT = np.eye(10)[_labels]
TABLE = _factors @ _rng.normal(size=(4, 30)) + 0.3 * _rng.normal(size=(3000, 30))
UNIT_TABLE = (TABLE - TABLE.min(axis=0)) / np.ptp(TABLE, axis=0)
TARGET = _factors[:, :1] + 0.5 * _factors[:, 1:2]
"""A linear fit explains 99 % of it."""


def explained(nn, x, y):
    return 1 - np.mean((dl.nnoutput(nn, x) - y) ** 2) / y.var()


def bars(count, height, width):
    """Noisy images, half of them with a bright bar, and their one-hot labels."""
    rng = np.random.default_rng(0)
    x, bar = 0.4 + 0.1 * rng.standard_normal((count, height, width), dtype="float32"), rng.integers(2, size=count)
    x[bar == 1, height // 6 : -height // 6, width // 3 : -width // 3] += 0.35
    return x.clip(0, 1), np.eye(2)[bar]


def stages(*maps, activation="sigm"):
    pairs = [
        [{"type": "c", "outputmaps": n, "kernelsize": 5, "activation": activation}, {"type": "s", "scale": 2}]
        for n in maps
    ]
    return [{"type": "i"}, *(layer for pair in pairs for layer in pair)]
