"""Modality Propagation as its description reads, one voxel and one candidate at a time."""

from itertools import product

import numpy as np


def propagate_literally(source, mask, sources, targets, patch, window, k, cell, alphas):
    r, w = patch // 2, window // 2
    padded_sources, padded_targets = ([np.pad(a, r + w) for a in atlases] for atlases in (sources, targets))

    def around(padded, centre):
        z, y, x = (n + w for n in centre)
        return padded[z : z + patch, y : y + patch, x : x + patch].astype(float)

    nearest = {}
    for home in {tuple(voxel // cell) for voxel in np.argwhere(mask)}:
        region = tuple(slice(n * cell, (n + 1) * cell) for n in home)
        nearest[home] = np.argsort([np.sum((source[region] - atlas[region]) ** 2) for atlas in sources])[:k]

    output = np.zeros(source.shape)
    for alpha in alphas:
        padded_source, previous = np.pad(source, r + w), np.pad(output, r + w)
        for voxel in np.argwhere(mask):
            least, own, last = np.inf, around(padded_source, voxel), around(previous, voxel)
            for atlas, offset in product(nearest[tuple(voxel // cell)], product(range(-w, w + 1), repeat=3)):
                candidate = around(padded_targets[atlas], voxel + offset)
                cost = (1 - alpha) * np.sum((own - around(padded_sources[atlas], voxel + offset)) ** 2)
                cost += alpha * np.sum((last - candidate) ** 2)
                if cost < least:
                    least, output[tuple(voxel)] = cost, candidate[r, r, r]
    return output
