"""The convolutional net's structs, its set-up and its validation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import checks
from ..activations import HIDDEN, OUTPUT
from ..backend import Array
from ..defaults import OPTIMIZER
from ..draws import Draws, Rng
from ..optimizers import OPTIMIZERS, SCHEDULES
from ..starts import fingerprint
from ..structs import Struct

Maps = tuple[int, int, int]
"""(count, height, width)."""
_POOLS = ("mean", "max")


@dataclass(slots=True, eq=False, repr=False)
class Layer(Struct):
    """The input (``"i"``), a convolution (``"c"``) or a subsampling (``"s"``)."""

    type: str
    outputmaps: Any = None
    kernelsize: Any = None
    scale: Any = None
    """As `kernelsize`: one side, or (height, width)."""
    k: Array = None
    """(input maps, output maps, height, width), so ``k[i][j]`` is one kernel."""
    b: Array = None

    # Beyond the original.
    activation: str = "sigm"
    pool: str = "mean"

    # Filled by cnnff and cnnbp. `a` is (samples, maps, height, width).
    a: Array = None
    dk: Array = None
    db: Array = None


@dataclass(slots=True, eq=False, repr=False)
class CNN(Struct):
    """Layers, the input first, under one dense output layer."""

    layers: list[Layer]
    ffW: Array = None
    ffb: Array = None
    rL: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The smoothed loss over the latest training's mini-batches."""

    # Beyond the original.
    output: str = "sigm"
    optimizer: str = OPTIMIZER
    schedule: str = "constant"
    vW: list[Array] = field(default_factory=list)
    sW: list[Array] = field(default_factory=list)
    """AdamW's two moments, for each of `parameters`."""
    steps: float = 0
    drawn: list[list[float]] = field(default_factory=list)
    """Until the first training, each layer's `fingerprint`, by which weights that the user set are known."""

    # Filled by cnnff and cnnbp.
    fv: Array = None
    o: Array = None
    e: Array = None
    L: float | None = None
    dffW: Array = None
    dffb: Array = None


def parameters(net: CNN, prefix: str = "") -> dict[str, Array]:
    """The weights by name, from the input up; with the prefix ``"d"``, their gradients."""
    convolutions = [(l, layer) for l, layer in enumerate(net.layers) if layer.type == "c"]
    found = {f"layers[{l}].{prefix}{name}": getattr(c, prefix + name) for l, c in convolutions for name in "kb"}
    return found | {prefix + name: getattr(net, prefix + name) for name in ("ffW", "ffb")}


def without_batch(net: CNN) -> CNN:
    """A shallow copy without what `cnnff` and `cnnbp` fill in."""
    layers = [replace(layer, a=None, dk=None, db=None) for layer in net.layers]
    return replace(net, layers=layers, fv=None, o=None, e=None, L=None, dffW=None, dffb=None)


def images(x: Array, channels: int | None = None) -> Array:
    """`x` on the device as (samples, channels, height, width). One image alone is a batch of one."""
    x = checks.floats("x", x)
    if not 2 <= x.ndim <= 4 or not x.size:
        raise ValueError(f"x has shape {x.shape}, but must be (N, H, W) or (N, C, H, W): reshape it")
    one_image = x.ndim == 2 or (x.ndim == 3 and len(x) == channels != 1)
    x = x[None] if one_image else x
    return checks.finite("x", x[:, None] if x.ndim == 3 else x)


def _kernel(l: int, layer: Layer) -> tuple[int, int]:
    return checks.sides(f"layers[{l}].kernelsize", layer.kernelsize)


def map_sizes(layers: list[Layer], x: Array) -> list[Maps]:
    """The maps that each layer makes of `x`."""
    if not layers or [checks.choice("a layer's type", layer.type, ["i", "c", "s"]) for layer in layers].count("i") != 1:
        raise ValueError("layers must start with the one input layer, {'type': 'i'}")
    sizes = [x.shape[1:]]
    for l, layer in enumerate(layers[1:], 1):
        maps, height, width = sizes[-1]
        found = f"layers[{l}] gets maps of {height}×{width}"
        if layer.type == "c":
            checks.choice(f"layers[{l}].activation", layer.activation, HIDDEN)
            kh, kw = _kernel(l, layer)
            if kh > height or kw > width:
                raise ValueError(f"{found}, less than its {kh}×{kw} kernels: shrink them, or check that x is (N, H, W)")
            sizes.append((checks.count(f"layers[{l}].outputmaps", layer.outputmaps), height - kh + 1, width - kw + 1))
        else:
            checks.choice(f"layers[{l}].pool", layer.pool, _POOLS)
            sh, sw = checks.sides(f"layers[{l}].scale", layer.scale)
            if height % sh or width % sw:
                scale = sh if sh == sw else f"{sh}×{sw}"
                raise ValueError(
                    f"{found}, which its scale {scale} does not divide: change it, or the kernel before it"
                )
            sizes.append((maps, height // sh, width // sw))
    return sizes


def cnnsetup(
    net: Sequence[Mapping[str, Any] | Layer] | Mapping[str, Any] | CNN, x: Array, y: Array, *, rng: Rng = None
) -> CNN:
    """A net with random weights for the images `x` and the one-hot labels `y` (samples, classes).

    `net` is the list of layers, or a struct or dict that has it as `layers`. ReLU and softplus layers get He's bound.
    """
    given = net["layers"] if isinstance(net, Mapping) else getattr(net, "layers", net)
    layers = [Layer(**layer) if isinstance(layer, Mapping) else replace(layer) for layer in given]  # type: ignore[union-attr]
    x, draws = images(x), Draws(rng)
    if len(np.shape(y)) != 2 or len(y) != len(x):
        raise ValueError(
            f"x holds {len(x)} images and y has shape {np.shape(y)}: give x as (N, H, W) and one-hot y as (N, classes)"
        )
    sizes, classes = map_sizes(layers, x), np.shape(y)[1]
    drawn = []
    for l, layer in enumerate(layers):
        if layer.type == "c":
            (kh, kw), inputs, outputs = _kernel(l, layer), sizes[l - 1][0], sizes[l][0]
            bound = math.sqrt(6 / (kh * kw * (inputs + outputs * HIDDEN[layer.activation].bounded)))
            kernels = [[draws.weights((kh, kw), bound) for _ in range(inputs)] for _ in range(outputs)]
            layer.k, layer.b = np.array(kernels).swapaxes(0, 1).copy(), np.zeros(outputs)
            drawn.append(fingerprint(layer.k, bound))
    features = math.prod(sizes[-1])
    ffW = draws.weights((classes, features), bound := math.sqrt(6 / (classes + features)))
    settings = {
        name: value
        for name in ("output", "optimizer", "schedule")
        if (value := net.get(name) if isinstance(net, Mapping) else getattr(net, name, None))
    }
    return without_batch(CNN(layers, ffW, np.zeros(classes), drawn=[*drawn, fingerprint(ffW, bound)], **settings))


def can_predict(net: CNN, x: Array) -> bool:
    """Whether all that prediction reads is in order for the images `x`. `checked` says what is not, but is slow."""
    try:
        (_, maps, height, width), (first, *layers) = x.shape, net.layers
        for layer in layers:
            if layer.type == "c":
                inputs, outputs, kh, kw = layer.k.shape
                sound = inputs == maps and layer.b.shape == (layer.outputmaps,) == (outputs,)
                sound = sound and layer.kernelsize == (kh if kh == kw else (kh, kw)) and layer.activation in HIDDEN
                maps, height, width = outputs, height - kh + 1, width - kw + 1
            else:
                sound = layer.type == "s" and layer.pool in _POOLS and type(scale := layer.scale) is int and scale > 0
                sound = sound and not (height % scale or width % scale)
                height, width = height // layer.scale, width // layer.scale
            if not sound or height < 1 or width < 1:
                return False
        sound = first.type == "i" and net.ffW.shape == (*net.ffb.shape, maps * height * width)
        return sound and net.output in OUTPUT and (len(net.ffb) > 1 or net.output != "softmax")
    except (AttributeError, TypeError, ValueError, ZeroDivisionError):
        return False


def checked(net: CNN, x: Array) -> tuple[CNN, Array]:
    """A validated shallow copy, and `x` as the images that it takes."""
    if not isinstance(net, CNN) or net.ffW is None:
        raise TypeError("expected a CNN that has been set up: call net = cnnsetup(layers, x, y) first")
    checks.output("net.output", net.output, OUTPUT, len(net.ffW))
    checks.choice("net.optimizer", net.optimizer, OPTIMIZERS)
    checks.choice("net.schedule", net.schedule, SCHEDULES)
    channels = next((len(layer.k) for layer in net.layers if layer.k is not None), None)
    x = images(x, channels)
    sizes = map_sizes(net.layers, x)
    if channels not in (None, x.shape[1]) or math.prod(sizes[-1]) != net.ffW.shape[1]:
        raise ValueError(f"x holds images of shape {x.shape[1:]}, unlike those that cnnsetup saw: give (N, C, H, W)")
    for l, layer in enumerate(net.layers):
        if layer.type == "c":
            checks.shape(f"layers[{l}].k", layer.k, (sizes[l - 1][0], sizes[l][0], *_kernel(l, layer)))
            checks.shape(f"layers[{l}].b", layer.b, sizes[l][:1])
    checks.shape("net.ffb", net.ffb, net.ffW.shape[:1])
    net = without_batch(net)
    for layer in net.layers:
        if layer.type == "s":
            height, width = checks.sides("scale", layer.scale)
            layer.scale = height if height == width else (height, width)
    return net, x
