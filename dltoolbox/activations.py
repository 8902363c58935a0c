"""Activation functions, which work in place, and their derivatives in terms of their results.

All but the softmax are element-wise functions for `Backend.apply`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.introspect import opt_func_info

from .backend import Array, Reduction, get_backend

_GAIN, _SLOPE = 1.7159, 2 / 3

# With AVX2 but no AVX-512, NumPy's exp takes half the time of its tanh.
_EXP_TARGET = opt_func_info("^exp$", "float32").get("exp", {}).get("ff", {}).get("current", "")
_IS_EXP_FASTER = "AVX2" in _EXP_TARGET or "X86_V3" in _EXP_TARGET
_MIN_EXP_SIZE = 2048  # Below this, the number of calls matters more.


def logistic(z: Array) -> Array:
    """1/(1 + e⁻ᶻ), in one of two forms that saturate at exactly 0, and so produce no slow subnormal numbers."""
    if _IS_EXP_FASTER and getattr(z, "size", math.inf) >= _MIN_EXP_SIZE:
        with np.errstate(over="ignore"):
            np.exp(z, out=z)
        z += 1
        np.divide(1, z, out=z)
        return np.subtract(1, z, out=z)
    z *= 0.5
    np.tanh(z, out=z)
    z *= 0.5
    z += 0.5
    return z


def _logistic_slope(a: Array) -> Array:
    slope = 1 - a
    slope *= a
    return slope


def scaled_tanh(z: Array) -> Array:
    """1.7159·tanh(2z/3)."""
    z *= _SLOPE
    np.tanh(z, out=z)
    z *= _GAIN
    return z


def _scaled_tanh_slope(a: Array) -> Array:
    slope = a * a
    slope *= -_SLOPE / _GAIN
    slope += _SLOPE * _GAIN
    return slope


def relu(z: Array) -> Array:
    return z.clip(0, math.inf, out=z)  # Three times as fast as the maximum with a scalar.


def softplus(z: Array) -> Array:
    """log(1 + eᶻ), which beyond 40 is z."""
    smooth = z.clip(-40, 40)
    np.exp(smooth, out=smooth)
    smooth += 1
    np.log(smooth, out=smooth)
    return np.maximum(z, smooth, out=z)


def _shift_and_exponentiate(z: Array, maxima: Array) -> Array:
    z -= maxima
    return np.exp(z)


def _subtract_logarithm(z: Array, sums: Array) -> Array:
    z -= np.log(sums)
    return z


def log_softmax(z: Array) -> Array:
    backend = get_backend()
    maxima = backend.evaluate(Reduction(np.maximum, z.T))
    exponentials = backend.apply(_shift_and_exponentiate, z, maxima[:, None])
    sums = backend.evaluate(Reduction(np.add, exponentials.T))
    return backend.apply(_subtract_logarithm, z, sums[:, None])


def row_softmax(z: Array) -> Array:
    return np.exp(log_softmax(z), out=z)


class Activation(NamedTuple):
    apply: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    steepest: float
    bounded: bool
    """Whether it is of the original's kind, which the original's weights and rates suit."""


HIDDEN = {
    "sigm": Activation(logistic, _logistic_slope, 0.25, True),
    "tanh_opt": Activation(scaled_tanh, _scaled_tanh_slope, _SLOPE * _GAIN, True),
    "relu": Activation(relu, lambda a: a > 0, 1, False),
    "softplus": Activation(softplus, lambda a: 1 - np.exp(-a), 1, False),
}
OUTPUT: dict[str, Callable[[Array], Array]] = {
    "sigm": logistic,
    "linear": lambda z: z,
    "softmax": row_softmax,
}
