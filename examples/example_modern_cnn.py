"""A CNN with what the original lacks: ReLU, max-pooling, a softmax output, AdamW and a one-cycle rate."""

import numpy as np
from digits import Digits

from dltoolbox import Opts, cnnsetup, cnntest, cnntrain

data, rng = Digits(__doc__), np.random.default_rng(0)
train_x, test_x = data.train_x.reshape(-1, 28, 28), data.test_x.reshape(-1, 28, 28)

layers = [
    {"type": "i"},
    {"type": "c", "outputmaps": 16, "kernelsize": 5, "activation": "relu"},
    {"type": "s", "scale": 2, "pool": "max"},
    {"type": "c", "outputmaps": 32, "kernelsize": 5, "activation": "relu"},
    {"type": "s", "scale": 2, "pool": "max"},
]
cnn = cnnsetup(layers, train_x, data.train_y, rng=rng)
cnn.output, cnn.optimizer, cnn.schedule = "softmax", "adamw", "onecycle"
cnn = cnntrain(cnn, train_x, data.train_y, Opts(alpha=0.005, batchsize=64, numepochs=3), rng=rng)
er, bad = cnntest(cnn, test_x, data.test_y)
print(f"Modern CNN: {er:.2%} test error")
data.save_filters(cnn.layers[1].k[0].reshape(16, 25).T, "modern_cnn_filters")
