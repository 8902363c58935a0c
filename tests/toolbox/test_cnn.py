from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import convolve2d

import dltoolbox as dl


def conv(maps, size, activation="sigm"):
    return {"type": "c", "outputmaps": maps, "kernelsize": size, "activation": activation}


def pool(scale, kind="mean"):
    return {"type": "s", "scale": scale, "pool": kind}


def problem(rng, layers, shape, **settings):
    x, y = rng.random(shape), np.eye(3)[rng.integers(3, size=shape[0])]
    return dl.cnnsetup({"layers": [{"type": "i"}, *layers], **settings}, x, y, rng=rng), x, y


@pytest.mark.parametrize(
    ("layers", "shape", "output"),
    [
        ([conv(2, 3), pool(2), conv(2, 2)], (4, 8, 10), "sigm"),
        ([conv(2, 2), conv(2, 2), pool(2), pool(2)], (1, 6, 6), "sigm"),
        ([conv(2, 3, "softplus"), pool((2, 3)), conv(2, 1), pool((1, 2), "max")], (3, 6, 14), "softmax"),
        ([pool(2, "max"), conv(2, 1, "tanh_opt")], (3, 4, 4), "linear"),
        ([conv(2, (2, 3), "relu"), pool(3, "max"), conv(2, (2, 1), "relu")], (3, 3, 7, 8), "softmax"),
    ],
)
def test_gradients(backend, rng, layers, shape, output):
    net, x, y = problem(rng, layers, shape, output=output)
    for layer in net.layers:
        layer.b = None if layer.b is None else layer.b + 0.05  # Away from ReLU's corner.
    net = dl.cnnbp(dl.cnnff(net, x), y)
    dl.cnnnumgradcheck(net, x, y)
    net.dffb[1] += 1e-7
    with pytest.raises(AssertionError, match="dffb"):
        dl.cnnnumgradcheck(net, x, y)


@pytest.mark.parametrize("kind", ["mean", "max"])
def test_rectangular_pooling(backend, rng, kind):
    net, x, _ = problem(rng, [pool((3, 2), kind)], (2, 6, 8))
    expected = getattr(x.reshape(2, 1, 2, 3, 4, 2), kind)(axis=(3, 5))
    np.testing.assert_allclose(dl.cnnff(net, x).layers[1].a, expected)


def test_a_tied_maximum_passes_its_gradient_once(rng):
    net, x, y = problem(rng, [conv(2, 3), pool(2, "max")], (2, 6, 6))
    flat = np.ones_like(x)
    by_mean = replace(net, layers=[*net.layers[:2], replace(net.layers[2], pool="mean")])
    np.testing.assert_allclose(*(dl.cnnbp(dl.cnnff(n, flat), y).layers[1].dk for n in (net, by_mean)))


def test_colour_and_rectangular_kernels_are_true_convolutions(backend, rng):
    net, x, _ = problem(rng, [conv(2, (2, 4), "relu")], (2, 3, 5, 7))
    expected = sum(convolve2d(x[1, i], net.layers[1].k[i][1], "valid") for i in range(3)).clip(0)
    np.testing.assert_allclose(dl.cnnff(net, x).layers[1].a[1, 1], expected, atol=1e-14)


@pytest.mark.parametrize("shape", [(5, 6, 6), (5, 3, 6, 6)])
def test_one_image_is_a_batch_of_one(backend, rng, shape):
    net, x, _ = problem(rng, [conv(2, 3), pool(2)], shape)
    np.testing.assert_allclose(dl.cnnoutput(net, x[2]), dl.cnnoutput(net, x)[2:3])
    assert dl.cnnpredict(net, x[2]).shape == (1,)


@pytest.mark.parametrize(("optimizer", "dtype"), [("sgd", np.float32), ("sgd", np.float64), ("adamw", np.float64)])
def test_a_batch_cut_into_chunks_takes_the_same_step(backend, two_threads, rng, optimizer, dtype):
    net, x, y = problem(rng, [conv(11, 3), pool(3), conv(3, 2)], (67, 35, 29), optimizer=optimizer)
    opts = {"alpha": 0.01, "batchsize": 67}
    whole, chunked = (
        dl.cnnapplygrads(dl.cnnbp(dl.cnnff(net, x), y), opts),
        dl.cnntrain(net, x.astype(dtype), y, opts),
    )
    np.testing.assert_allclose(
        chunked.layers[1].k, whole.layers[1].k, rtol=0, atol=1e-7 if dtype == np.float32 else 1e-10
    )
