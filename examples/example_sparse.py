"""A 784-100-10 net with nine in ten of its first layer's weights removed, beside a dense one trained as long."""

from digits import Digits

from dltoolbox import Opts, nnsetup, nnsparsify, nntest, nntrain

data = Digits(__doc__)
nn = nnsetup([784, 100, 10], activation_function="relu", rng=0)
nn.output, nn.learningRate, nn.schedule = "softmax", 0.4, "onecycle"
nn.weightPenaltyL2 = 2e-4  # Useless weights then shrink, and are the first to go.

dense = nntrain(nn, data.train_x, data.train_y, Opts(numepochs=30, evaluate=False), rng=0)
opts = Opts(numepochs=2, evaluate=False)
sparse = nnsparsify(nn, data.train_x, data.train_y, opts, sparsity=0.9, layers=[0], rounds=14, rng=0)
for name, net in (("Dense", dense), ("Sparse", sparse)):
    er, bad = nntest(net, data.test_x, data.test_y)
    print(f"{name}: {er:.2%} test error with {(net.W[0] != 0).sum():,} first-layer weights")
data.save_filters(sparse.W[0][:, 1:].T, "sparse_filters")
