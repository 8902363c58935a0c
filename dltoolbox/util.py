"""The original's utilities."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import checks
from .activations import logistic, row_softmax, scaled_tanh
from .backend import Array, get_backend
from .draws import Draws, Rng
from .structs import to_host


def _on_copy(in_place: Callable[[Array], Array], z: Array) -> Array:
    backend = get_backend()
    copy = backend.to_device(z) * 1.0
    widened = backend.xp.atleast_1d(copy).astype(np.promote_types(copy.dtype, np.float32), copy=False)
    return backend.like(in_place(widened).astype(copy.dtype, copy=False).reshape(copy.shape), z)


def sigm(z: Array) -> Array:
    """1/(1 + e⁻ᶻ)."""
    return _on_copy(logistic, z)


def tanh_opt(z: Array) -> Array:
    """1.7159·tanh(2z/3)."""
    return _on_copy(scaled_tanh, z)


def sigmrnd(z: Array, *, rng: Rng = None) -> Array:
    """Ones with the probability ``sigm(z)``, and zeros."""
    return _on_copy(Draws(rng).sample_units, z)


def softmax(z: Array) -> Array:
    """The softmax of each row of 3·z, as in the original. The nets' softmax output has no such factor."""
    return _on_copy(lambda a: row_softmax(3 * a.reshape(-1, a.shape[-1])), z)


def zscore(x: Array) -> tuple[Array, Array, Array]:
    """(z, mu, sigma) by column, with the divisor n − 1 and sigma at least the precision's epsilon."""
    data, like = checks.samples("x", x), get_backend().like
    mu = data.mean(axis=0, dtype=np.float64).astype(data.dtype)
    z = data - mu
    variance = (z * z).sum(axis=0, dtype=np.float64) / max(1, len(z) - 1)
    sigma = (variance**0.5).clip(float(np.finfo(z.dtype).eps), None).astype(z.dtype)
    z /= sigma
    return like(z, x), like(mu, x), like(sigma, x)


def normalize(x: Array, mu: Array, sigma: Array) -> Array:
    """(x − mu)/sigma, to treat new data as `zscore` treated the training data."""
    backend, data = get_backend(), checks.floats("x", x)
    return backend.like((data - backend.to_device(mu, data.dtype)) / backend.to_device(sigma, data.dtype), x)


def whiten(x: Array, fudge: float) -> Array:
    """`x` centred and ZCA-whitened, with `fudge` added to the eigenvalues of its covariance."""
    backend, data = get_backend(), checks.samples("x", x)
    data = data - data.mean(axis=0)
    values, vectors = backend.xp.linalg.eigh(data.T @ data / max(1, len(data) - 1))
    values = values.clip(0, None) + checks.number("fudge", fudge)
    if not float(values.min()) > 0:
        raise ValueError("the covariance of x is singular: give a fudge above 0")
    return backend.like(data @ (vectors / values**0.5 @ vectors.T), x)


def expand(a: Array, reps: Sequence[int]) -> Array:
    """`a` with each element repeated ``reps[i]`` times along axis i."""
    reps = checks.counts("reps", reps)
    if len(reps) != a.ndim:
        raise ValueError(f"reps has {len(reps)} counts, but the array has {a.ndim} axes: give one for each")
    for axis, count in enumerate(reps):
        a = a.repeat(count, axis=axis)
    return a


def flipall(a: Array) -> Array:
    """`a` with every axis reversed."""
    return a[(slice(None, None, -1),) * a.ndim].copy()


def _block_counts(shape: Sequence[int], m: int, n: int) -> tuple[int, int]:
    if len(shape) != 2 or shape[0] % checks.count("m", m) or shape[1] % checks.count("n", n):
        raise ValueError(f"blocks of {m}×{n} do not tile an image of shape {tuple(shape)}: crop or pad it")
    return shape[0] // m, shape[1] // n


def im2patches(im: Array, m: int, n: int) -> Array:
    """A row for each m×n block, in reading order, each flattened column by column."""
    down, across = _block_counts(im.shape, m, n)
    return im.reshape(down, m, across, n).transpose(0, 2, 3, 1).copy().reshape(-1, m * n)


def patches2im(patches: Array, shape: Sequence[int], m: int, n: int) -> Array:
    """The image of this `shape` that `im2patches` cut into `patches`."""
    down, across = _block_counts(shape, m, n)
    checks.shape("patches", patches, (down * across, m * n))
    return patches.reshape(down, across, n, m).transpose(0, 3, 1, 2).copy().reshape(shape)


def visualize(
    X: Array,
    mm: Sequence[float] | None = None,
    s1: int | None = None,
    s2: int | None = None,
    *,
    ax: Any = None,
) -> np.ndarray:
    """The mosaic of X's columns as s2×s1 tiles, square by default; drawn on `ax`, within the range `mm`.

    Columns that are not square, with no tile size, are returned as they are.
    """
    mosaic = np.array(to_host(X))
    low, high = (mosaic.min(), mosaic.max()) if mm is None else mm
    pixels, count = mosaic.shape
    width = checks.count("s1", s1 or (pixels // s2 if s2 else math.isqrt(pixels)))
    height = checks.count("s2", s2 or (pixels // width if s1 else width))
    if width * height == pixels:
        side = math.ceil(math.sqrt(count))
        tiles = np.full((side * side, height + 1, width + 1), high, np.result_type(mosaic, np.float32))
        tiles[:count, :-1, :-1] = mosaic.T.reshape(count, height, width)
        mosaic = tiles.reshape(side, side, height + 1, -1).transpose(1, 2, 0, 3).reshape(side * (height + 1), -1)
        mosaic = mosaic[:-1, :-1]
    elif s1 or s2:
        raise ValueError(
            f"tiles of {height}×{width} cannot hold columns of {pixels}: filters must be columns, as in W.T"
        )
    if ax is not None:
        ax.imshow(mosaic, cmap="gray", vmin=low, vmax=high)
        ax.set_axis_off()
    return mosaic
