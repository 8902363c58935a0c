"""Deep belief nets: stacks of RBMs, trained greedily and unfolded into feed-forward nets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from . import checks
from .backend import Array, get_backend
from .defaults import ALPHA
from .draws import Draws, Rng
from .nn.model import NN, from_weights, nnsetup
from .rbm import RBM, VISIBLE, WEIGHT_STD, can_propagate, checked, rbmtrain, rbmup
from .structs import Struct, to_host
from .training import Callback, Options, as_opts


@dataclass(slots=True, eq=False, repr=False)
class DBN(Struct):
    """Layer widths, and an RBM for each pair of neighbours."""

    sizes: list[int] = field(default_factory=list)
    rbm: list[RBM] = field(default_factory=list)


def dbnsetup(
    dbn: Sequence[int] | Mapping[str, Any] | DBN,
    x: Array,
    opts: Options = None,
    *,
    visible: str = "bernoulli",
    weight_std: float | Sequence[float] | None = None,
    rng: Rng = None,
) -> DBN:
    """A DBN for `x`, from the hidden sizes or from a struct or dict that has them as `sizes`.

    Weights start at zero, or from N(0, `weight_std`²), given once or for each layer. With
    ``visible="gaussian"`` the first RBM takes z-scored real data: it is mean-field, its weights start from
    N(0, 0.01²) and `b` at the data's mean, and an `opts.alpha` of 1, which is for binary units, becomes 0.001.
    """
    hidden = dbn.get("sizes", []) if isinstance(dbn, Mapping) else getattr(dbn, "sizes", dbn)
    x, opts, draws = checks.samples("x", x), as_opts(opts), Draws(rng)
    sizes = [x.shape[1], *checks.counts("dbn.sizes", hidden)]
    gaussian = checks.choice("visible", visible, VISIBLE) == "gaussian"
    layers = len(sizes) - 1
    if weight_std is None:
        weight_std = [WEIGHT_STD * gaussian] + [0] * (layers - 1)
    stds = [checks.number("weight_std", std) for std in np.ravel(weight_std).tolist()]
    if len(stds) not in (1, layers):
        raise ValueError(f"weight_std has {len(stds)} values: give one, or one for each of the {layers} RBMs")

    rbms = []
    for (n, h), std in zip(pairwise(sizes), stds * layers):
        W = to_host(draws.normal((h, n), np.float64) * std) if std else np.zeros((h, n))
        b, c, vb, vc = np.zeros(n), np.zeros(h), np.zeros(n), np.zeros(h)
        rbms.append(RBM(W, b, c, np.zeros((h, n)), vb, vc, opts.alpha, opts.momentum))
    if gaussian:
        mean, alpha = to_host(x.mean(axis=0, dtype=np.float64)), ALPHA if opts.alpha == 1 else opts.alpha
        rbms[0] = replace(rbms[0], visible="gaussian", mean_field=True, b=mean, alpha=alpha)
    return DBN(sizes, rbms)


def _stack(dbn: DBN) -> list[RBM]:
    if not isinstance(dbn, DBN) or not dbn.rbm:
        raise TypeError("expected a DBN that has been set up: call dbn = dbnsetup(sizes, x, opts) first")
    shapes = [rbm.W.shape if can_propagate(rbm) else checked(rbm).W.shape for rbm in dbn.rbm]
    if shapes != list(zip(dbn.sizes[1:], dbn.sizes)):
        raise ValueError(f"dbn.sizes is {dbn.sizes}, but the weights are {shapes}: call dbnsetup again")
    return dbn.rbm


def dbntrain(dbn: DBN, x: Array, opts: Options = None, *, rng: Rng = None, callback: Callback | None = None) -> DBN:
    """The DBN with each RBM trained on `rbmup` of the data below it. `callback` gets the RBM in training."""
    x, rng = get_backend().xp.ascontiguousarray(checks.floats("x", x)), Draws(rng).source
    trained: list[RBM] = []
    for rbm in [checked(rbm) for rbm in _stack(dbn)]:
        x = rbmup(trained[-1], x) if trained else x
        trained.append(rbmtrain(rbm, x, opts, rng=rng, callback=callback))
    return DBN(list(dbn.sizes), trained)


def dbnfeatures(dbn: DBN, x: Array) -> Array:
    """The top layer's probabilities for each row of `x`."""
    features = get_backend().to_device(x)
    for rbm in _stack(dbn):
        features = rbmup(rbm, features)
    return get_backend().like(features, x)


def _upward(dbn: DBN) -> list[np.ndarray]:
    return [np.column_stack([rbm.c, rbm.W]) for rbm in to_host(_stack(dbn))]


def dbnunfoldtonn(dbn: DBN, outputsize: int | None = None, *, rng: Rng = None) -> NN:
    """A sigmoid net with the DBN's weights, [c | W], and on top a random layer of `outputsize` units."""
    weights = _upward(dbn)
    top = [] if outputsize is None else checks.counts("outputsize", outputsize)
    nn = nnsetup([*dbn.sizes, *top], activation_function="sigm", rng=rng)
    nn.W[: len(weights)] = weights
    return nn


def dbnunfoldpair(encoder: DBN, decoder: DBN) -> NN:
    """One sigmoid net that goes up `encoder`, [c | W], and down `decoder`, [b | Wᵀ].

    The output is linear if the decoder's visible units are Gaussian.
    """
    up, down = _upward(encoder), to_host(_stack(decoder))
    if encoder.sizes[-1] != decoder.sizes[-1]:
        raise ValueError(
            f"the encoder ends in {encoder.sizes[-1]} units and the decoder in {decoder.sizes[-1]}: "
            "set both up with the same top size"
        )
    nn = from_weights(up + [np.ascontiguousarray(np.column_stack([r.b, r.W.T])) for r in reversed(down)])
    nn.activation_function = "sigm"
    if down[0].visible == "gaussian":
        nn.output = "linear"
    return nn
