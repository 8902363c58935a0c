import numpy as np
import pytest

import dedis
from dedis.scans.grid import Frame, average, interpolate, restore, shape_of

FRAME = Frame.of(np.ones((6, 9, 10), bool), np.array([3.0, 1.0, 1.5]))


def centres(grid):
    return np.ix_(*((edges[1:] + edges[:-1]) / 2 for edges in grid))


def test_averaging_keeps_the_integral(rng):
    a, grid = rng.random(FRAME.shape), FRAME.grid([2.5] * 3)
    assert average(a, FRAME.native, grid).sum() * 2.5**3 == pytest.approx(a.sum() * 4.5, rel=1e-5)


def test_halving_gives_the_means_of_pairs(rng):
    a = rng.random(FRAME.shape)
    halved = average(a, FRAME.native, (*FRAME.native[:2], FRAME.native[2][::2]))
    np.testing.assert_allclose(halved, (a[..., ::2] + a[..., 1::2]) / 2, rtol=1e-5)


def test_interpolation_is_exact_for_a_ramp():
    inner = tuple(np.linspace(edges[1], edges[-2], 8) for edges in FRAME.native)
    old, new = (z + 2 * y - 3 * x for z, y, x in map(centres, (FRAME.native, inner)))
    np.testing.assert_allclose(interpolate(old, FRAME.native, inner), new, atol=1e-4)


def test_restoring_leaves_no_dark_rim():
    mask, grid = np.pad(np.ones((4, 7, 8), bool), 1), FRAME.grid((None, 2, 2))
    assert restore(average(5 * mask, FRAME.native, grid), grid, mask, FRAME.native)[mask] == pytest.approx(5)


def test_a_box_holds_the_brain_or_refuses():
    box = FRAME.box((None, 2, 2), (None, 12, 12), "scan")
    assert shape_of(box) == (6, 12, 12)
    assert all(new[0] <= 0 and new[-1] >= old[-1] for new, old in zip(box, FRAME.native))
    with pytest.raises(dedis.InputError, match="does not fit"):
        FRAME.box((None, 2, 2), (None, 12, 5), "scan")
