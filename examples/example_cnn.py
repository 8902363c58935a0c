"""The original's 6c-2s-12c-2s demo (test_example_CNN.m)."""

import numpy as np
from digits import Digits

from dltoolbox import History, Opts, cnnsetup, cnntest, cnntrain, plot_history

data, rng = Digits(__doc__), np.random.default_rng(0)
train_x, test_x = (x.reshape(-1, 28, 28).transpose(0, 2, 1) for x in (data.train_x, data.test_x))

layers = [
    {"type": "i"},
    {"type": "c", "outputmaps": 6, "kernelsize": 5},
    {"type": "s", "scale": 2},
    {"type": "c", "outputmaps": 12, "kernelsize": 5},
    {"type": "s", "scale": 2},
]
cnn = cnnsetup(layers, train_x, data.train_y, rng=rng)
cnn = cnntrain(cnn, train_x, data.train_y, Opts(alpha=1, batchsize=50, numepochs=data.epoch), rng=rng)
er, bad = cnntest(cnn, test_x, data.test_y)
print(f"CNN: {er:.2%} test error")
data.save(plot_history(History(cnn.rL)), "cnn_loss")
