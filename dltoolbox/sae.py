"""Stacked autoencoders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from . import checks
from .backend import Array, get_backend
from .defaults import is_set
from .draws import Draws, Rng
from .nn import NN, nnsetup, nntrain
from .nn.model import checked
from .nn.predict import layers, prepare
from .structs import Struct
from .training import Callback, Options, by_rows, with_second_try


@dataclass(slots=True, eq=False, repr=False)
class SAE(Struct):
    """An autoencoder for each pair of neighbouring layers."""

    ae: list[NN]


def saesetup(sizes: Sequence[int], *, rng: Rng = None) -> SAE:
    """``nnsetup([a, b, a])`` for each pair of neighbours in `sizes`, input first."""
    rng = Draws(rng).source
    return SAE([nnsetup([a, b, a], rng=rng) for a, b in pairwise(checks.counts("sizes", sizes, at_least=2))])


def _stack(sae: SAE) -> list[NN]:
    if not isinstance(sae, SAE):
        raise TypeError(f"expected an SAE from saesetup, not {type(sae).__name__}")
    return sae.ae


def _encode(ae: NN, x: Array) -> Array:
    ae, weights, x = prepare(ae, x)
    return by_rows(lambda rows: layers(ae, weights[:1], rows, logits=False)[0], x, max(ae.size), len(weights[0]))


def saetrain(sae: SAE, x: Array, opts: Options = None, *, rng: Rng = None, callback: Callback | None = None) -> SAE:
    """Each autoencoder trained to reproduce the codes of the one below. `callback` gets the one in training.

    One that the original's rate ruins starts again with AdamW, unless its rate or its optimiser was set.
    """
    x, rng = get_backend().to_device(x), Draws(rng).source
    trained: list[NN] = []
    for ae in _stack(sae):
        x = _encode(trained[-1], x) if trained else x
        unset = checked(ae).optimizer == "sgd" and not (is_set(ae.learningRate) or is_set(ae.optimizer))
        train = partial(nntrain, x=x, y=x, opts=opts, rng=rng, callback=callback)
        trained.append(with_second_try(train, ae, replace(ae, optimizer="adamw") if unset else None))
    return SAE(trained)


def saefeatures(sae: SAE, x: Array) -> Array:
    """The top autoencoder's hidden activations for each row of `x`."""
    features = x
    for ae in _stack(sae):
        features = _encode(ae, features)
    return get_backend().like(features, x)
