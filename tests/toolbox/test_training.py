"""A short last batch, and training that ruins a model."""

import re
from dataclasses import replace

import numpy as np
import pytest
from toolbox.problems import DIGITS, ONE_HOT, TABLE, TARGET, UNIT_TABLE, bars, explained, stages

import dltoolbox as dl


class InOrder:
    permutation = staticmethod(np.arange)
    random = staticmethod(lambda size, dtype: np.full(size, 0.5, dtype))


IMAGES, BARS = bars(200, 8, 8)
SLOW = {"alpha": 1e-6, "batchsize": 10}
NET = replace(dl.nnsetup([64, 5, 2], rng=0), learningRate=1e-6, momentum=0)
WEIGHTS_AFTER = {
    "nn": lambda x, y: dl.nntrain(NET, x.reshape(-1, 64), y, SLOW, rng=InOrder()).W[0],
    "rbm": lambda x, y: (
        dl.rbmtrain(
            dl.dbnsetup([5], IMAGES.reshape(-1, 64), SLOW, weight_std=1, rng=0).rbm[0],
            x.reshape(-1, 64),
            SLOW,
            rng=InOrder(),
        ).W
    ),
    "cnn": lambda x, y: dl.cnntrain(dl.cnnsetup(stages(2), x, y, rng=0), x, y, SLOW, rng=InOrder()).ffW,
    "cae": lambda x, y: (
        dl.caetrain(
            replace(dl.scaesetup([{"outputmaps": 2, "inputkernel": 3}], x, rng=0)[0], c=np.ones(1)),
            x,
            SLOW,
            rng=InOrder(),
        ).ok
    ),
}


@pytest.mark.parametrize("train", WEIGHTS_AFTER.values(), ids=WEIGHTS_AFTER)
def test_a_left_over_row_weighs_what_any_other_does(backend, train):
    def after(copies):
        rows = [*range(10), *[10] * copies]
        return train(IMAGES[rows].astype(float), BARS[rows])

    np.testing.assert_allclose(10 * (after(1) - after(0)), after(10) - after(0), rtol=1e-4, atol=1e-13)


@pytest.mark.parametrize(("optimizer", "gain"), [("sgd", 1e-6), ("adamw", 0.5)])
def test_a_left_over_row_weighs_as_much_in_the_moments(optimizer, gain):
    nn, x, y = replace(NET, optimizer=optimizer, momentum=0.5), IMAGES[:11].reshape(-1, 64).astype(float), BARS[:11]
    whole, row = (dl.nnbp(dl.nnff(nn, x[rows], y[rows])).dW[1] for rows in (slice(10), slice(10, 11)))
    moment = dl.nntrain(nn, x, y, SLOW, rng=InOrder()).vW[1]
    np.testing.assert_allclose(moment, gain * (0.95 * whole + row / 10), rtol=1e-3)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_momentum_does_not_coast_on_a_left_over_row(optimizer):
    nn, x = replace(NET, optimizer=optimizer, momentum=0.9, learningRate=0.01), IMAGES.reshape(-1, 64)
    even, odd = (dl.nntrain(nn, x[:n], BARS[:n], dl.Opts(5), rng=InOrder()).W[0] for n in (100, 101))
    assert np.linalg.norm(odd - even) < 0.05 * np.linalg.norm(even - nn.W[0])


def advised_rate(error):
    return float(re.search(r"lower \S+ to ([\d.e-]+)", str(error.value))[1])


@pytest.mark.parametrize(("activation", "rate", "epochs"), [("tanh_opt", 2, 1), ("sigm", 5, 30), ("relu", 0.5, 3)])
def test_a_rate_that_ruins_a_regression_is_an_error_whose_cure_works(backend, activation, rate, epochs):
    nn = replace(dl.nnsetup([30, 20, 1], rng=0), activation_function=activation, output="linear", learningRate=rate)
    x, y = 100 * TABLE[:200], 2500 + 100 * TARGET[:200]
    with pytest.raises(dl.DivergenceError, match=r"'adamw' \(or set neither\); scale x .*; scale y") as error:
        dl.nntrain(nn, x, y, dl.Opts(epochs), rng=0)
    nn, x, y = replace(nn, optimizer="adamw", learningRate=advised_rate(error)), dl.zscore(x)[0], dl.zscore(y)[0]
    assert explained(dl.nntrain(nn, x, y, dl.Opts(30, 10), rng=0), x, y) > 0.5
    nn = replace(dl.nnsetup([30, 20, 1], rng=0), activation_function=activation, output="linear")
    assert explained(dl.nntrain(nn, x, y, dl.Opts(30, 10), rng=0), x, y) > 0.9


@pytest.mark.parametrize(
    "fields",
    [
        {"learningRate": 300},
        {"activation_function": "relu", "learningRate": 30},
    ],
    ids=str,
)
def test_a_saturated_classifier_is_an_error_whose_cure_works(fields):
    nn, opts = replace(dl.nnsetup([200, 30, 10], rng=0), **fields), dl.Opts(5, evaluate=False)
    with pytest.raises(dl.DivergenceError) as error:
        dl.nntrain(nn, DIGITS, ONE_HOT, opts, rng=0)
    nn = replace(nn, optimizer="adamw", learningRate=advised_rate(error))
    assert dl.nntest(dl.nntrain(nn, DIGITS, ONE_HOT, opts, rng=0), DIGITS, ONE_HOT)[0] < 0.05


def test_targets_that_a_sigmoid_cannot_reach_are_named():
    with pytest.raises(dl.DivergenceError, match="set the output to 'linear'"):
        dl.nntrain(dl.nnsetup([30, 20, 1], rng=0), UNIT_TABLE, 50 + TARGET, dl.Opts(5), rng=0)


def test_noise_is_no_error_but_a_pattern_without_correlation_is(rng):
    x, y = rng.random((15_000, 784), "float32"), np.eye(10)[rng.integers(10, size=15_000)]
    nn = dl.nntrain(replace(dl.nnsetup([784, 100, 10], rng=0), learningRate=0.1), x, y, rng=0)
    assert dl.nnoutput(nn, x).std(axis=0).mean() < 0.02

    x = rng.random((2000, 2))
    nn = dl.nnsetup([2, 20, 1], rng=0)
    nn.W[1][:] = [-12] + [0] * 20
    with pytest.raises(dl.DivergenceError, match="no longer depends"):
        dl.nntrain(nn, x, (x[:, 0] > 0.5) ^ (x[:, 1] > 0.5), dl.Opts(5), rng=0)


def test_a_saturated_cnn_is_an_error_whose_cure_works():
    x, y = bars(200, 64, 64)
    net, opts = dl.cnnsetup(stages(6), x, y, rng=0), dl.Opts(10, 20)
    with pytest.raises(dl.DivergenceError, match="saturated") as error:
        dl.cnntrain(net, x, y, opts, rng=0)
    net = dl.cnntrain(replace(net, optimizer="adamw"), x, y, replace(opts, alpha=advised_rate(error)), rng=0)
    assert dl.cnntest(net, x, y)[0] < 0.05


def test_autoencoders_learn_where_the_originals_rate_ruins_them():
    x, sae, opts = np.tile(DIGITS, 4), dl.saesetup([800, 100, 20], rng=0), dl.Opts(4, evaluate=False)
    with pytest.raises(dl.DivergenceError):
        dl.saetrain(dl.SAE([replace(sae.ae[0], learningRate=2)]), x, opts, rng=0)
    assert explained(dl.saetrain(sae, x, opts, rng=0).ae[0], x, x) > 0.7


def test_a_saturated_rbm_is_an_error_unless_its_rate_was_never_set():
    x, opts = UNIT_TABLE, dl.Opts(10, 10)
    with pytest.raises(dl.DivergenceError, match=r"lower rbm\.alpha to 0\.1"):
        dl.dbntrain(dl.dbnsetup([100], x, {"alpha": 3}), x, opts, rng=0)
    opts.alpha *= 3
    assert dl.dbntrain(dl.dbnsetup([100], x, opts), x, opts, rng=0).rbm[0].alpha == pytest.approx(0.3)


@pytest.mark.parametrize("output", ["sigm", "softmax", "linear"])
@pytest.mark.parametrize("activation", ["sigm", "tanh_opt", "relu"])
def test_short_slow_and_converged_runs_are_no_error(activation, output):
    nn = replace(dl.nnsetup([200, 30, 10], rng=0), activation_function=activation, output=output)
    dl.nntrain(nn, DIGITS[:100], ONE_HOT[:100], rng=0)
    dl.nntrain(nn, DIGITS[:1], ONE_HOT[:1], rng=0)
    dl.nntrain(replace(nn, learningRate=1e-9), 255 * DIGITS, ONE_HOT, dl.Opts(5, evaluate=False), rng=0)
    nn.learningRate /= 2
    for _ in range(3):
        nn = dl.nntrain(nn, DIGITS, ONE_HOT, dl.Opts(10, evaluate=False), rng=0)
    assert dl.nntest(nn, DIGITS, ONE_HOT)[0] < 0.25


@pytest.mark.parametrize("output", ["sigm", "linear"])
@pytest.mark.parametrize("y", [0 * TARGET, 1 + 0 * TARGET, TARGET > 3], ids=["zero", "one", "rare"])
def test_constant_and_rare_targets_are_no_error(output, y):
    nn = replace(dl.nnsetup([30, 20, 1], rng=0), output=output, optimizer="adamw")
    nn = dl.nntrain(nn, UNIT_TABLE, y, dl.Opts(10), rng=0)
    assert nn.history.train.e[-1] < 0.005
