"""Telling a model that training has ruined from one that merely has not learnt yet.

A sound run's first steps often overshoot, and saturate units that later recover. So the shorter the run, the
stronger the evidence must be.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .activations import HIDDEN
from .backend import Array, get_backend
from .losses import dot, loss
from .starts import FAR_ABOVE_ONE, magnitude, spaced
from .structs import to_host

_SETTLED = 100  # Steps after which an overshoot has passed.
_RISE, _EARLY_RISE = 3, {"softmax": 100, "sigm": 20, "linear": 20}  # Times the first loss.
_EARLY_STUCK, _DEAD = 1e-6, 1e-8  # A layer's mean slope, as a share of its steepest.
_SIGMAS = 4  # Standard deviations from what chance gives.
_CONSTANT = 1e-3  # The output's variance, as a share of the targets'.


class DivergenceError(ArithmeticError):
    """Training blew up, or left the model's units saturated."""


class Response(NamedTuple):
    """What a model makes of some samples."""

    hidden: list[tuple[str, Array]]
    """Each hidden layer's kind of unit, and its activations."""
    logits: Array
    """A row for each sample."""


class _State(NamedTuple):
    """A model's, on some samples. The loss and the variance are shares of the best constant's and the targets'."""

    loss: float
    variance: float
    slope: float
    """Of the most saturated layer."""


def _variance(a: Array) -> float:
    """Summed over the columns."""
    a = a.reshape(len(a), -1).astype(np.float64)
    a -= a.mean(axis=0)
    return float(dot(a, a)) / len(a)


def _far_from_one(a: Array) -> bool:
    return not 0.01 < magnitude(a) < FAR_ABOVE_ONE


@dataclass
class Judge:
    """Judges one call of a trainer that maps `x` to `y`, and words its errors."""

    trainer: str
    respond: Callable[[Any, Array], Response]
    """Takes the model and rows of `x`."""
    output: str
    x: Array
    y: Array
    cure: str
    """The change of settings that makes the steps safe."""
    stuck: float = 1e-2
    """The mean slope of a layer, as a share of its steepest, below which it is saturated."""

    def fail(self, finding: str, epoch: int) -> NoReturn:
        x, y, cures = self.x, self.y, [self.cure]
        if _far_from_one(x):
            cures.append("scale x to about ±1, as zscore does")
        unreachable = self.output == "sigm" and not 0 <= float(y.min()) <= float(y.max()) <= 1
        if unreachable:
            cures.append("set the output to 'linear', since 'sigm' cannot reach targets outside [0, 1]")
        if (unreachable or self.output == "linear") and y is not x and _far_from_one(y):
            cures.append("scale y to about ±1")
        raise DivergenceError(f"{finding}, so {self.trainer} diverged in epoch {epoch}: {'; '.join(cures)}")

    def check(self, before: Any, after: Any, first_loss: float, steps: int, epoch: int) -> None:
        """Raise if so many `steps` have ruined the model `before` into `after`."""
        rise = _RISE if steps >= _SETTLED else _EARLY_RISE[self.output]
        stuck = max(self.stuck * min(steps / _SETTLED, 1) ** 4, _EARLY_STUCK)
        with np.errstate(all="ignore"):
            constant, variance = self._best_constant()
            glance = self._state(after, 32, constant, variance)
            if glance.slope > 3 * stuck and glance.loss <= max(0.5, rise / 3 * first_loss / constant):
                return
            first, last = (self._state(model, 512, constant, variance) for model in (before, after))
        if not last.loss <= max(1.5, rise * first.loss):
            self.fail(f"the loss rose from {first.loss * constant:.3g} to {last.loss * constant:.3g}", epoch)
        if not (last.slope < stuck and variance and _variance(spaced(self.x, 512))):
            return
        if last.variance < _CONSTANT:
            finding = "units have saturated until the output no longer depends on the input"
        elif last.loss > 1 and first.slope > 10 * last.slope:
            finding = "units have saturated and a constant would predict better"
        else:
            return
        # Where there is nothing to learn, a sound run also switches its units off and settles near a constant.
        if last.loss > _RISE or last.slope < _DEAD or self._learnable():
            self.fail(finding, epoch)

    def _learnable(self) -> bool:
        """Whether samples with like inputs have like targets, by a linear test or by their nearest neighbours."""
        x, y = (to_host(spaced(a, 512)) for a in (self.x, self.y))
        x, y = (a.reshape(len(a), -1) - a.reshape(len(a), -1).mean(axis=0) for a in (x, y))
        if self.y is self.x:
            x, y = x[:, ::2], y[:, 1::2]
        x, y = (a / (abs(a).max(initial=0) or 1) for a in (x, y))
        alike_x, alike_y = x @ x.T, y @ y.T
        closeness = 2 * alike_x - alike_x.diagonal()
        np.fill_diagonal(closeness, -np.inf)
        np.fill_diagonal(alike_y, 0)
        evidence = alike_x * alike_y, alike_y[np.arange(len(y)), closeness.argmax(axis=1)]
        return any(terms.sum() > _SIGMAS * math.sqrt(2 * (terms * terms).sum()) for terms in evidence)

    def _best_constant(self) -> tuple[float, float]:
        """Its loss, and the targets' variance. Targets that are constant themselves are measured by their size."""
        y = spaced(self.y, max(32, (1 << 17) * len(self.y) // self.y.size))
        mean, variance = y.reshape(len(y), -1).mean(axis=0, dtype=np.float64), _variance(y)
        size, entropy = float(dot(mean, mean)), -float(dot(mean, get_backend().xp.log(abs(mean) + 1e-12)))
        if not variance > 1e-13 * size:
            return 1 + size, 0
        return abs(entropy) if self.output == "softmax" else variance / 2, variance

    def _state(self, model: Any, rows: int, constant: float, variance: float) -> _State:
        hidden, logits = self.respond(model, spaced(self.x, rows))
        y = spaced(self.y, rows).reshape(logits.shape)
        o, _, total = loss(self.output, logits, y)
        slopes = [float(HIDDEN[kind].slope(a).mean()) / HIDDEN[kind].steepest for kind, a in hidden]
        # Rare classes rightly keep their outputs near 0, and so does an autoencoder of negative values.
        if self.output == "sigm" and variance and (self.y is not self.x or float(y.min()) >= 0):
            slopes.append(float((o * (1 - o)).mean()) / min(0.25, variance / o.shape[1]))
        return _State(float(total) / len(o) / constant, _variance(o) / (variance or 1), min(slopes, default=1))
