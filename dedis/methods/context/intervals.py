"""Each voxel's 90 % interval: a net predicts the size of its error, and a factor makes that cover 90 %."""

from typing import TypedDict

import numpy as np

import dltoolbox as dl

from .features import Fine
from .nets import GAIN, new_net, outputs, outputs_for, trained

LEVEL = 0.9


class ErrorBars(TypedDict):
    spread: list[dl.NN]
    """From a cube's coarse features, the size of the error there."""
    interval: dl.NN
    """From that and a voxel's fine features, the size of the voxel's."""
    least: float
    """No error is expected to be smaller."""
    factor: float
    """From an error's expected size to the interval's half-width."""


def _rows(fine: dl.Array, spread: np.ndarray) -> dl.Array:
    return dl.get_backend().xp.concatenate([dl.to_device(2 * GAIN * spread[:, None]), fine], axis=1)


def fit_error_bars(
    spread: list[dl.NN], x: dl.Array, spreads: np.ndarray, errors: np.ndarray, rate: float, rng: np.random.Generator
) -> ErrorBars:
    """From fine rows `x`, a `spread` net's output at each, and the sizes of the `errors` of nets that never saw it."""
    rows = _rows(x, spreads)
    nn = new_net([rows.shape[1], 32, 16], rate, rng)
    nn.W[0][:, -Fine.sources_in(x.shape[1]) :] = 0  # As in the fine net.
    nn = trained(nn, rows, errors, 1, rng)
    expected, least = outputs_for(nn, rows), max(0.2 * float(errors.mean()), 1e-6)
    factor = float(np.quantile(errors / expected.clip(least), LEVEL))
    return {"spread": spread, "interval": nn, "least": least, "factor": factor}


def half_widths(bars: ErrorBars, fine: Fine, spread: np.ndarray) -> np.ndarray:
    """On the brain's grid, from what the spread nets make of its cubes."""
    places, spreads = np.flatnonzero(fine.mask), fine.enlarged(spread)[fine.mask]
    expected = outputs([[bars["interval"]]], lambda block: _rows(fine.rows(places[block]), spreads[block]), len(places))
    widths = np.zeros(fine.mask.shape, np.float32)
    widths[fine.mask] = bars["factor"] * expected[0].clip(bars["least"])
    return widths
