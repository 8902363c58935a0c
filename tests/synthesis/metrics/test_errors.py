import numpy as np
import pytest
from small import like, voxels

import dedis
from dedis.metrics import Scores
from dedis.metrics.errors import ssim_map
from dedis.scans.prepare import prepare


def test_scores_have_their_known_values(unseen):
    perfect = dedis.score(
        like(unseen["flair"], 3.0 * voxels(unseen["flair"])), unseen["flair"], unseen["t1"], labels=unseen["seg"]
    )
    assert [perfect.brain[name] for name in ("MSE", "NCC", "SSIM", "lesion MSE")] == pytest.approx(
        [0, 1, 1, 0], abs=1e-5
    )
    assert (
        perfect.brain["lesion contrast"] == pytest.approx(perfect.brain["true contrast"])
        and perfect.brain["true contrast"] > 1.3
    )
    copied = dedis.score(unseen["t1"], unseen["flair"], unseen["t1"])
    np.testing.assert_allclose(copied.paper["MSE"], 2 * (1 - copied.paper["NCC"]), atol=1e-5)
    a, b = (voxels(unseen[name])[voxels(unseen["mask"]) > 0] for name in ("t1", "flair"))
    assert copied.brain["MSE"] == pytest.approx(np.mean((a / a.mean() - b / b.mean()) ** 2), rel=1e-4)


def test_ssim_is_the_formula_in_each_window(rng):
    a, b = rng.random((2, 7, 7, 7))
    (va, cov), (_, vb) = np.cov(a.ravel(), b.ravel())
    levels = (2 * a.mean() * b.mean() + 0.03**2) / (a.mean() ** 2 + b.mean() ** 2 + 0.03**2)
    assert ssim_map(a, b)[3, 3, 3] == pytest.approx(levels * (2 * cov + 0.09**2) / (va + vb + 0.09**2))


def test_intervals_are_scored_in_the_images_units(unseen, rng):
    pair = prepare(unseen["t1"], unseen["flair"]).pair()
    spread = np.where(rng.random(pair.target.shape) < 0.1, 0.06, 0.02)
    image = 700 * (pair.target + spread * rng.standard_normal(spread.shape))
    honest, flat = (Scores.of(image, pair, 700 * 1.645 * s).brain for s in (spread, np.full_like(spread, 0.02)))
    assert honest["coverage"] == pytest.approx(0.9, abs=0.01) and flat["coverage"] < 0.87
    assert honest["widest tenth"] == pytest.approx(0.5, abs=0.04) and flat["widest tenth"] == pytest.approx(0.1)
    assert "coverage" not in Scores.of(image, pair).brain
