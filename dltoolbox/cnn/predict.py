"""Prediction, in chunks."""

import math

from .. import checks
from ..activations import OUTPUT
from ..backend import Array, get_backend
from ..structs import to_device
from ..training import classes, error_rate, in_order
from .descent import chunks
from .model import CNN, can_predict, checked, images, map_sizes
from .passes import forward

_FEW_PIXELS = 1 << 12  # Up to which checking, copying and cutting would take longer than the net itself.


def widest(net: CNN, x: Array) -> int:
    """The most units that a layer has for one of the images `x`."""
    return max(map(math.prod, map_sizes(net.layers, x)))


def _outputs(net: CNN, x: Array) -> Array:
    x = checks.floats("x", x)
    if x.size <= _FEW_PIXELS and can_predict(net, few := images(x)):
        return OUTPUT[net.output](forward(net, few)[2])
    net, x = checked(net, x)
    net.vW, net.sW = [], []
    net = to_device(net, x.dtype)
    return OUTPUT[net.output](in_order(lambda rows: forward(net, x[rows])[2], chunks(len(x), widest(net, x))))


def cnnoutput(net: CNN, x: Array) -> Array:
    """The output layer, (samples, classes), for a batch of images or for one."""
    return get_backend().like(_outputs(net, x), x)


def cnnpredict(net: CNN, x: Array) -> Array:
    """Each image's class, counted from 0."""
    return get_backend().like(classes(_outputs(net, x)), x)


def cnntest(net: CNN, x: Array, y: Array) -> tuple[float, Array]:
    """The error rate against one-hot `y`, and the indices of the wrong images."""
    return error_rate(_outputs(net, x), y, x)
