"""The feed-forward net's struct, its set-up and its validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from .. import checks
from ..activations import HIDDEN, OUTPUT
from ..backend import Array
from ..defaults import MOMENTUM, OPTIMIZER, RATE, is_set, suited
from ..draws import Draws, Rng
from ..optimizers import BETA1, OPTIMIZERS, SCHEDULES, adamw_rate, suited_optimizer
from ..starts import fingerprint, still_drawn
from ..structs import Struct
from ..training import History


@dataclass(slots=True, eq=False, repr=False)
class NN(Struct):
    """A feed-forward net. ``W[l]`` has shape (out, in + 1), with the bias in column 0."""

    _suits = frozenset({"activation_function", "output", "optimizer", "learningRate"})

    size: list[int]
    n: int
    W: list[Array]
    vW: list[Array] = field(default_factory=list)
    p: list[Array] = field(default_factory=list)
    activation_function: str = "tanh_opt"
    output: str = "sigm"
    learningRate: float = RATE
    momentum: float = MOMENTUM
    scaling_learningRate: float = 1
    weightPenaltyL2: float = 0
    nonSparsityPenalty: float = 0
    sparsityTarget: float = 0.05
    inputZeroMaskedFraction: float = 0
    dropoutFraction: float = 0
    testing: bool = False

    # Beyond the original. AdamW keeps its first moments in vW, its second in sW, and counts its steps.
    optimizer: str = OPTIMIZER
    schedule: str = "constant"
    huberDelta: float = 0
    sW: list[Array] = field(default_factory=list)
    steps: float = 0
    mask: list[Array] = field(default_factory=list)
    """From `nnprune`: which of each layer's weights remain, or None for a dense layer."""
    drawn: list[list[float]] = field(default_factory=list)
    """Until the first training, each layer's `fingerprint`, by which weights that the user set are known."""
    history: History = field(default_factory=History)

    # Filled by nnff and nnbp.
    a: list[Array] = field(default_factory=list)
    dropOutMask: list[Array] = field(default_factory=list)
    e: Array = None
    L: float | None = None
    dW: list[Array] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (isinstance(self.activation_function, str) and (units := HIDDEN.get(self.activation_function))):
            return  # `checked` has the message.
        original = is_original(self)
        optimizer = suited_optimizer(self, is_set(self.learningRate), original)
        if optimizer == "adamw":
            # Units that grow without bound can drive a sigmoid output into saturation in a few steps.
            caution = 1 if original or self.output != "sigm" else 3 * min(len(self.W) - 1, 3)
            rate, momentum = adamw_rate(widest(self)) / caution, BETA1
        elif self.output == "linear":
            rate, momentum = min(0.05, 1 / np.shape(self.W[-1])[-1]), MOMENTUM
        else:
            rate, momentum = RATE if original else 0.05, MOMENTUM
        for name, value in (("optimizer", optimizer), ("learningRate", rate), ("momentum", momentum)):
            object.__setattr__(self, name, suited(getattr(self, name), value))
        for l, (bound, _) in enumerate(self.drawn[: len(self.W)]):
            wanted = _bound(np.shape(self.W[l]), units.bounded)
            if wanted != bound and still_drawn(self.W[l], self.drawn, l):
                W = self.W[l] * (wanted / bound)
                W[:, 0] *= units.bounded
                self.W = [*self.W[:l], W, *self.W[l + 1 :]]
                self.drawn = [*self.drawn[:l], fingerprint(W, wanted), *self.drawn[l + 1 :]]


def is_original(nn: NN) -> bool:
    """Whether the original's defaults suit the net: sigmoid or softmax outputs on sigmoid or tanh units."""
    return (HIDDEN[nn.activation_function].bounded or len(nn.W) == 1) and nn.output != "linear"


def widest(nn: NN) -> int:
    """The most inputs that a unit has, its bias included."""
    return max((np.shape(W)[-1] for W in nn.W if np.ndim(W)), default=1)


def _bound(shape: tuple[int, ...], bounded: bool) -> float:
    """Of a layer's random weights: the original's, or He's for units that do not saturate."""
    out, n = shape[0], max(1, shape[-1] - 1)
    return 4 * math.sqrt(6 / (n + out)) if bounded else math.sqrt(6 / n)


def from_weights(W: list[Array]) -> NN:
    """A net at rest that has these weights."""
    size = [W[0].shape[1] - 1, *(len(w) for w in W)]
    vW = [np.zeros(w.shape, w.dtype) for w in W]
    return NN(size, len(size), W, vW, p=[None, *(np.zeros(len(w), w.dtype) for w in W)])


def nnsetup(architecture: Sequence[int], *, activation_function: str = "tanh_opt", rng: Rng = None) -> NN:
    """A net with random weights and the layer widths `architecture`, input first.

    Weights are uniform within ±4·√(6/(in + out)). For ``"relu"`` and ``"softplus"``, given here or set later, they
    are He's, within ±√(6/in), with zero biases.
    """
    size, draws = checks.counts("architecture", architecture, at_least=2), Draws(rng)
    bounded = HIDDEN[checks.choice("activation_function", activation_function, HIDDEN)].bounded
    shapes = [(out, n + 1) for n, out in pairwise(size)]
    nn = from_weights([draws.weights(shape, _bound(shape, bounded)) for shape in shapes])
    nn.activation_function = activation_function
    if not bounded:
        for W in nn.W:
            W[:, 0] = 0
    nn.drawn = [fingerprint(W, _bound(W.shape, bounded)) for W in nn.W]
    return nn


def checked(nn: NN) -> NN:
    """A validated shallow copy, with plain Python numbers."""
    if not isinstance(nn, NN):
        raise TypeError(f"expected a net from nnsetup or dbnunfoldtonn, not {type(nn).__name__}")
    nn = replace(nn, size=checks.counts("nn.size", nn.size, at_least=2))
    checks.choice("nn.activation_function", nn.activation_function, HIDDEN)
    checks.output("nn.output", nn.output, OUTPUT, nn.size[-1])
    checks.choice("nn.optimizer", nn.optimizer, OPTIMIZERS)
    checks.choice("nn.schedule", nn.schedule, SCHEDULES)
    for name in (
        "learningRate",
        "scaling_learningRate",
        "weightPenaltyL2",
        "nonSparsityPenalty",
        "huberDelta",
    ):
        setattr(nn, name, checks.number(f"nn.{name}", getattr(nn, name)))
    for name in ("momentum", "sparsityTarget", "inputZeroMaskedFraction", "dropoutFraction"):
        setattr(nn, name, checks.number(f"nn.{name}", getattr(nn, name), below=1))
    if nn.nonSparsityPenalty and nn.activation_function != "sigm":
        raise ValueError("nn.nonSparsityPenalty needs activations in (0, 1): set activation_function to 'sigm'")
    if nn.huberDelta and nn.output == "softmax":
        raise ValueError("nn.huberDelta is for 'linear' and 'sigm' outputs: set it to 0 for softmax")
    if not nn.n == len(nn.size) == len(nn.W) + 1:
        raise ValueError(f"nn.size is {nn.size}, nn.n {nn.n} and len(nn.W) {len(nn.W)}: call nnsetup again")
    for l, (n, out) in enumerate(pairwise(nn.size)):
        checks.shape(f"nn.W[{l}], with its bias column,", nn.W[l], (out, n + 1))
        if nn.mask and nn.mask[l] is not None:
            checks.shape(f"nn.mask[{l}]", nn.mask[l], (out, n + 1))
    return nn


def can_predict(nn: NN) -> bool:
    """Whether all that prediction reads is in order. It costs a tenth of `checked`, which says what is not."""
    try:
        n = nn.size[0]
        for W, out in zip(nn.W, nn.size[1:], strict=True):
            if W.shape != (out, n + 1):
                return False
            n = out
        known = nn.activation_function in HIDDEN and nn.output in OUTPUT and (n > 1 or nn.output != "softmax")
        return known and type(n) is int and 0 <= nn.dropoutFraction < 1
    except (AttributeError, TypeError, ValueError, IndexError):
        return False


def without_batch(nn: NN) -> NN:
    """A shallow copy without what `nnff` and `nnbp` fill in."""
    return replace(nn, a=[], dropOutMask=[], e=None, L=None, dW=[])
