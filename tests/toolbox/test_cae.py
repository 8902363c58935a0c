import numpy as np
import pytest
from scipy.signal import convolve2d
from scipy.special import expit
from toolbox.problems import bars, stages

import dltoolbox as dl


@pytest.mark.parametrize(
    ("shape", "kernel", "scale"), [((3, 6, 6), 3, 2), ((2, 3, 5, 4), (2, 3), (3, 2)), ((1, 4, 4), [1, 2, 2], [1, 1, 1])]
)
def test_gradients(backend, rng, shape, kernel, scale):
    x = rng.random(shape)
    (cae,) = dl.scaesetup([{"outputmaps": 2, "inputkernel": kernel, "scale": scale}], x, rng=rng)
    dl.caenumgradcheck(cae, x, rng.random(shape))


def test_the_model_is_a_full_convolution_a_maximum_in_place_and_a_valid_convolution(backend, rng):
    x = rng.random((2, 2, 6, 5))
    (cae,) = dl.scaesetup([{"outputmaps": 3, "inputkernel": (3, 2), "scale": 2}], x, rng=rng)
    cae.b, cae.c = rng.standard_normal(3), rng.standard_normal(2)
    a = np.array([expit(sum(convolve2d(x[1, i], cae.ik[i][j], "full") for i in range(2)) + cae.b[j]) for j in range(3)])
    pooled = a.reshape(3, 4, 2, 3, 2).max(axis=(2, 4))
    a *= a == dl.expand(pooled, [1, 2, 2])
    o = [expit(sum(convolve2d(a[j], cae.ok[i][j], "valid") for j in range(3)) + cae.c[i]) for i in range(2)]
    seen = dl.caedown(dl.caeup(cae, x))
    np.testing.assert_allclose(seen.a[1], a)
    np.testing.assert_allclose(seen.o[1], o)
    np.testing.assert_allclose(dl.scaefeatures([cae], x)[1], pooled)


def test_a_stack_learns_at_its_defaults_and_starts_a_cnn():
    x, y = bars(400, 16, 16)
    layers = [{"outputmaps": n, "inputkernel": 5, "scale": 2} for n in (4, 6)]
    scae = dl.scaetrain(dl.scaesetup(layers, x, rng=0), x, dl.Opts(8, 20), rng=0)
    for cae, inputs in zip(scae, (x[:, None], dl.scaefeatures(scae[:1], x))):
        assert ((dl.caedown(dl.caeup(cae, inputs)).o - inputs) ** 2).mean() < 0.6 * inputs.var(axis=(0, 2, 3)).mean()

    net = dl.cnnsetup(stages(4), x, y, rng=0)
    net.layers[1].k, net.layers[1].b = scae[0].ik, scae[0].b
    inside = dl.caeup(scae[0], x).a[:, :, 4:-4, 4:-4]
    np.testing.assert_allclose(dl.cnnff(net, x).layers[1].a[inside > 0.25], inside[inside > 0.25], atol=1e-5)
