"""Iterative threshold-enforced sparsity (Ghesu et al. 2016)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import checks
from ..backend import Array, get_backend
from ..draws import Draws, Rng
from ..structs import snapshot, to_host
from ..training import Options
from .model import NN, checked, without_batch
from .train import nntrain


def _chosen(nn: NN, layers: Sequence[int] | None) -> list[int]:
    chosen = range(len(nn.W)) if layers is None else [checks.count("a layer", l, 0) for l in np.ravel(layers)]
    if not chosen or max(chosen) >= len(nn.W):
        raise ValueError(f"layers cannot be {layers}: give indices into nn.W, from 0 to {len(nn.W) - 1}")
    return sorted(set(chosen))


def _prune_rows(W: np.ndarray, mask: np.ndarray, keep: int) -> None:
    size = abs(W)
    before = size.sum(axis=1, keepdims=True)
    size[~mask] = -1
    largest = np.zeros_like(mask)
    np.put_along_axis(largest, size.argpartition(-keep, axis=1)[:, -keep:], True, axis=1)
    mask &= largest
    W *= mask
    W *= before / abs(W).sum(axis=1, keepdims=True).clip(np.finfo(W.dtype).tiny)


def nnprune(nn: NN, sparsity: float, layers: Sequence[int] | None = None) -> NN:
    """The net with the share `sparsity` of each filter in `layers` (all by default) removed for good.

    A filter is a row of W without its bias. Its smallest weights go, and the rest are rescaled to its former
    L1 norm. ``nn.mask[l]`` marks the weights that remain.
    """
    nn, sparsity = snapshot(without_batch(checked(nn))), checks.number("sparsity", sparsity, below=1)
    backend, nn.mask = get_backend(), nn.mask or [None] * len(nn.W)

    def prune(block: tuple[int, slice]) -> None:
        l, rows = block
        _prune_rows(nn.W[l][rows, 1:], nn.mask[l][rows, 1:], max(1, int((1 - sparsity) * nn.size[l] + 1e-9)))
        for moments in filter(None, (nn.vW, nn.sW)):
            moments[l][rows] *= nn.mask[l][rows]

    for l in _chosen(nn, layers):
        if nn.mask[l] is None:
            nn.mask[l] = np.ones(nn.W[l].shape, bool)
        with backend.parallel():
            backend.map(prune, [(l, rows) for rows in backend.blocks(*nn.W[l].shape)])
    return nn


def nnsparsify(
    nn: NN,
    x: Array,
    y: Array,
    opts: Options = None,
    *,
    sparsity: float = 0.9,
    layers: Sequence[int] | None = None,
    rounds: int = 10,
    pretrain: bool = True,
    rng: Rng = None,
) -> NN:
    """The net pre-trained, then pruned and retrained `rounds` times until `layers` have this `sparsity`.

    Each round removes the same share of the weights that remain. Each training is one `nntrain` with `opts`.
    """
    density, rounds = 1 - checks.number("sparsity", sparsity, below=1), checks.count("rounds", rounds)
    layers, rng, losses = _chosen(checked(nn), layers), Draws(rng).source, []
    x, y = get_backend().to_device(x), get_backend().to_device(y)
    for done in range(not pretrain, rounds + 1):
        nn = nntrain(nnprune(nn, 1 - density ** (done / rounds), layers) if done else nn, x, y, opts, rng=rng)
        losses.append(to_host(nn.history.L))
    return replace(nn, history=replace(nn.history, L=np.concatenate(losses)))
