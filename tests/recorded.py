"""The runs of the Matlab original in `reference`, and a way to replay their random draws."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.io import loadmat

FOLDER = Path(__file__).parent / "reference"


def cases(name):
    return {k: v for k, v in loadmat(FOLDER / f"{name}.mat", simplify_cells=True).items() if k[0] != "_"}


def cell(value):
    """A cell array as a list, also where loading unwrapped its only element."""
    if isinstance(value, list) or (isinstance(value, np.ndarray) and (value.dtype == object or not value.size)):
        return list(value)
    return [value]


class Replay:
    def __init__(self, draws):
        self.uniforms, self.permutations = cell(draws["uniform"]), cell(draws["permutation"])

    def random(self, size, dtype=np.float64):
        u = self.uniforms.pop(0)
        assert u.shape == tuple(n for n in size if n != 1)
        return u.reshape(size).astype(dtype)

    def permutation(self, n):
        order = self.permutations.pop(0).astype(int) - 1
        assert len(order) == n
        return order


@contextmanager
def replay(draws):
    source = Replay(draws)
    yield source
    assert not source.uniforms and not source.permutations, "the original drew more"


def same(ours, theirs):
    """Within 1e-10 of the larger of 1 and the array's largest magnitude."""
    if isinstance(ours, list) and ours and isinstance(ours[0], np.ndarray):
        assert len(ours) == len(cell(theirs))
        for a, b in zip(ours, cell(theirs)):
            same(a, b)
        return
    ours, theirs = np.squeeze(ours), np.squeeze(np.asarray(theirs, float))
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max(initial=0) <= 1e-10 * np.abs(theirs).max(initial=1)
