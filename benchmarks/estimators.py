"""The scikit-learn estimators beside scikit-learn's own, all at their defaults, on its bundled data sets."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from .timing import duration, header, row

_CLASSIFICATION, _REGRESSION = ("iris", "wine", "breast_cancer", "digits"), ("diabetes", "linnerud")


def compare(args: Namespace) -> None:
    """Accuracy or R², and the time of a fit, over two shuffled 5-fold cross-validations.

    The MLPs get standardised inputs, without which they do worse; ours get the data as it is.
    """
    from sklearn import datasets
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import RepeatedKFold, cross_validate
    from sklearn.neural_network import BernoulliRBM, MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from dltoolbox.estimators import DBNTransformer, NNClassifier, NNRegressor

    def line(name: str, x: np.ndarray, y: np.ndarray, *models: Any) -> None:
        folds = RepeatedKFold(n_splits=5, n_repeats=2, random_state=100)
        own, peer = (cross_validate(model, x, y, cv=folds) for model in models)
        seconds, scores = own["fit_time"].mean(), (f"{found['test_score'].mean():.3f}" for found in (own, peer))
        row([name, *scores, duration(seconds), f"{peer['fit_time'].mean() / seconds:.1f}×"])

    warnings.simplefilter("ignore")  # The MLPs often stop before they converge.
    header("data", "our score", "scikit-learn's", "our fit", "scikit-learn's")
    for name in _CLASSIFICATION + _REGRESSION:
        own, peer = (NNRegressor, MLPRegressor) if name in _REGRESSION else (NNClassifier, MLPClassifier)
        data = getattr(datasets, f"load_{name}")(return_X_y=True)
        line(name, *data, own(random_state=0), make_pipeline(StandardScaler(), peer(random_state=0)))

    x, y = datasets.load_digits(return_X_y=True)
    features = DBNTransformer(random_state=0), BernoulliRBM(100, random_state=0)
    line("digits: 100 RBM features, then ridge", x / 16, y, *(make_pipeline(f, RidgeClassifier()) for f in features))
