"""The original's six feed-forward demos (test_example_NN.m)."""

import numpy as np
from digits import Digits

from dltoolbox import Opts, nnsetup, nntest, nntrain, normalize, plot_history, zscore

data = Digits(__doc__)
train_x, mu, sigma = zscore(data.train_x)
train_y, test_x, test_y = data.train_y, normalize(data.test_x, mu, sigma), data.test_y

variants = {
    "NN 1, plain": {},
    "NN 2, weight decay": {"weightPenaltyL2": 1e-4},
    "NN 3, dropout": {"dropoutFraction": 0.5},
    "NN 4, sigmoid": {"activation_function": "sigm", "learningRate": 1},
}
for name, settings in variants.items():
    rng = np.random.default_rng(0)
    nn = nnsetup([784, 100, 10], rng=rng)
    for field, value in settings.items():
        setattr(nn, field, value)
    nn = nntrain(nn, train_x, train_y, Opts(numepochs=data.epoch, batchsize=100), rng=rng)
    er, bad = nntest(nn, test_x, test_y)
    print(f"{name}: {er:.2%} test error")

held = len(train_x) // 6
splits = {
    "NN 5, softmax": (train_x, train_y, None, None),
    "NN 6, validated": (train_x[held:], train_y[held:], train_x[:held], train_y[:held]),
}
for name, (x, y, val_x, val_y) in splits.items():
    rng = np.random.default_rng(0)
    nn = nnsetup([784, 20, 10], rng=rng)
    nn.output = "softmax"
    nn = nntrain(nn, x, y, Opts(numepochs=5 * data.epoch, batchsize=1000, plot=True), val_x, val_y, rng=rng)
    er, bad = nntest(nn, test_x, test_y)
    print(f"{name}: {er:.2%} test error")
    data.save(plot_history(nn.history), f"nn{name[3]}_curves")
