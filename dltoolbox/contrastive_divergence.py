"""The training step of an RBM."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .activations import logistic
from .backend import Array, Product, Rows, get_backend
from .draws import Draws, sample_bernoulli
from .losses import dot
from .optimizers import add_with_momentum, in_part
from .training import Batch

if TYPE_CHECKING:
    from .rbm import RBM


def _pack_parameters(W: Array, b: Array, c: Array, dtype: Any) -> Array:
    """[[0, b], [c, W]] on the device."""
    backend = get_backend()
    packed = backend.allocate_constant((len(c) + 1, len(b) + 1), dtype, 0, np.s_[0, :1])
    packed[0, 1:] = backend.to_device(b)
    packed[1:, 0] = backend.to_device(c)
    packed[1:, 1:] = backend.to_device(W)
    return packed


def _compute_squared_error(reconstruction: Array, data: Array) -> Array:
    """Overwrites `reconstruction`."""
    reconstruction -= data
    return dot(reconstruction, reconstruction)


def _store_hidden_sample(z: Array, noise: Array, state: Array) -> None:
    state[...] = sample_bernoulli(z, noise)


def _start_chains(chains: Array, state: Array, is_first_step: Array) -> None:
    chains += (state - chains) * is_first_step


class ContrastiveDivergence:
    """Trains a copy of the parameters of `rbm` on `x`.

    The units of each layer follow a column of ones, and the biases border the weights. Each product then includes the
    biases, and with the two phases stacked, one product h₁ᵀv₁ − h₂ᵀv₂ is the step of all parameters.
    """

    def __init__(self, rbm: "RBM", x: Array, draws: Draws) -> None:
        self._rbm = rbm
        self._x = x
        self._draws = draws
        self._chains: Array = None
        self.weights = _pack_parameters(rbm.W, rbm.b, rbm.c, x.dtype)
        self._velocities = _pack_parameters(rbm.vW, rbm.vb, rbm.vc, x.dtype)

    def get_views(self) -> dict[str, Array]:
        """The fields of an `RBM` that training changes."""
        views: dict[str, Array] = {}
        for prefix, packed in (("", self.weights), ("v", self._velocities)):
            views |= {f"{prefix}W": packed[1:, 1:], f"{prefix}b": packed[0, 1:], f"{prefix}c": packed[1:, 0]}
        return views

    def plan_steps(self, progress: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """The only scalar is 1 at the call's first step, where persistent chains start, and 0 after it."""
        return (progress == 0)[:, None].astype(np.float64)

    def train_batch(self, batch: Batch) -> list[Array]:
        backend = get_backend()
        rbm = self._rbm
        row_count = len(batch.rows)
        scale = float(rbm.alpha) / row_count
        data = Rows(self._x, batch.rows)
        # By phase: the visible units, and the hidden units times that phase's signed learning rate.
        v = self._allocate_units((2, row_count), len(rbm.b))
        h = self._allocate_units((2, row_count), len(rbm.c))
        h[0, :, 0] = scale
        h[1, :, 0] = -scale
        state = self._allocate_units((row_count,), len(rbm.c))

        backend.assign(v[0, :, 1:], data)
        self._propagate_up(v[0], h[0], scale, is_mean=rbm.mean_field, state=state)
        if rbm.persistent:
            loss = self._propagate_down(state, None, data)
            state = self._get_chains(state, *batch.scalars)
        for k in range(rbm.cd_steps):
            is_last = k == rbm.cd_steps - 1
            if is_last and not rbm.persistent:
                loss = self._propagate_down(state, v[1], data)
            else:
                self._propagate_down(state, v[1])
            if not is_last:
                noise = self._draw_hidden_noise(row_count)
                backend.apply(_store_hidden_sample, Product(v[1], self.weights[1:].T), noise, state[:, 1:])
        self._propagate_up(v[1], h[1], -scale, is_mean=True, state=state if rbm.persistent else None)
        self._update_weights(Product(h.reshape(2 * row_count, -1).T, v.reshape(2 * row_count, -1)), batch.fraction)
        return [loss]

    def _allocate_units(self, shape: tuple[int, ...], unit_count: int) -> Array:
        return get_backend().allocate_constant((*shape, unit_count + 1), self._x.dtype, 1, np.s_[..., 0])

    def _draw_hidden_noise(self, row_count: int) -> Any:
        return self._draws.draw_logistic_noise((row_count, len(self._rbm.c)), self._x.dtype)

    def _get_chains(self, state: Array, is_first_step: Any) -> Array:
        """The hidden states of the persistent chains, which start at the first batch's `state`."""
        backend = get_backend()
        if self._chains is None:
            self._chains = backend.allocate_constant(state.shape, state.dtype, 0)
        chains = self._chains[: len(state)]
        backend.apply(_start_chains, chains, state, is_first_step)
        return chains

    def _propagate_up(self, v: Array, h: Array, scale: float, is_mean: bool, state: Array) -> None:
        """Store `scale` times the hidden means, or else a sample, in `h`; and that sample in `state` unless None."""

        def store_hidden_units(z: Array, noise: Array, h: Array, state: Array) -> None:
            if state is not None:
                _store_hidden_sample(z.copy() if is_mean else z, noise, state)
            np.multiply(logistic(z) if is_mean else z, scale, out=h)

        operands = (None, h[:, 1:], None)
        if state is not None:
            operands = (self._draw_hidden_noise(len(v)), h[:, 1:], state[:, 1:])
        get_backend().apply(store_hidden_units, Product(v, self.weights[1:].T), *operands)

    def _propagate_down(self, state: Array, v: Array, data: Any = None) -> Array:
        """Reconstruct the visible units into `v`, or only their means if `v` is None. Returns the error to `data`."""
        is_gaussian = self._rbm.visible == "gaussian"

        def store_visible_units(z: Array, noise: Array, v: Array, data: Array) -> Array:
            if noise is None and not is_gaussian:
                logistic(z)
            elif noise is not None and is_gaussian:
                z += noise
            elif noise is not None:
                sample_bernoulli(z, noise)
            if v is not None:
                v[...] = z
            return None if data is None else _compute_squared_error(z, data)

        noise = None
        if v is not None and not self._rbm.mean_field:
            draw_noise = self._draws.draw_normal_noise if is_gaussian else self._draws.draw_logistic_noise
            noise = draw_noise((len(state), len(self._rbm.b)), self._x.dtype)
        out = None if v is None else v[:, 1:]
        return get_backend().apply(store_visible_units, Product(state, self.weights[:, 1:]), noise, out, data)

    def _update_weights(self, step: Product, fraction: float) -> None:
        backend = get_backend()
        rbm = self._rbm

        def update_elements(step: Array, weights: Array, velocities: Array, *decay_factors: Array) -> None:
            if decay_factors:
                step -= weights * decay_factors[0] * decay_factors[1]
            in_part(fraction, add_with_momentum, [weights, velocities], step, rbm.momentum, np.add)

        decay_factors = []
        if rbm.weightPenaltyL2:  # The product of a column and a row, each 0 at the biases.
            column = backend.allocate_constant((len(rbm.c) + 1, 1), self._x.dtype, rbm.alpha * rbm.weightPenaltyL2)
            row = backend.allocate_constant((len(rbm.b) + 1,), self._x.dtype, 1)
            column[:1] = 0
            row[:1] = 0
            decay_factors = [column, row]
        backend.apply(update_elements, step, self.weights, self._velocities, *decay_factors)
