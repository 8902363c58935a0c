"""A convolutional autoencoder (caeexamples.m), and a CNN that starts from its kernels."""

import numpy as np
from digits import Digits
from matplotlib import pyplot

from dltoolbox import Opts, caedown, caeup, cnnsetup, cnntest, cnntrain, scaesetup, scaetrain

data, rng = Digits(__doc__), np.random.default_rng(0)
train_x, test_x = data.train_x.reshape(-1, 28, 28), data.test_x.reshape(-1, 28, 28)

scae = scaesetup([{"outputmaps": 10, "inputkernel": 5, "scale": 2, "noise": 0.2}], train_x, rng=rng)
(cae,) = scaetrain(scae, train_x[:10_000], Opts(numepochs=2, batchsize=20), rng=rng)
data.save_filters(cae.ik[0].reshape(10, 25).T, "cae_kernels")

figure, axes = pyplot.subplots(2, figsize=(8, 2.4), layout="constrained")
shown = {"digits": test_x[:10], "reconstructions": caedown(caeup(cae, test_x[:10])).o[:, 0]}
for ax, (title, images) in zip(axes, shown.items()):
    ax.imshow(np.hstack(images), cmap="gray", vmin=0, vmax=1)
    ax.set(title=title, xticks=[], yticks=[])
data.save(figure, "cae_reconstructions")

# With few labels, kernels learnt without any give a head start.
x, y = train_x[:1000], data.train_y[:1000]
layers = [{"type": "i"}, {"type": "c", "outputmaps": 10, "kernelsize": 5}, {"type": "s", "scale": 2, "pool": "max"}]
for start in ("random", "the autoencoder's"):
    cnn = cnnsetup({"layers": layers, "output": "softmax", "optimizer": "adamw"}, x, y, rng=0)
    if start != "random":
        cnn.layers[1].k, cnn.layers[1].b = cae.ik, cae.b
    cnn = cnntrain(cnn, x, y, Opts(numepochs=15, batchsize=20), rng=0)
    er, bad = cnntest(cnn, test_x, data.test_y)
    print(f"CNN from {start} kernels: {er:.2%} test error")
