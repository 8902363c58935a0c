"""Starting weights that the user never set, and which may therefore be changed to suit the net and its targets."""

import math

import numpy as np

from .backend import Array, get_backend

FAR_ABOVE_ONE = 3


def spaced(a: Array, rows: int) -> Array:
    """Up to so many rows of `a`, at steps of the golden ratio, which follow no period of the data."""
    places = np.arange(len(a)) if len(a) <= rows else (np.arange(rows) * 0.6180339887 % 1 * len(a)).astype(int)
    return a[get_backend().to_device(places)]


def magnitude(a: Array) -> float:
    """The root mean square of some of `a`'s rows."""
    a = spaced(a, 256).astype(np.float64)
    return math.sqrt(float((a * a).mean()))


def fingerprint(W: Array, bound: float) -> list[float]:
    """For weights just drawn within ±`bound`: that, and a sum that any edit changes, but not a cast to float32."""
    return [bound, float(abs(W).sum(dtype=np.float64))]


def still_drawn(W: Array, drawn: list[list[float]], l: int) -> float:
    """The bound within which `W` was drawn, if it still has the fingerprint ``drawn[l]``, and otherwise 0."""
    same = drawn and hasattr(W, "sum") and math.isclose(fingerprint(W, 0)[1], drawn[l][1], rel_tol=1e-7)
    return drawn[l][0] if same else 0


def meet_inputs(weights: Array, drawn: float, x: Array) -> float:
    """The unit of `x`: its size if that is far above 1. A first layer that is still as `drawn` is divided by it."""
    unit = found if (found := magnitude(x)) > FAR_ABOVE_ONE else 1.0
    if drawn:
        weights /= unit
    return unit


def meet_targets(output: str, weights: Array, biases: Array, drawn: float, y: Array) -> float:
    """The unit of the logits: `y`'s spread for a linear output, and otherwise 1.

    An output layer that is still as `drawn` is moved to start near `y`'s mean. From far away, the quickest way
    there is to saturate units, which then learn nothing more.
    """
    mean, unit = y.mean(axis=0, dtype=np.float64), 1.0
    if output == "linear":
        centred = y - mean.astype(y.dtype)
        unit = math.sqrt(float((centred * centred).mean(dtype=np.float64))) or 1.0
    if drawn:
        weights *= unit / (drawn * math.sqrt(weights.shape[1]))
        biases[...] = mean if output == "linear" else logit(mean)
    return unit


def logit(p: Array) -> Array:
    """The bias that gives a sigmoid unit the mean `p`, kept off its flat ends."""
    p = p.clip(0.01, 0.99)
    return get_backend().xp.log(p / (1 - p))
