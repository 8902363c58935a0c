"""Every recorded run of the Matlab original, replayed on each backend."""

import re
from dataclasses import replace

import numpy as np
import pytest
from recorded import cases, cell, replay, same

import dltoolbox as dl

BACKENDS = ["numpy", "stand-in", "emulator", pytest.param("cupy", marks=pytest.mark.gpu)]
pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", BACKENDS, indirect=True)]


def each_case(name):
    found = cases(name)
    return pytest.mark.parametrize("c", found.values(), ids=found)


def same_net(nn, theirs):
    same(nn.W, theirs["W"])
    same(nn.vW, theirs["vW"])
    same(nn.p[1:], theirs["p"][1:])
    same(nn.size, theirs["size"])
    same(nn.learningRate, theirs["learningRate"])


@each_case("nn")
def test_nn(c):
    x, y, val_x, val_y = (c[name] for name in ("x", "y", "val_x", "val_y"))
    with replay(c["setup_draws"]) as rng:
        nn = dl.nnsetup(c["sizes"], rng=rng)
    same_net(nn, c["setup"])
    for name, value in c["setup"].items():
        assert isinstance(value, np.ndarray | list) or getattr(nn, name) == value
    nn = replace(nn, **c["settings"])

    with replay(c["step_draws"]) as rng:
        step = dl.nnapplygrads(dl.nnbp(dl.nnff(nn, x, y, rng=rng)))
    same_net(step, c["step"])
    for name in ("a", "e", "L", "dW"):
        same(getattr(step, name), c["step"][name])
    if nn.dropoutFraction:
        same(step.dropOutMask[1:], c["step"]["dropOutMask"][1:])

    with replay(c["train_draws"]) as rng:
        nn = dl.nntrain(nn, x, y, c["opts"], val_x, val_y, rng=rng)
    same_net(nn, c["trained"])
    same(nn.history.L, c["L"])
    same(dl.nnpredict(nn, val_x) + 1, c["labels"])
    er, bad = dl.nntest(nn, val_x, val_y)
    same(er, c["er"])
    same(bad + 1, c["bad"])
    same(dl.nnoutput(nn, val_x), c["outputs"])
    loss = dl.nneval(nn, None, x, y, val_x, val_y)
    for part in ("train", "val"):
        same(getattr(loss, part).e, c["loss"][part]["e"])
        same(getattr(loss, part).e_frac, c["loss"][part]["e_frac"])
        same(getattr(nn.history, part).e[-1], c["loss"][part]["e"])


def same_dbn(dbn, theirs):
    same(dbn.sizes, theirs["sizes"])
    for rbm, recorded in zip(dbn.rbm, cell(theirs["rbm"]), strict=True):
        for name, value in recorded.items():
            same(getattr(rbm, name), value)


@each_case("dbn")
def test_dbn(c):
    dbn = dl.dbnsetup({"sizes": c["sizes"]}, c["x"], c["opts"])
    same_dbn(dbn, c["setup"])
    with replay(c["train_draws"]) as rng:
        dbn = dl.dbntrain(dbn, c["x"], c["opts"], rng=rng)
    same_dbn(dbn, c["trained"])
    logged = [float(number) for number in re.findall(r"is: (\S+)", c["log"])]
    assert [e for rbm in dbn.rbm for e in rbm.errors] == pytest.approx(logged, abs=1e-4)  # Its printed digits.
    same(dl.rbmup(dbn.rbm[0], c["x"]), c["up"])
    same(dl.rbmdown(dbn.rbm[0], c["up"]), c["down"])
    with replay(c["unfold_draws"]) as rng:
        nn = dl.dbnunfoldtonn(dbn, 3, rng=rng)
    same_net(nn, c["unfolded"])
    with replay(c["tune_draws"]) as rng:
        nn = dl.nntrain(nn, c["x"], c["y"], c["opts"], rng=rng)
    same_net(nn, c["tuned"])
    same(nn.history.L, c["L"])


@each_case("sae")
def test_sae(c):
    with replay(c["setup_draws"]) as rng:
        sae = dl.saesetup(c["sizes"], rng=rng)
    for ae, theirs in zip(sae.ae, c["setup"]["ae"], strict=True):
        same_net(ae, theirs)
    sae.ae = [replace(ae, **c["settings"]) for ae in sae.ae]
    with replay(c["train_draws"]) as rng:
        sae = dl.saetrain(sae, c["x"], c["opts"], rng=rng)
    for ae, theirs in zip(sae.ae, c["trained"]["ae"], strict=True):
        same_net(ae, theirs)


def same_cnn(net, theirs, prefix=""):
    for layer, recorded in zip(net.layers, theirs["layers"], strict=True):
        if layer.type == "c":
            kernels = recorded[prefix + "k"]
            maps = [kernels] if len(layer.k) == 1 else kernels
            same(getattr(layer, prefix + "k"), [list(to_each) for to_each in maps])
            same(getattr(layer, prefix + "b"), recorded[prefix + "b"])
    for name in ("ffW", "ffb"):
        same(getattr(net, prefix + name), theirs[prefix + name])


@each_case("cnn")
def test_cnn(c):
    x, y = c["x"].transpose(2, 0, 1), c["y"].T
    with replay(c["setup_draws"]) as rng:
        net = dl.cnnsetup(c["layers"], x, y, rng=rng)
    same_cnn(net, c["setup"])
    step = dl.cnnapplygrads(dl.cnnbp(dl.cnnff(net, x), y), c["opts"])
    same_cnn(step, c["step"])
    same_cnn(step, c["step"], "d")
    for name in ("fv", "o", "e", "L"):
        same(np.transpose(getattr(step, name)), c["step"][name])
    for layer, recorded in zip(step.layers, c["step"]["layers"]):
        same(list(layer.a.transpose(1, 2, 3, 0)), recorded["a"])
    with replay(c["train_draws"]) as rng:
        net = dl.cnntrain(net, x, y, c["opts"], rng=rng)
    same_cnn(net, c["trained"])
    same(net.rL, c["trained"]["rL"])
    er, bad = dl.cnntest(net, x, y)
    same(er, c["er"])
    same(bad + 1, c["bad"])


def test_utilities():
    c = cases("util")
    x = c["x"]
    for name in ("sigm", "tanh_opt", "softmax", "flipall"):
        same(getattr(dl, name)(x), c[name])
    with replay(c["sigmrnd_draws"]) as rng:
        same(dl.sigmrnd(x, rng=rng), c["sigmrnd"])
    for ours, name in zip(dl.zscore(c["x_with_constant"]), ("zscore", "mu", "sigma")):
        same(ours, c[name])
    same(dl.normalize(2 * x, c["mu"][:4], c["sigma"][:4]), c["normalize"])
    same(dl.whiten(x, 0.1), c["whiten"])
    same(dl.expand(x, [2, 3]), c["expand"])
    same(dl.im2patches(c["image"], 3, 3), c["im2patches"])
    same(dl.patches2im(dl.im2patches(c["image"], 2, 3), (6, 9), 2, 3), c["image"])
    same(dl.visualize(c["filters"]), c["visualize"])
    same(dl.visualize(c["wide_filters"], [-3, 3], 2, 3), c["visualize_wide"])
