"""A tiny training that a backend must reproduce before it is used."""

import numpy as np

from .base import Backend, BackendError, backend_override, call_with_backend
from .operands import Array, Product, Reduction, Rows

_STEP_COUNT = 7
_BATCH_SIZE = 256
_INPUT_COUNT = 1031  # With these sizes, the forward product goes to cuBLAS and the gradient to a generated kernel.
_OUTPUT_COUNT = 257
_TOLERANCE = 2e-3  # Of the largest value. It admits TF32, which a user may switch on.


def _compute_delta(z: Array, bias: Array, targets: Array, rate: Array) -> tuple[Array, Array]:
    error = np.tanh(z + bias) - targets
    return error * rate, error.ravel().dot(error.ravel())


def _subtract_step(step: Array, parameters: Array) -> None:
    parameters -= step


def _train_layer(backend: Backend) -> list[np.ndarray]:
    """The weights, the biases and the losses of a tanh layer after a few steps on fixed random data."""
    rng = np.random.default_rng(0)
    x = backend.to_device(rng.uniform(-1, 1, (_BATCH_SIZE, _INPUT_COUNT)), np.float32)
    y = backend.to_device(rng.uniform(-1, 1, (_BATCH_SIZE, _OUTPUT_COUNT)), np.float32)
    indices = backend.to_device(rng.integers(_BATCH_SIZE, size=(_STEP_COUNT, _BATCH_SIZE)))
    rates = backend.to_device(rng.uniform(1e-4, 4e-4, (_STEP_COUNT, 1)), np.float32)
    weights = backend.xp.zeros((_INPUT_COUNT, _OUTPUT_COUNT), np.float32)
    bias = backend.xp.zeros(_OUTPUT_COUNT, np.float32)

    def train_step(rows: Array, scalars: list[Array]) -> list[Array]:
        current = backend_override.get() or backend
        inputs = current.evaluate(Rows(x, rows))
        delta, loss = current.apply(_compute_delta, Product(inputs, weights), bias, Rows(y, rows), scalars[0])
        current.apply(_subtract_step, Product(inputs.T, delta), weights)
        current.apply(_subtract_step, Reduction(np.add, delta), bias)
        return [loss]

    program = backend.compile_step(train_step, indices, rates)
    losses = call_with_backend(backend, program.run, lambda step_count: None)
    return [backend.like(weights, None), backend.like(bias, None), losses]


def check_backend(backend: Backend) -> None:
    """Raise `BackendError` unless a replayed training on `backend` gives the result of plain NumPy calls."""
    expected_arrays = _train_layer(Backend("numpy", np, backend.cache))
    for name, actual, expected in zip(("weights", "biases", "losses"), _train_layer(backend), expected_arrays):
        error = abs(actual - expected).max() / abs(expected).max()
        if not error < _TOLERANCE:
            raise BackendError(f"the {name} differ from NumPy's by {error:.2g} of their largest value")
