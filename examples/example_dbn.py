"""The original's two deep belief net demos (test_example_DBN.m)."""

import numpy as np
from digits import Digits

from dltoolbox import Opts, dbnsetup, dbntrain, dbnunfoldtonn, nntest, nntrain

data, rng = Digits(__doc__), np.random.default_rng(0)
opts = Opts(numepochs=data.epoch, batchsize=100, momentum=0, alpha=1)

# One RBM of 100 units, and what it learns.
dbn = dbnsetup([100], data.train_x, opts)
dbn = dbntrain(dbn, data.train_x, opts, rng=rng)
data.save_filters(dbn.rbm[0].W.T, "dbn_filters")

# Two RBMs, as the start of a classifier.
dbn = dbnsetup([100, 100], data.train_x, opts)
dbn = dbntrain(dbn, data.train_x, opts, rng=rng)
nn = dbnunfoldtonn(dbn, 10, rng=rng)
nn = nntrain(nn, data.train_x, data.train_y, opts, rng=rng)
er, bad = nntest(nn, data.test_x, data.test_y)
print(f"DBN 2: {er:.2%} test error")
