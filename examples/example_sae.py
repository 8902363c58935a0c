"""The original's denoising autoencoder demo (test_example_SAE.m)."""

import numpy as np
from digits import Digits

from dltoolbox import Opts, nnsetup, nntest, nntrain, saesetup, saetrain

data, rng = Digits(__doc__), np.random.default_rng(0)
opts = Opts(numepochs=data.epoch, batchsize=100)

sae = saesetup([784, 100], rng=rng)
sae.ae[0].activation_function = "sigm"
sae.ae[0].learningRate = 1
sae.ae[0].inputZeroMaskedFraction = 0.5
sae = saetrain(sae, data.train_x, opts, rng=rng)
data.save_filters(sae.ae[0].W[0][:, 1:].T, "sae_filters")

nn = nnsetup([784, 100, 10], rng=rng)
nn.activation_function = "sigm"
nn.learningRate = 1
nn.W[0] = sae.ae[0].W[0]
# From the original's large random weights, the first steps often push a digit's output flat to 0, where it stays.
nn.W[1][:] = 0
nn = nntrain(nn, data.train_x, data.train_y, opts, rng=rng)
er, bad = nntest(nn, data.test_x, data.test_y)
print(f"SAE: {er:.2%} test error")
