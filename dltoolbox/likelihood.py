"""An RBM's likelihood, by annealed importance sampling.

Chains of hidden states are led from independent units, whose partition function Z is known, to the RBM itself.
At each inverse temperature β they gain the ratio of their new to their old probability, with the visible units
summed out, and take one Gibbs step. The mean of their weights estimates the RBM's Z.
"""

import math
import warnings
from functools import partial
from itertools import pairwise

import numpy as np

from . import checks
from .activations import softplus
from .backend import Array, Product, get_backend
from .draws import Draws, Rng, sample_bernoulli
from .rbm import RBM, checked, rbmfreeenergy, rbmgibbs
from .starts import logit
from .structs import to_device, to_host

_STEPS = (1000, 4000, 16_000, 64_000)
_GROUP = 128  # Chains that one core runs together.
_ERROR = 0.04  # The standard error of log Z, in nats, at which to stop.


class _Binary:
    """The path exp(β·(v·Wᵀ·h + b·v + c·h) + (1 − β)·a·v), from visible units that are on at these `rates`."""

    def __init__(self, rbm: RBM, rates: Array) -> None:
        self.W, self.c = rbm.W, rbm.c
        self.a = logit(rates)
        self.offset = rbm.b - self.a
        self.log_z = float(softplus(self.a.astype(np.float64)).sum())

    def step(self, h: Array, old: float, new: float, draws: Draws) -> tuple[Array, Array]:
        """The gain in log-probability of the states `h`, and the logits of their successors."""

        def compute_gain(before: Array, offset: Array, a: Array, noise: Array) -> tuple[Array, Array]:
            before += offset
            z = new * before
            z += a
            before *= old
            before += a
            gain = softplus(z.copy())
            gain -= softplus(before)
            return gain, sample_bernoulli(z, noise)

        noise = draws.draw_logistic_noise((len(h), len(self.a)), h.dtype)
        gain, v = get_backend().apply(compute_gain, Product(h, self.W), self.offset, self.a, noise)
        return gain.sum(axis=1) + (new - old) * (h @ self.c), new * (v @ self.W.T + self.c)


class _Gaussian:
    """The path exp(β·(c·h + ‖h·R‖²/2)), which at β = 1 is the RBM without its visible units.

    As h² = h, the least eigenvalue of W·Wᵀ = R·Rᵀ + λ can move into c, which frees the chains to mix.
    """

    def __init__(self, rbm: RBM) -> None:
        W = rbm.W.astype(np.float64)
        values, vectors = get_backend().xp.linalg.eigh(W @ W.T)
        self.R = (vectors * (values - values[0]).clip(0, None) ** 0.5).astype(rbm.W.dtype)
        self.c = (rbm.c + W @ rbm.b + values[0] / 2).astype(rbm.W.dtype)
        self.log_z = len(rbm.b) / 2 * math.log(2 * math.pi)

    def step(self, h: Array, old: float, new: float, draws: Draws) -> tuple[Array, Array]:
        mean = h @ self.R
        gain = (new - old) * (h @ self.c + 0.5 * (mean * mean).sum(axis=1))
        v = new * mean + math.sqrt(new) * draws.normal(mean.shape, mean.dtype)
        return gain, v @ self.R.T + new * self.c


def _paths(rbm: RBM, draws: Draws) -> list[_Binary | _Gaussian]:
    """The paths worth trying. Binary units may start from the rates that short Gibbs chains find, or from 1/2."""
    if rbm.visible == "gaussian":
        return [_Gaussian(rbm)]
    noise = draws.sample_units(get_backend().xp.zeros((_GROUP, len(rbm.b)), rbm.b.dtype))
    rates = rbmgibbs(rbm, noise, 50, rng=draws.source).mean(axis=0)
    return [_Binary(rbm, 0.5 + trust * (rates - 0.5)) for trust in (0.94, 0)]


def _run(path: _Binary | _Gaussian, steps: int, chains: int, draws: Draws) -> np.ndarray:
    """Each chain's log-weight."""
    xp = get_backend().xp
    logits, totals = xp.zeros((chains, len(path.c)), path.c.dtype), xp.zeros(chains)
    for old, new in pairwise((np.linspace(0, 1, steps + 1) ** 2).tolist()):
        gain, logits = path.step(draws.sample_units(logits), old, new, draws)
        totals += gain
    return to_host(totals)


def _anneal(path: _Binary | _Gaussian, steps: int, chains: int, width: int, draws: Draws) -> tuple[float, float]:
    """log Z, and its standard error. Groups of chains run apart, each with draws of its own."""
    backend = get_backend()
    groups = [(part.stop - part.start, draws.child()) for part in backend.blocks(chains, 8 * width, at_least=_GROUP)]
    totals = np.concatenate(backend.map(lambda group: _run(path, steps, *group), groups))
    weights = np.exp(totals - totals.max())
    log_z = path.log_z + len(path.c) * math.log(2) + totals.max() + math.log(weights.mean())
    return float(log_z), float(weights.std() / weights.mean() / math.sqrt(chains))


def rbmloglikelihood(rbm: RBM, x: Array, *, steps: int | None = None, chains: int = 256, rng: Rng = None) -> Array:
    """Each row's log p(x) in nats, which for Gaussian units is a density.

    It is estimated from `chains` annealing runs of `steps` steps. By default the runs are lengthened, from 1,000
    steps to at most 64,000, until the standard error is below 0.04 nats (at 256 chains).
    """
    energy, chains = rbmfreeenergy(rbm, x), checks.count("chains", chains, 2)
    lengths = _STEPS if steps is None else [checks.count("steps", steps)]
    rbm, draws = to_device(checked(rbm), np.float32), Draws(rng)
    with get_backend().parallel():
        anneal = partial(_anneal, chains=chains, width=max(rbm.W.shape), draws=draws)
        # An estimate that misses a mode is too low, so the path with the highest safe one is the best.
        path, *others = _paths(rbm, draws)
        if others:
            path = max(path, *others, key=lambda p: np.dot(anneal(p, max(1, lengths[0] // 4)), (1, -2)))
        for length in lengths:
            log_z, error = anneal(path, length)
            if error < _ERROR * math.sqrt(256 / chains):
                break
    if error > 0.2:
        warnings.warn(f"log p(x) is uncertain by {error:.1f} nats or more: give more steps or chains", stacklevel=2)
    return -energy - log_z
