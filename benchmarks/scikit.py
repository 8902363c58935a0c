"""The cases that scikit-learn has: nets, autoencoders without input masking, and RBMs without momentum."""

import warnings

from sklearn.neural_network import BernoulliRBM, MLPRegressor
from sklearn.pipeline import make_pipeline

from .cases import Case, Work


def prepare(case: Case) -> Work | None:
    warnings.simplefilter("ignore")  # One epoch does not converge.
    if case.family in ("cnn", "cae", "likelihood") or case.variant or (case.family == "sae" and case.predict):
        return None
    x, y = case.data()
    if case.family in ("rbm", "dbn"):
        rbms = [BernoulliRBM(hidden, batch_size=case.batch, n_iter=1) for hidden in case.sizes[1:]]
        model = make_pipeline(*rbms) if len(rbms) > 1 else rbms[0]
        predict = model.transform
    else:
        hidden, y = (case.sizes[1:], x) if case.family == "sae" else (case.sizes[1:-1], y)
        descent = {"solver": "sgd", "momentum": 0.5, "nesterovs_momentum": False, "learning_rate_init": 1e-4}
        activation = "tanh" if case.family == "nn" else "logistic"
        model = MLPRegressor(
            hidden_layer_sizes=hidden, activation=activation, alpha=0, batch_size=case.batch, max_iter=1, **descent
        )
        predict = model.predict
    if case.predict:
        model.fit(x[:100], y[:100])
        return lambda: predict(x)
    return lambda: model.fit(x, y)
