from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

import dltoolbox as dl

STATES = np.array(list(product((0.0, 1.0), repeat=4)))


def small_rbm(rng):
    rbm = dl.dbnsetup([3], STATES, weight_std=1, rng=rng).rbm[0]
    return replace(rbm, b=rng.standard_normal(4), c=rng.standard_normal(3))


def probabilities(rbm):
    energy = dl.rbmfreeenergy(rbm, STATES)
    return np.exp(-energy - logsumexp(-energy))


def test_the_fast_sampler_has_the_right_distribution(backend):
    p, n = np.array([0.0001, 0.01, 0.3, 0.5, 0.999]), 400_000
    ones = dl.sigmrnd(np.tile(np.log(p / (1 - p)), (n, 1)).astype(np.float32), rng=0)
    assert (abs(ones.mean(axis=0) - p) < 4 * np.sqrt(p * (1 - p) / n)).all()
    assert abs(np.corrcoef(ones[:, 2], ones[:, 3])[0, 1]) < 4 / n**0.5
    np.testing.assert_array_equal(dl.sigmrnd(np.tile([-99.0, 99.0], (n, 1)), rng=0).mean(axis=0), [0, 1])


def test_free_energy_sums_the_hidden_units_out(backend, rng):
    rbm, hidden = small_rbm(rng), STATES[:8, 1:]
    expected = -logsumexp(STATES @ rbm.W.T @ hidden.T + hidden @ rbm.c, axis=1) - STATES @ rbm.b
    np.testing.assert_allclose(dl.rbmfreeenergy(rbm, STATES), expected)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
@pytest.mark.parametrize(("width", "hidden", "std"), [(12, 9, 1), (5, 11, 2)])
def test_the_likelihood_is_that_of_exact_enumeration(backend, rng, visible, width, hidden, std):
    x = rng.integers(2, size=(4, width)).astype(float)
    rbm = dl.dbnsetup([hidden], x, weight_std=std, rng=rng).rbm[0]
    rbm = replace(rbm, visible=visible, b=rng.standard_normal(width), c=rng.standard_normal(hidden))
    h = np.array(list(product((0.0, 1.0), repeat=hidden)))
    z = h @ rbm.W + rbm.b
    summed = (z**2 - rbm.b**2 + np.log(2 * np.pi)) / 2 if visible == "gaussian" else np.logaddexp(0, z)
    exact = -dl.rbmfreeenergy(rbm, x) - logsumexp(h @ rbm.c + summed.sum(axis=1))
    np.testing.assert_allclose(dl.rbmloglikelihood(rbm, x, rng=0), exact, atol=0.2)


def test_too_short_an_annealing_is_reported(rng):
    x = rng.random((2, 60))
    with pytest.warns(UserWarning, match="more steps"):
        dl.rbmloglikelihood(dl.dbnsetup([40], x, weight_std=2, rng=0).rbm[0], x, steps=5, rng=0)


def test_gibbs_sampling_reaches_the_model_distribution(backend, rng):
    rbm = small_rbm(rng)
    samples = dl.rbmgibbs(rbm, np.zeros((40_000, 4)), 30, rng=0)
    seen = np.bincount((samples @ [8, 4, 2, 1]).astype(int), minlength=16) / len(samples)
    np.testing.assert_allclose(seen, probabilities(rbm), atol=0.01)


@pytest.mark.parametrize("settings", [{}, {"cd_steps": 3}, {"persistent": True}, {"mean_field": True}])
def test_each_rule_learns_the_two_patterns(backend, settings):
    x = np.tile(STATES[[3, 12]], (105, 1))
    rbm = replace(dl.dbnsetup([4], x, {"alpha": 0.3}, weight_std=0.1, rng=0).rbm[0], **settings)
    rbm = dl.rbmtrain(rbm, x, {"numepochs": 25, "batchsize": 20}, rng=0)
    assert probabilities(rbm)[[3, 12]].sum() > 0.7
    assert rbm.errors[-1] < 0.5 * rbm.errors[0]


def test_weight_decay_pulls_on_the_weights_alone(backend, rng):
    rbm = replace(small_rbm(rng), alpha=0.1)
    plain, decayed = (dl.rbmtrain(replace(rbm, weightPenaltyL2=penalty), STATES, rng=0) for penalty in (0, 0.5))
    np.testing.assert_allclose(plain.W - decayed.W, 0.05 * rbm.W)
    np.testing.assert_array_equal(plain.b, decayed.b)


def test_a_large_gaussian_step_is_the_literal_one_in_both_precisions(backend, two_threads, rng):
    class Halves:
        permutation = staticmethod(np.arange)
        random = staticmethod(lambda size, dtype: np.full(size, 0.5, dtype))

    x = rng.standard_normal((31, 1301)) + 1
    rbm = dl.dbnsetup([907], x, visible="gaussian", rng=0).rbm[0]
    h1 = 1 / (1 + np.exp(-x @ rbm.W.T))
    v2 = rbm.b + (h1 > 0.5) @ rbm.W
    h2 = 1 / (1 + np.exp(-v2 @ rbm.W.T))
    np.testing.assert_allclose(rbm.b, x.mean(axis=0))
    for dtype in (np.float32, np.float64):
        trained = dl.rbmtrain(rbm, x.astype(dtype), rng=Halves())
        np.testing.assert_allclose(
            trained.W, rbm.W + 1e-3 * (h1.T @ x - h2.T @ v2) / 31, rtol=0, atol=np.finfo(dtype).eps
        )


def test_two_dbns_unfold_into_one_net(backend, rng):
    x, y = rng.standard_normal((2, 20, 9))
    up, down = (dl.dbntrain(dl.dbnsetup([6, 3], a, visible="gaussian", rng=rng), a, rng=rng) for a in (x, y))
    nn = dl.dbnunfoldpair(up, down)
    assert (nn.size, nn.output) == ([9, 6, 3, 6, 9], "linear")
    np.testing.assert_array_equal(nn.W[1], np.c_[up.rbm[1].c, up.rbm[1].W])
    np.testing.assert_array_equal(nn.W[3], np.c_[down.rbm[0].b, down.rbm[0].W.T])
    through = dl.rbmdown(down.rbm[0], dl.rbmdown(down.rbm[1], dl.dbnfeatures(up, x)))
    np.testing.assert_allclose(dl.nnoutput(nn, x), through)
