"""The cases in JAX, in true float32: each epoch is one jitted ``scan``, and each prediction one jitted call."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .cases import Case, Work

Layers = list[tuple[jax.Array, jax.Array]]

_RATE = 1e-4


def _create_layers(case: Case) -> Layers:
    if case.family == "cnn":
        shapes = [(5, 5, before, maps) for before, maps in pairwise((1, *case.sizes[1:]))]
        shapes.append((case.sizes[-1] * math.prod(case.maps[-1]), 10))
    elif case.family == "sae" and not case.predict:
        shapes = list(pairwise((*case.sizes, case.sizes[0])))
    else:
        shapes = list(pairwise(case.sizes))
    rng = np.random.default_rng(0)
    return [(jnp.asarray(rng.uniform(-0.03, 0.03, s), case.dtype), jnp.zeros(s[-1], case.dtype)) for s in shapes]


def _compute_outputs(case: Case, layers: Layers, a: jax.Array) -> jax.Array:
    a = a[..., None] if case.family == "cnn" else a
    for W, b in layers[:-1]:
        if case.family == "cnn":
            z = jax.lax.conv_general_dilated(a, W, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            rows, columns = case.scale
            blocks = jax.nn.sigmoid(z + b).reshape(len(z), z.shape[1] // rows, rows, z.shape[2] // columns, columns, -1)
            a = blocks.mean(axis=(2, 4))
        elif case.variant == "softplus":
            a = jax.nn.softplus(a @ W + b)
        else:
            a = 1.7159 * jnp.tanh((a @ W + b) * (2 / 3)) if case.family == "nn" else jax.nn.sigmoid(a @ W + b)
    W, b = layers[-1]
    logits = a.reshape(len(a), -1) @ W + b
    return logits if case.family == "dedis" else jax.nn.sigmoid(logits)


def _backpropagate(case: Case, layers: Layers, key: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, Any]:
    if case.family == "sae":
        y = x
        x = x * jax.random.bernoulli(key, 0.5, x.shape)

    def compute_loss(layers: Layers) -> jax.Array:
        return ((_compute_outputs(case, layers, x) - y) ** 2).sum() / (2 * len(x))

    return jax.value_and_grad(compute_loss)(layers)


def _contrast_phases(rbm: tuple[jax.Array, ...], key: jax.Array, v1: jax.Array, y: jax.Array) -> tuple[jax.Array, Any]:
    W, b, c = rbm
    hidden_key, visible_key = jax.random.split(key)
    h1 = jax.random.bernoulli(hidden_key, jax.nn.sigmoid(v1 @ W + c)).astype(W.dtype)
    v2 = jax.random.bernoulli(visible_key, jax.nn.sigmoid(h1 @ W.T + b)).astype(W.dtype)
    h2 = jax.nn.sigmoid(v2 @ W + c)
    gradient = jnp.concatenate([v2, v1]).T @ jnp.concatenate([h2, -h1])
    return ((v1 - v2) ** 2).sum(), (gradient, (v2 - v1).sum(axis=0), (h2 - h1).sum(axis=0))


def _compile_epoch(case: Case, compute_gradients: Callable[..., tuple[jax.Array, Any]]) -> Callable[..., Any]:
    momentum = 0 if case.family == "cnn" else 0.5

    @jax.jit
    def run_epoch(parameters: Any, x: jax.Array, y: jax.Array) -> Any:
        def run_step(state: tuple[Any, Any], batch: tuple[jax.Array, jax.Array]) -> Any:
            (parameters, velocities), (rows, key) = state, batch
            loss, gradients = compute_gradients(parameters, key, x[rows], y[rows])
            velocities = jax.tree.map(lambda v, g: momentum * v + _RATE * g, velocities, gradients)
            return (jax.tree.map(jnp.subtract, parameters, velocities), velocities), loss

        key = jax.random.key(0)
        order = jax.random.permutation(key, len(x)).reshape(-1, case.batch)
        state = (parameters, jax.tree.map(jnp.zeros_like, parameters))
        (parameters, _), losses = jax.lax.scan(run_step, state, (order, jax.random.split(key, len(order))))
        return parameters, losses

    return run_epoch


def prepare(case: Case) -> Work | None:
    if case.family in ("cae", "likelihood"):
        return None
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    jax.config.update("jax_default_matmul_precision", "highest")
    x, y = map(jnp.asarray, case.data())
    layers = _create_layers(case)
    if case.predict:
        predict = jax.jit(partial(_compute_outputs, case))
        return lambda: np.asarray(predict(layers, x))
    if case.family not in ("rbm", "dbn"):
        run_epoch = _compile_epoch(case, partial(_backpropagate, case))
        return lambda: jax.block_until_ready(run_epoch(layers, x, y))

    run_epoch = _compile_epoch(case, _contrast_phases)
    rbms = [(W, jnp.zeros(len(W), case.dtype), c) for W, c in layers]

    def pretrain() -> None:
        data = x
        for rbm in rbms:
            (W, _, c), _ = jax.block_until_ready(run_epoch(rbm, data, y))
            if rbm is not rbms[-1]:
                data = jax.nn.sigmoid(data @ W + c)

    return pretrain
