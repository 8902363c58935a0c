"""Marginal space deep learning: a cascade of sparse classifiers for each of three growing spaces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

import dltoolbox as dl

from .boxes import ORIENTATION, POSITION, SCALE, matrices
from .sampling import BACKGROUND, LATTICE, Sampler

SPACES = (3, 6, 9)
"""How many of a pose's numbers each stage estimates."""

_TOLERANCE = np.repeat([[7, 1, 1], [5, 5, 1], [4, 4, 0.05]], 3, axis=1)  # Of a good hypothesis, by stage.
_CASCADE = ((6, 0.99), (12, 0.98))  # The filters and the sparsity of the nets that discard easy negatives.
_MAIN, _MAIN_SPARSITY = (64, 48), 0.95
_SURVIVORS = 0.25  # The share of hypotheses that pass each net of a cascade.
_KEPT = 12  # Hypotheses that go on to the next stage.


@dataclass
class Space:
    """What is searched: poses around a `typical` one, by up to `reach` in angles and in log sizes."""

    typical: np.ndarray
    reach: np.ndarray


def _examples(
    sampler: Sampler, own: np.ndarray, space: Space, stage: int, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Hypotheses about a scan, whose box is `own`, under random poses: their samples, and how good they are.

    No volume is resampled: a hypothesis about the posed scan is taken back into the scan as it is.
    """
    known, tolerance = SPACES[stage], _TOLERANCE[stage]
    truth = space.typical + space.reach * rng.uniform(-1, 1, (count, 9))
    spread = np.exp(rng.uniform(np.log(0.25), np.log(2.5 if stage else 6), (count, 1)))
    error = rng.standard_normal((count, 9)) * spread
    far = rng.random(count) < 0.15  # The grid over this stage's own numbers is wide.
    if stage:
        own_numbers = far, slice(known - 3, known)
        error[own_numbers] = (space.reach / tolerance * rng.uniform(-2, 2, (count, 9)))[own_numbers]
    guess = truth + error * tolerance
    guess[:, known:] = space.typical[known:]
    posed, guessed = matrices(truth), matrices(guess)
    x = dl.to_host(sampler.sample(own @ np.linalg.inv(posed) @ guessed, LATTICE))

    # A field of view, or a faulty mask, cuts some of the brains off.
    cut = np.flatnonzero(rng.random(count) < 0.4)
    axis, side = rng.integers(3, size=len(cut)), rng.choice([-1, 1], (len(cut), 1))
    offset = guessed[cut, axis] - np.eye(4)[3] * truth[cut, axis, None]
    edge = rng.uniform(0.15, 0.5, len(cut)) * np.exp(truth[cut, 6 + axis])
    beyond = (side * offset).astype(np.float32) @ LATTICE.T > edge[:, None]
    x[cut] = np.where(beyond, rng.choice(np.array([0, 0, BACKGROUND], np.float32), (len(cut), 1)), x[cut])
    return x, 1 / (1 + 2 * np.mean(error[:, :known] ** 2, axis=1))


def _classifier(x: dl.Array, y: dl.Array, hidden: Sequence[int], sparsity: float, rng: np.random.Generator) -> dl.NN:
    nn = dl.nnsetup([x.shape[1], *hidden, 2], activation_function="relu", rng=rng)
    nn.W[0] *= 0.3
    nn.output, nn.optimizer, nn.schedule, nn.learningRate = "softmax", "adamw", "onecycle", 0.002
    opts = dl.Opts(1, 256, evaluate=False)
    nn = dl.nnsparsify(nn, x, y, opts, sparsity=sparsity, layers=[0], rounds=5, rng=rng)
    nn.learningRate = 0.004
    nn = dl.nntrain(nn, x, y, replace(opts, numepochs=4 * len(hidden) ** 2 // 2), rng=rng)
    return replace(nn, vW=[], sW=[], history=dl.History())


def train_stage(
    scans: Sequence[tuple[Sampler, np.ndarray]], space: Space, stage: int, samples: int, rng: np.random.Generator
) -> list[dl.NN]:
    """The cascade of one stage, its main classifier last, from scans and the matrices of their boxes."""
    each = max(1, samples // len(scans))
    x, good = np.empty((len(scans), each, len(LATTICE)), np.float32), np.empty((len(scans), each))
    for i, (sampler, own) in enumerate(scans):
        x[i], good[i] = _examples(sampler, own, space, stage, each, rng)
    data: list[dl.Array] = [x.reshape(good.size, -1), np.column_stack([1 - good.ravel(), good.ravel()])]
    rows, y = dl.to_device(data, np.float32)
    shallow = [_classifier(rows[::2], y[::2], [filters], sparsity, rng) for filters, sparsity in _CASCADE]
    return [*shallow, _classifier(rows, y, _MAIN, _MAIN_SPARSITY, rng)]


def scores(nn: dl.NN, sampler: Sampler, poses: np.ndarray) -> np.ndarray:
    """How good each pose is. Only the voxels under active weights are sampled."""
    used = nn.mask[0].any(axis=0)
    narrow = replace(nn, size=[int(used.sum()) - 1, *nn.size[1:]], W=[nn.W[0][:, used], *nn.W[1:]], mask=[])
    return dl.to_host(dl.nnoutput(narrow, sampler.sample(matrices(poses), LATTICE[used[1:]])))[:, 1]


def _best(cascade: list[dl.NN], sampler: Sampler, poses: np.ndarray, count: int) -> np.ndarray:
    for nn in cascade:
        kept = count if nn is cascade[-1] else max(count, int(_SURVIVORS * len(poses)))
        poses = poses[np.argsort(-scores(nn, sampler, poses))[:kept]]
    return poses


def _crossed(poses: np.ndarray, part: slice, reach: np.ndarray, steps: int) -> np.ndarray:
    offsets = np.zeros((steps**3, 9))
    offsets[:, part] = list(product(*np.linspace(-reach[part], reach[part], steps).T))
    return (poses[:, None] + offsets).reshape(-1, 9)


def search(stages: list[list[dl.NN]], space: Space, sampler: Sampler) -> np.ndarray:
    """The pose of the box in a scan."""
    places = sampler.foreground(every=2)
    poses = np.tile(space.typical, (len(places), 1))
    poses[:, POSITION] = places
    poses = _best(stages[0], sampler, poses, _KEPT)
    poses = _best(stages[1], sampler, _crossed(poses, ORIENTATION, space.reach, 11), _KEPT)
    poses = _best(stages[2], sampler, _crossed(poses, SCALE, space.reach, 11), 4 * _KEPT)
    # The grids are coarse, so the last classifier also tries small changes of all nine numbers.
    jitter = np.random.default_rng(0).standard_normal((3, 1500, 9)) * _TOLERANCE[2]
    for offsets, spread in zip(jitter, (0.6, 0.45, 0.3)):
        poses = _best(stages[2][-1:], sampler, poses.mean(axis=0) + spread * offsets, 4 * _KEPT)
    return poses.mean(axis=0)
