"""The cases in dltoolbox, through its public functions, with their checks and copies."""

import dltoolbox as dl

from .cases import Case, Work


def prepare(case: Case, epoch_count: int = 1) -> Work:
    (x, y), sizes = dl.to_device(list(case.data())), case.sizes
    opts = dl.Opts(epoch_count, case.batch, momentum=0.5, alpha=0.1, evaluate=False)
    if case.family == "likelihood":
        rbm = dl.dbnsetup(sizes[1:], x, weight_std=0.01, rng=0).rbm[0]
        return lambda: dl.rbmloglikelihood(rbm, x[:1], steps=case.samples, chains=case.batch, rng=0)
    if case.family == "cae":
        model = dl.scaesetup([{"outputmaps": sizes[1], "inputkernel": 5, "scale": 2}], x, rng=0)
        train, predict, data, opts.alpha = dl.scaetrain, dl.scaefeatures, (x,), 1e-3
    elif case.family == "cnn":
        pooling = {"type": "s", "scale": 2 if case.scale == (2, 2) else case.scale}
        stages = [({"type": "c", "outputmaps": maps, "kernelsize": 5}, pooling) for maps in sizes[1:]]
        model = dl.cnnsetup([{"type": "i"}, *(layer for stage in stages for layer in stage)], x, y, rng=0)
        train, predict, data = dl.cnntrain, dl.cnnoutput, (x, y)
    elif case.family in ("rbm", "dbn"):
        model, train, predict, data = dl.dbnsetup(sizes[1:], x, opts), dl.dbntrain, dl.dbnfeatures, (x,)
    elif case.family == "sae":
        model, train, predict, data = dl.saesetup(sizes, rng=0), dl.saetrain, dl.saefeatures, (x,)
        model.ae[0].activation_function, model.ae[0].learningRate, model.ae[0].inputZeroMaskedFraction = (
            "sigm",
            0.1,
            0.5,
        )
    else:
        model, train, predict, data = dl.nnsetup(sizes, rng=0), dl.nntrain, dl.nnoutput, (x, y)
        model.activation_function, model.learningRate = case.variant or "tanh_opt", 0.1
        if case.family == "dedis":
            model.activation_function, model.output, model.learningRate = "sigm", "linear", 1e-4
    model = dl.to_device(model, case.dtype)
    if case.predict:
        return (lambda: predict(model, x).get()) if hasattr(x, "get") else lambda: predict(model, x)
    return lambda: train(model, *data, opts, rng=0)
