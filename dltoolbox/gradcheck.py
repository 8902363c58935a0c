"""Central differences, against which gradients are checked."""

from collections.abc import Callable

import numpy as np

from .backend import Array
from .structs import to_host


def check_gradient(name: str, W: Array, dW: Array, loss: Callable[[], Array], epsilon: float, tolerance: float) -> None:
    """Raise unless `dW` is the gradient of ``loss()`` with respect to `W`, which is nudged in place."""
    for index, claimed in np.ndenumerate(to_host(dW)):
        value = float(W[index])
        W[index] = value + epsilon
        above = float(loss())
        W[index] = value - epsilon
        measured = (above - float(loss())) / (2 * epsilon)
        W[index] = value
        if not abs(measured - claimed) < tolerance:
            raise AssertionError(f"{name}{list(index)} is {claimed:.9g}; central differences give {measured:.9g}")
