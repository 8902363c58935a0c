"""Each slip gets a message that names its cure."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import dltoolbox as dl
from dltoolbox.backend import _create

X, Y = np.random.default_rng(0).random((20, 4)), np.eye(2)[[0, 1] * 10]
NET = dl.nnsetup([4, 3, 2], rng=0)
IMAGES = np.zeros((20, 9, 9))
CONV = [{"type": "i"}, {"type": "c", "outputmaps": 2, "kernelsize": 3}]

SLIPS = {
    "transpose it": lambda: dl.nntrain(NET, X.T, Y),
    "one-hot": lambda: dl.nntrain(NET, X, Y.argmax(axis=1)),
    "/ 255": lambda: dl.nnpredict(NET, X.astype(np.uint8)),
    "NaN .* row 7: drop": lambda: dl.nntrain(NET, np.where(np.arange(20)[:, None] == 7, np.nan, X), Y),
    "did you mean 'numepochs'": lambda: dl.nntrain(NET, X, Y, {"numepoch": 2}),
    "did you mean 'learningRate'": lambda: setattr(NET, "learningrate", 1),
    "did you mean 'softmax'": lambda: dl.nnoutput(replace(NET, output="softmx"), X),
    "batchsize must be a whole number": lambda: dl.nntrain(NET, X, Y, {"batchsize": 2.5}),
    "two one-hot columns": lambda: dl.nntest(dl.nnsetup([4, 1]), X, Y[:, 0]),
    "both or neither": lambda: dl.nntrain(NET, X, Y, None, X),
    r"diverged in epoch \d+: lower nn.learningRate": lambda: dl.nntrain(
        replace(NET, output="linear", learningRate=1e3), X, Y, {"numepochs": 50, "batchsize": 2}
    ),
    "softmax over one output": lambda: dl.nntrain(replace(dl.nnsetup([4, 1]), output="softmax"), X, Y[:, 0]),
    "set net.output to 'sigm'": lambda: dl.cnnoutput(
        dl.cnnsetup({"layers": CONV, "output": "softmax"}, IMAGES, Y[:, :1]), IMAGES
    ),
    "use nnoutput": lambda: dl.nnpredict(replace(dl.nnsetup([4, 1]), output="linear"), X),
    "cae.scale .* does not divide": lambda: dl.scaesetup([{"outputmaps": 2, "inputkernel": 3, "scale": 2}], IMAGES),
    "sigmoids need": lambda: dl.scaetrain(dl.scaesetup([{"outputmaps": 2, "inputkernel": 3}], IMAGES), IMAGES - 1),
    "call cae = caeup": lambda: dl.caedown(dl.scaesetup([{"outputmaps": 2, "inputkernel": 3}], IMAGES)[0]),
    "visible='gaussian'": lambda: dl.dbntrain(dl.dbnsetup([3], X), X - 1),
    "same top size": lambda: dl.dbnunfoldpair(dl.dbnsetup([3], X), dl.dbnsetup([2], X)),
    r"call nn = nnff": lambda: dl.nnbp(NET),
    r"layers\[2\] gets maps of 7×7, which its scale 2": lambda: dl.cnnsetup(
        [*CONV, {"type": "s", "scale": 2}], IMAGES, Y
    ),
    r"give x as \(N, H, W\)": lambda: dl.cnnsetup(CONV, IMAGES.T, Y.T),
    "unlike those that cnnsetup saw": lambda: dl.cnnoutput(dl.cnnsetup(CONV, IMAGES, Y), IMAGES[:, 1:]),
    "no such file; check the path": lambda: dl.load("missing.h5"),
    "no Matlab file": lambda: dl.load_mat(__file__),
    "has no ReLU": lambda: dl.save_mat("unwritten.mat", nn=replace(NET, activation_function="relu")),
    "use 'numpy' or 'cupy'": lambda: dl.set_backend("cuda"),
}


@pytest.mark.parametrize("message", SLIPS)
def test_slip(message):
    with pytest.raises((ValueError, TypeError, AttributeError, FileNotFoundError, dl.DivergenceError), match=message):
        SLIPS[message]()


def test_a_missing_gpu_is_no_silent_fall_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    _create.cache_clear()
    with pytest.raises(dl.BackendError, match="pip install 'cupy-cuda12x"):
        dl.set_backend("cupy")
