"""What the trainers of convolutional models share. Their rate is `opts.alpha`, and they have no momentum."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from ..backend import Array, Reduction, Rows, divide_range, get_backend
from ..defaults import is_set, suited
from ..optimizers import BETA1, Optimizer, StepSizes, adamw_rate, suited_optimizer
from ..training import Batch

_WORK = 100  # A unit of the widest layer takes about as long as so many multiply-adds of a large product.


def suited_rate(model: Any, alpha: float, original: bool, sgd: float, fan_in: int) -> float:
    """`alpha`, or the default for this model, whose optimiser is settled with it.

    `original` says that the original's plain descent at 1 suits the model. Otherwise plain descent wants `sgd`.
    """
    object.__setattr__(model, "optimizer", suited_optimizer(model, is_set(alpha), original))  # Still a default.
    return suited(alpha, adamw_rate(fan_in) if model.optimizer == "adamw" else 1 if original else sgd)


def chunks(samples: int, widest: int) -> list[slice]:
    """Cut so many images into even runs, so that their `widest` layer stays near the cache, and each core has some."""
    backend = get_backend()
    cores = min(samples, backend.count_threads(_WORK * samples * widest))
    count = min(samples, -(-len(backend.blocks(samples, widest, at_least=16)) // cores) * cores)
    return divide_range(samples, count)


def create_optimizer(model: Any, weights: list[Array], units: tuple[float, float] = (1, 1)) -> Optimizer:
    momentum = BETA1 if model.optimizer == "adamw" else 0
    return Optimizer(model, weights, momentum, units=units, output_array_count=2)


def gather_images(x: Array, rows: Array) -> Array:
    """``x[rows]`` of the contiguous images `x`."""
    return get_backend().evaluate(Rows(x.reshape(len(x), -1), rows)).reshape(-1, *x.shape[1:])


def train_in_chunks(
    compute_gradients: Callable[[slice, Any], tuple[Array, list[Any]]],
    optimizer: Optimizer,
    batch: Batch,
    max_layer_width: int,
) -> list[Array]:
    """Take one step along the sum of ``compute_gradients(chunk, scale_factor)`` over `chunks`. Returns their losses."""
    backend = get_backend()
    step_sizes = StepSizes(*batch.scalars)
    parts = chunks(len(batch.rows), max_layer_width)
    if len(parts) == 1:
        loss, gradients = compute_gradients(parts[0], step_sizes.scale_factor)
        optimizer.update_weights(gradients, step_sizes, batch.fraction)
        return [loss]
    stacks = [backend.empty((len(parts), *W.shape), W.dtype) for W in optimizer.weights]

    def store_gradients(index: int) -> Array:
        loss, gradients = compute_gradients(parts[index], step_sizes.scale_factor)
        for stack, gradient in zip(stacks, gradients):
            backend.assign(stack[index], gradient)
        return loss

    losses = backend.map(store_gradients, range(len(parts)))
    optimizer.update_weights([Reduction(np.add, stack) for stack in stacks], step_sizes, batch.fraction)
    return losses


def smoothed(rL: np.ndarray, losses: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """`rL`, or at first the first loss, followed by a running mean of `losses`."""
    start, steps = rL[-1] if rL.size else losses[0], zip(losses, 0.01 * fractions)
    return np.append(rL[:-1], list(accumulate(steps, lambda last, new: last + new[1] * (new[0] - last), initial=start)))
