"""Tiny trainings that cover each family and each option of a training step."""

from dataclasses import replace

import numpy as np
import pytest

import dltoolbox as dl

OPTS = dl.Opts(numepochs=2, batchsize=7, alpha=0.05, momentum=0.5)
CONVOLUTION = {"type": "c", "outputmaps": 3, "kernelsize": 3}
CNN_LAYERS = [{"type": "i"}, CONVOLUTION, {"type": "s", "scale": 2}, {"type": "c", "outputmaps": 2, "kernelsize": 2}]
MAX_POOL_LAYERS = [{"type": "i"}, CONVOLUTION | {"activation": "relu"}, {"type": "s", "scale": (2, 1), "pool": "max"}]


def create_dataset(dtype=np.float64, row_count=45):
    rng = np.random.default_rng(1)
    return rng.random((row_count, 36)).astype(dtype), np.eye(3, dtype=dtype)[rng.integers(3, size=row_count)]


def create_nn_trainer(sparsity=0, **settings):
    def train_model(x, y, rng):
        nn = replace(dl.nnsetup([36, 17, 9, 3], rng=0), **settings)
        return dl.nntrain(dl.nnprune(nn, sparsity) if sparsity else nn, x, y, OPTS, rng=rng)

    return train_model


def create_rbm_trainer(**settings):
    def train_model(x, y, rng):
        rbm = dl.dbnsetup([9], x, OPTS).rbm[0]
        weights = np.random.default_rng(0).normal(0, 0.1, rbm.W.shape)
        return dl.rbmtrain(replace(rbm, W=weights, **settings), x, OPTS, rng=rng)

    return train_model


def create_cnn_trainer(layers, **settings):
    def train_model(x, y, rng):
        images = x.reshape(-1, 6, 6)
        return dl.cnntrain(replace(dl.cnnsetup(layers, images, y, rng=0), **settings), images, y, OPTS, rng=rng)

    return train_model


def create_cae_trainer(noise):
    def train_model(x, y, rng):
        images = x.reshape(-1, 2, 3, 6)
        layer = {"outputmaps": 3, "inputkernel": (2, 3), "scale": 2, "noise": noise}
        return dl.scaetrain(dl.scaesetup([layer], images, rng=0), images, OPTS, rng=rng)

    return train_model


DETERMINISTIC_TRAINERS = {
    "sgd": create_nn_trainer(learningRate=0.3, scaling_learningRate=0.9),
    "softmax": create_nn_trainer(output="softmax", learningRate=0.3, weightPenaltyL2=0.01),
    "sparsity penalty": create_nn_trainer(activation_function="sigm", nonSparsityPenalty=0.1, schedule="onecycle"),
    "adamw": create_nn_trainer(activation_function="relu", output="linear", schedule="onecycle", weightPenaltyL2=0.1),
    "pruned huber": create_nn_trainer(0.5, activation_function="softplus", output="linear", huberDelta=0.3),
    "cnn": create_cnn_trainer(CNN_LAYERS),
    "max-pooling cnn": create_cnn_trainer(MAX_POOL_LAYERS, output="softmax", optimizer="adamw", schedule="onecycle"),
    "cae": create_cae_trainer(noise=0),
}
STOCHASTIC_TRAINERS = {
    "dropout": create_nn_trainer(learningRate=0.3, dropoutFraction=0.3, inputZeroMaskedFraction=0.5),
    "rbm": create_rbm_trainer(),
    "persistent rbm": create_rbm_trainer(persistent=True, cd_steps=2, weightPenaltyL2=0.1),
    "mean-field rbm": create_rbm_trainer(mean_field=True, visible="gaussian"),
    "denoising cae": create_cae_trainer(noise=0.2),
}
ALL_TRAINERS = DETERMINISTIC_TRAINERS | STOCHASTIC_TRAINERS | {"gaussian rbm": create_rbm_trainer(visible="gaussian")}


def for_each_trainer(trainers):
    return pytest.mark.parametrize("train_model", trainers.values(), ids=trainers)
