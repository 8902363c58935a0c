from dataclasses import replace

import numpy as np
import pytest

import dltoolbox as dl
from dltoolbox.optimizers import SCHEDULES


def problem(rng, rows=12, sizes=(5, 6, 4, 3), **settings):
    nn = dl.nnsetup(sizes, activation_function=settings.pop("activation_function", "tanh_opt"), rng=rng)
    y = np.eye(sizes[-1])[rng.integers(sizes[-1], size=rows)]
    return replace(nn, **settings), rng.standard_normal((rows, sizes[0])), y


@pytest.mark.parametrize("activation", ["sigm", "tanh_opt", "relu", "softplus"])
@pytest.mark.parametrize(("output", "huber"), [("sigm", 0), ("linear", 0), ("softmax", 0), ("linear", 0.4)])
def test_gradients(backend, rng, activation, output, huber):
    nn, x, y = problem(rng, activation_function=activation, output=output, huberDelta=huber)
    nn.W = [0.3 * W + 0.01 for W in nn.W]  # Away from ReLU's corner, and from saturation.
    nn = dl.nnbp(dl.nnff(nn, x, y))
    dl.nnchecknumgrad(nn, x, y)
    nn.dW[1][2, 3] += 1e-6
    with pytest.raises(AssertionError, match=r"dW\[1\]\[2, 3\]"):
        dl.nnchecknumgrad(nn, x, y)


def test_gradients_under_the_stored_dropout_mask(backend, rng):
    nn, x, y = problem(rng, activation_function="sigm", dropoutFraction=0.4)
    nn = dl.nnbp(dl.nnff(nn, x, y, rng=0))
    assert 0 < nn.dropOutMask[1].mean() < 1
    dl.nnchecknumgrad(nn, x, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_panels_threads_and_a_short_batch_give_the_literal_result(backend, two_threads, rng, dtype):
    nn, x, y = problem(rng, 83, (1531, 1013, 37), activation_function="sigm", learningRate=0.1, weightPenaltyL2=0.01)
    W, v = [w.copy() for w in nn.W], [0, 0]
    for rows in np.split(np.random.default_rng(5).permutation(83), [47]):
        a0 = np.c_[np.ones(len(rows)), x[rows]]
        a1 = np.c_[np.ones(len(rows)), 1 / (1 + np.exp(-a0 @ W[0].T))]
        o = 1 / (1 + np.exp(-a1 @ W[1].T))
        d2 = (o - y[rows]) * o * (1 - o)
        for l, (d, a) in enumerate([((d2 @ W[1] * a1 * (1 - a1))[:, 1:], a0), (d2, a1)]):
            share = len(rows) / 47
            step = 0.5 * v[l] + 0.1 * (d.T @ a / len(rows) + 0.01 * np.c_[0 * W[l][:, 0], W[l][:, 1:]])
            v[l], W[l] = v[l] + share * (step - v[l]), W[l] - share * step
    trained = dl.nntrain(nn, x.astype(dtype), y, {"batchsize": 47}, rng=5)
    for ours, literal in zip(trained.W + trained.vW, W + v):
        np.testing.assert_allclose(ours, literal, rtol=0, atol=10 * np.finfo(dtype).eps)


def test_prediction_in_chunks_is_one_forward_pass(backend, two_threads, rng):
    nn, x, y = problem(rng, 1003, (701, 33, 3), output="softmax")
    whole = dl.nnff(nn, x, y)
    np.testing.assert_allclose(dl.nnoutput(nn, x), whole.a[-1], atol=1e-12)
    assert dl.nneval(nn, None, x, y).train.e == pytest.approx([whole.L])


def test_adamw_follows_its_paper(backend, rng):
    nn, x, y = problem(rng, optimizer="adamw", learningRate=0.01, weightPenaltyL2=0.1)
    W, m, s = nn.W[0].copy(), 0, 0
    for t in (1, 2, 3):
        nn = dl.nnbp(dl.nnff(nn, x, y))
        m, s = 0.9 * m + 0.1 * nn.dW[0], 0.999 * s + 0.001 * nn.dW[0] ** 2
        W[:, 1:] *= 1 - 0.01 * 0.1
        W -= 0.01 * m / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-8)
        nn = dl.nnapplygrads(nn)
    np.testing.assert_allclose(nn.W[0], W, atol=1e-12)


def test_one_cycle_warms_up_and_anneals(backend, rng):
    assert [SCHEDULES["onecycle"](t) for t in (0, 0.1, 0.55, 1)] == pytest.approx([0.04, 1, 0.5, 0])
    nn, x, y = problem(rng)
    first_step = dl.nntrain(replace(nn, schedule="onecycle"), x, y, rng=0)
    np.testing.assert_allclose(first_step.W[0], dl.nntrain(replace(nn, learningRate=0.08), x, y, rng=0).W[0])


def test_relu_starts_with_steady_activations(rng):
    nn, x, y = problem(rng, 200, (300, 300, 300, 300, 2), activation_function="relu")
    assert np.mean(dl.nnff(nn, x, y).a[3] ** 2) == pytest.approx(1, rel=0.25)


def test_early_stopping_returns_the_best_epoch(backend, rng):
    nn, x, y = problem(rng, 60, (5, 40, 3), output="softmax", learningRate=0.1)
    nn = dl.nntrain(nn, x[:30], y[:30], {"numepochs": 500, "batchsize": 5, "patience": 3}, x[30:], y[30:], rng=0)
    curve = nn.history.val.e
    assert len(curve) == np.argmin(curve) + 4 < 500
    assert dl.nneval(nn, None, x[30:], y[30:]).train.e == pytest.approx([min(curve)])


def test_pruning_keeps_the_largest_weights_their_norm_and_the_bias(rng):
    nn, _, _ = problem(rng, sizes=(40, 7, 3))
    pruned = dl.nnprune(nn, 0.75, layers=[0])
    before, after = nn.W[0][:, 1:], pruned.W[0][:, 1:]
    np.testing.assert_array_equal(after != 0, abs(before) >= np.sort(abs(before))[:, [-10]])
    np.testing.assert_allclose(abs(after).sum(axis=1), abs(before).sum(axis=1))
    np.testing.assert_array_equal(pruned.W[0][:, 0], nn.W[0][:, 0])
    np.testing.assert_array_equal(pruned.W[1], nn.W[1])
    np.testing.assert_array_equal(dl.nnprune(pruned, 0.5, [0]).mask[0], pruned.mask[0])


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_masks_survive_training_and_saving(backend, rng, tmp_path, optimizer):
    nn, x, y = problem(rng, 40, (400, 200, 3), optimizer=optimizer, learningRate=0.01, weightPenaltyL2=0.01)
    sparse = dl.nnsparsify(nn, x, y, {"batchsize": 10}, sparsity=0.9, layers=[0], rounds=3, rng=0)
    for name, net in (("dense", dl.nntrain(nn, x, y)), ("sparse", sparse)):
        dl.save(net, tmp_path / name)
    assert (tmp_path / "dense").stat().st_size > 4 * (tmp_path / "sparse").stat().st_size
    later = dl.nntrain(dl.load(tmp_path / "sparse"), x, y, {"batchsize": 10}, rng=0)
    later = dl.nnapplygrads(dl.nnbp(dl.nnff(later, x, y)))
    np.testing.assert_array_equal(later.W[0] != 0, sparse.mask[0])
    assert (sparse.mask[0].sum(axis=1) == 41).all()
    assert not np.array_equal(later.W[0], sparse.W[0])
