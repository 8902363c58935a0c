"""Setting up, training and applying the small nets of method `context`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

import dltoolbox as dl

from .features import Coarse, Fine

GAIN = 3.0
"""Brings what the nets predict, which is in brain means, to about unit spread."""


def new_net(sizes: Sequence[int], rate: float, rng: np.random.Generator) -> dl.NN:
    nn = dl.nnsetup([*sizes, 1], activation_function="relu", rng=rng)
    nn.output, nn.huberDelta, nn.weightPenaltyL2 = "linear", 1.5, 0.2
    nn.optimizer, nn.schedule, nn.learningRate = "adamw", "onecycle", rate
    nn.W[-1] *= 0.1
    return nn


def trained(nn: dl.NN, x: dl.Array, y: np.ndarray, epochs: int, rng: np.random.Generator) -> dl.NN:
    """`nn` fitted to `y`, which is in brain means. It keeps only its weights and each epoch's loss."""
    batch = int(np.clip(len(x) // 500, 64, 512))  # Few rows still make enough steps.
    nn = dl.nntrain(nn, x, GAIN * y[:, None], dl.Opts(epochs, batch, evaluate=False), rng=rng)
    losses = nn.history.L.reshape(epochs, -1).mean(axis=1).tolist()
    return replace(nn, vW=[], sW=[], history=dl.History(train=dl.Curve(losses)))


def outputs(teams: Sequence[Sequence[dl.NN]], rows: Callable[[slice], dl.Array], count: int) -> np.ndarray:
    """(teams, `count`): each team's mean output, in brain means, for rows that are made block by block."""
    backend, teams = dl.get_backend(), dl.to_device([list(team) for team in teams])

    def means(block: slice) -> dl.Array:
        x = rows(block)
        x = backend.xp.ascontiguousarray(x) if sum(map(len, teams)) > 1 else x  # Or each net would transpose it.
        return backend.xp.concatenate([sum(dl.nnoutput(nn, x) for nn in team) / len(team) for team in teams], axis=1)

    parts = backend.map(means, backend.blocks(count, max(teams[0][0].size)))
    return dl.to_host(backend.xp.concatenate(parts)).T / GAIN


def outputs_for(nn: dl.NN, x: dl.Array) -> np.ndarray:
    """One net's output for rows that are at hand."""
    with dl.get_backend().parallel():
        return outputs([[nn]], lambda block: dl.to_device(x[block]), len(x))[0]


def apply(teams: Sequence[Sequence[dl.NN]], features: Coarse | Fine) -> np.ndarray:
    """Each team's `outputs` at the voxels of the features' mask, and zero elsewhere."""
    places = np.flatnonzero(features.mask)
    volumes = np.zeros((len(teams), *features.mask.shape), np.float32)
    for volume, values in zip(volumes, outputs(teams, lambda block: features.rows(places[block]), len(places))):
        volume[features.mask] = values
    return volumes


def sample(features: Coarse | Fine, known: np.ndarray, chosen: np.ndarray, out: dl.Array) -> None:
    """Fill `out`, on the device, with the rows of the `chosen` among the `known` voxels."""
    places = np.flatnonzero(known)[chosen]
    for block in dl.get_backend().blocks(*out.shape):
        out[block] = features.rows(places[block])
