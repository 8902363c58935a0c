"""What the user never set suits the model, and what the user set is obeyed."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat, savemat
from toolbox.problems import DIGITS, ONE_HOT, TABLE, TARGET, UNIT_TABLE, bars, explained, stages

import dltoolbox as dl


def settings(nn):
    return nn.optimizer, nn.learningRate, nn.momentum


@pytest.mark.parametrize("activation", ["relu", "softplus"])
@pytest.mark.parametrize("output", ["sigm", "softmax", "linear"])
@pytest.mark.parametrize(("hidden", "scale"), [([50], 1), ([200, 200, 200], 1), ([50], 255)])
def test_unbounded_units_set_as_a_field_learn(activation, output, hidden, scale):
    nn = dl.nnsetup([200, *hidden, 10], rng=0)
    nn.activation_function, nn.output = activation, output
    nn = dl.nntrain(nn, scale * DIGITS[:2500], ONE_HOT[:2500], dl.Opts(5, evaluate=False), rng=0)
    assert dl.nntest(nn, scale * DIGITS[2500:], ONE_HOT[2500:])[0] < 0.05


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("y", [TARGET, 2500 + 100 * TARGET, 1e-4 * TARGET], ids=["unit", "large", "small"])
def test_an_unfolded_dbn_learns_a_regression(visible, y):
    x, opts = dl.zscore(TABLE)[0] if visible == "gaussian" else UNIT_TABLE, dl.Opts(10, evaluate=False)
    dbn = dl.dbntrain(dl.dbnsetup([100, 100], x[:2500], opts, visible=visible, rng=0), x[:2500], opts, rng=0)
    nn = dl.dbnunfoldtonn(dbn, 1, rng=0)
    nn.output = "linear"
    assert explained(dl.nntrain(nn, x[:2500], y[:2500], opts, rng=0), x[2500:], y[2500:]) > 0.95


@pytest.mark.parametrize("output", ["sigm", "softmax", "linear"])
def test_a_relu_cnn_learns(backend, output):
    x, y = bars(300, 16, 16)
    net = dl.cnnsetup(stages(4), x, y, rng=0)
    net.layers[1].activation, net.output = "relu", output
    assert dl.cnntest(dl.cnntrain(net, x, y, dl.Opts(4, 20), rng=0), x, y)[0] < 0.05


def test_a_field_gives_what_the_argument_gives_and_spares_the_users_weights():
    nn, direct = dl.nnsetup([9, 8, 7, 3], rng=0), dl.nnsetup([9, 8, 7, 3], activation_function="relu", rng=0)
    nn.W[1][2, 2] = 0.5
    relu = replace(dl.to_device(nn, np.float32), activation_function="relu")
    np.testing.assert_allclose(relu.W[0], direct.W[0], rtol=1e-6)
    np.testing.assert_allclose(relu.W[1], nn.W[1], rtol=1e-6)
    assert settings(relu) == settings(direct) == ("adamw", 0.01 / 6, 0.9)
    assert settings(nn) == settings(replace(relu, activation_function="sigm")) == ("sgd", 2, 0.5)


def test_what_was_set_is_obeyed_in_any_order():
    nn = dl.nnsetup([30, 8, 1], rng=0)
    assert settings(replace(replace(nn, learningRate=2), output="linear")) == ("sgd", 2, 0.5)
    assert settings(replace(replace(nn, output="linear"), learningRate=2)) == ("sgd", 2, 0.5)
    assert settings(replace(nn, output="linear", momentum=0.5)) == ("adamw", 0.01, 0.5)
    assert settings(replace(nn, output="linear", optimizer="sgd")) == ("sgd", 0.05, 0.5)
    assert settings(replace(nn, optimizer="adamw")) == ("adamw", 0.01, 0.9)

    nn, x, y = replace(nn, output="linear", learningRate=0.01), TABLE[:50], TARGET[:50]
    step = dl.nnbp(dl.nnff(nn, x, y)).dW[1]
    np.testing.assert_allclose(dl.nntrain(nn, x, y).W[1], nn.W[1] - 0.01 * step)


def test_a_rate_that_is_scaled_or_set_later_stays_with_its_optimiser():
    nn = replace(dl.nnsetup([30, 8, 1], rng=0), output="linear", scaling_learningRate=0.5)
    nn.learningRate /= 2
    assert settings(nn) == ("adamw", 0.005, 0.9)
    nn = dl.nntrain(nn, TABLE, TARGET, rng=0)
    assert settings(nn) == ("adamw", 0.0025, 0.9)
    assert settings(replace(nn, learningRate=0.001)) == ("adamw", 0.001, 0.9)


def test_a_default_from_elsewhere_counts_as_set():
    nn, other = dl.nnsetup([3, 2]), replace(dl.nnsetup([3, 2]), output="linear")
    nn.learningRate = dl.Opts().alpha
    assert settings(nn) == ("sgd", 1, 0.5)
    nn.optimizer, nn.learningRate = other.optimizer, other.learningRate
    assert settings(nn) == settings(other)


def through(how, model, folder):
    if how == "save":
        dl.save(model, folder / "m.h5")
        return dl.load(folder / "m.h5")
    if how == "mat":
        dl.save_mat(folder / "m.mat", m=model)
        return dl.load_mat(folder / "m.mat", "m")
    return copy.deepcopy(model) if how == "deepcopy" else pickle.loads(pickle.dumps(model))


each_copy = pytest.mark.parametrize("how", ["save", "mat", "deepcopy", "pickle"])


@each_copy
@pytest.mark.parametrize(
    "chosen",
    [{}, {"learningRate": 2}, {"momentum": 0.5}, {"optimizer": "sgd"}, {"optimizer": "adamw"}, {"output": "linear"}],
    ids=str,
)
def test_a_copy_knows_what_was_set(how, chosen, tmp_path):
    nn = replace(dl.nnsetup([30, 8, 2], rng=0), **chosen)
    given, copied = (replace(net, activation_function="relu") for net in (nn, through(how, nn, tmp_path)))
    assert settings(copied) == settings(given)
    np.testing.assert_array_equal(copied.W[0], given.W[0])


@each_copy
@pytest.mark.parametrize(("opts", "alpha"), [(dl.Opts(), 0.001), (dl.Opts(alpha=1), 1)])
def test_a_copy_knows_whether_alpha_was_set(how, opts, alpha, tmp_path):
    rbm = dl.dbnsetup([3], TABLE, through(how, opts, tmp_path)).rbm[0]
    assert replace(through(how, rbm, tmp_path), visible="gaussian").alpha == alpha


def test_a_rate_changed_in_matlab_is_obeyed(tmp_path):
    dl.save_mat(tmp_path / "m.mat", nn=replace(dl.nnsetup([4, 2]), output="linear"))
    nn = loadmat(tmp_path / "m.mat")["nn"]
    nn[0, 0]["learningRate"] = np.array([[0.3]])
    savemat(tmp_path / "m.mat", {"nn": nn})
    assert settings(dl.load_mat(tmp_path / "m.mat", "nn")) == ("sgd", 0.3, 0.5)


@pytest.mark.parametrize("fields", [{"mean_field": True}, {"visible": "gaussian"}, {"persistent": True}], ids=str)
def test_an_rbm_changed_after_setup_learns_distinct_units(backend, fields):
    x = 3 * DIGITS + 5 if "visible" in fields else DIGITS
    rbm = dl.rbmtrain(replace(dl.dbnsetup([50], x).rbm[0], **fields), x, dl.Opts(8, 10), rng=0)
    assert np.linalg.matrix_rank(rbm.W, tol=0.02 * np.linalg.norm(rbm.W, 2)) >= 9
    assert ((dl.rbmdown(rbm, dl.rbmup(rbm, x)) - x) ** 2).mean() < 0.9 * x.var(axis=0).mean()
