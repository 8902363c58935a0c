"""scikit-learn estimators. They scale their own inputs and targets, and size their training to the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("the estimators need scikit-learn 1.6 or later: pip install -U scikit-learn") from error

from . import checks
from .dbn import DBN, dbnfeatures, dbnsetup, dbntrain
from .nn import nnoutput, nnsetup, nntrain
from .sae import saesetup, saetrain
from .training import History, Opts

__all__ = ["DBNTransformer", "NNClassifier", "NNRegressor"]

_FLOATS = [np.float64, np.float32]


def _steps(samples: int) -> float:
    """How many steps a net takes by default."""
    return max(150, 10 * math.sqrt(samples))


def _moments(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, which is 1 for a constant one."""
    mean, std = a.mean(axis=0, dtype=np.float64), a.std(axis=0, dtype=np.float64)
    return mean, np.where(std > 10 * np.finfo(a.dtype).eps * abs(mean), std, 1)


class _Estimator(BaseEstimator):
    hidden_layer_sizes: Sequence[int] | int
    epochs: int | None
    batch_size: int | None
    random_state: Any

    def _begin(self, X: np.ndarray, as_probabilities: bool = False) -> tuple[np.ndarray, np.random.Generator]:
        """Learn the inputs' scale. Returns them scaled, in float32, and this fit's generator."""
        self.mean_, self.scale_ = _moments(X)
        # A column that is nearly always the same, as a pixel at the border, would have huge z-scores.
        self.scale_ = np.maximum(self.scale_, np.ptp(X, axis=0) / 6)
        if as_probabilities:
            self.mean_, self.scale_ = np.zeros_like(self.mean_), np.ones_like(self.scale_)
        seed = self.random_state
        if not isinstance(seed, int | np.integer | np.random.Generator):
            seed = check_random_state(seed).randint(2**31)
        return self._scaled(X).astype(np.float32, copy=False), np.random.default_rng(seed)

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_.astype(X.dtype)) / self.scale_.astype(X.dtype)

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._scaled(validate_data(self, X, dtype=_FLOATS, reset=False))

    def _sizes(self) -> list[int]:
        return checks.counts("hidden_layer_sizes", self.hidden_layer_sizes, at_least=0)

    def _opts(self, samples: int, epochs: int | None, steps: float) -> Opts:
        """Unless `epochs` are given, so many that they take about these `steps`."""
        size = min(200, max(32, samples // 16)) if self.batch_size is None else self.batch_size
        size = checks.count("batch_size", size)
        epochs = min(max(5, round(steps * size / samples)), 100) if epochs is None else epochs
        return Opts(checks.count("epochs", epochs), size, evaluate=False)

    def _dbn(self, x: np.ndarray, visible: str, opts: Opts, rate: float | None, rng: np.random.Generator) -> DBN:
        sizes = self._sizes()
        opts = replace(opts, alpha=0.2 if rate is None else rate, momentum=0.5)
        dbn = dbnsetup(sizes, x, opts, visible=visible, weight_std=0.1, rng=rng)
        if visible == "gaussian":
            dbn.rbm[0].alpha = min(0.01, 1 / sizes[0], 3 / x.shape[1]) if rate is None else rate
            dbn.rbm[0].W *= min(1, 4 / math.sqrt(x.shape[1]))
        return dbntrain(dbn, x, opts, rng=rng)


class _Net(_Estimator):
    """A feed-forward net, trained with AdamW on a one-cycle schedule.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
    activation : {"relu", "softplus", "sigm", "tanh_opt"}, optional
        By default ReLU, or after pre-training the sigmoid.
    pretrain : {"dbn", "sae"}, optional
        Start the hidden layers from a deep belief net or from stacked denoising autoencoders.
    epochs, batch_size, learning_rate, weight_decay : optional
        By default they are chosen for the size of the data and of the net.
    dropout : float
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    nn_ : NN
        The net, which takes ``(X - mean_) / scale_``.
    loss_curve_ : list of float
        Each epoch's mean loss.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        *,
        activation: str | None = None,
        pretrain: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        dropout: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.pretrain = pretrain
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.random_state = random_state

    def _pretrained(self, x: np.ndarray, activation: str, rng: np.random.Generator) -> list[np.ndarray]:
        opts = self._opts(len(x), None, _steps(len(x)))
        if checks.choice("pretrain", self.pretrain, ["dbn", "sae"]) == "dbn":
            return [np.column_stack([r.c, r.W]) for r in self._dbn(x, "gaussian", opts, None, rng).rbm]
        sae = saesetup([x.shape[1], *self._sizes()], rng=rng)
        for ae in sae.ae:
            ae.activation_function, ae.output, ae.inputZeroMaskedFraction = activation, "linear", 0.2
        return [ae.W[0] for ae in saetrain(sae, x, opts, rng=rng).ae]

    def _fit(self, X: np.ndarray, y: np.ndarray, output: str) -> None:
        x, rng = self._begin(X)
        sizes = [x.shape[1], *self._sizes(), y.shape[1]]
        activation = self.activation or ("sigm" if self.pretrain else "relu")
        nn = nnsetup(sizes, activation_function=activation, rng=rng)
        for W in nn.W:
            W /= math.sqrt(W.shape[1]) * abs(W).max()  # Small weights generalise better.
        if self.pretrain is not None and len(sizes) > 2:
            nn.W[:-1] = self._pretrained(x, activation, rng)
        rate = min(0.03, 4 / max(sizes[:-1])) if self.learning_rate is None else self.learning_rate
        nn.output, nn.optimizer, nn.schedule = output, "adamw", "onecycle"
        nn.learningRate = checks.number("learning_rate", rate)
        nn.dropoutFraction = checks.number("dropout", self.dropout, below=1)
        opts = self._opts(len(x), self.epochs, _steps(len(x)))
        # By default the whole training shrinks a weight as much, however long it is.
        decay = 75 / max(150, opts.numepochs * len(x) / opts.batchsize)
        nn.weightPenaltyL2 = checks.number("weight_decay", decay if self.weight_decay is None else self.weight_decay)
        nn = nntrain(nn, x, y, opts, rng=rng)
        self.loss_curve_ = nn.history.L.reshape(opts.numepochs, -1).mean(axis=1).tolist()
        self.nn_ = replace(nn, vW=[], sW=[], history=History())


class NNClassifier(ClassifierMixin, _Net):
    __doc__ = _Net.__doc__

    def fit(self, X: Any, y: Any) -> "NNClassifier":
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to tell apart: give samples of two or more")
        self._fit(X, labels[:, None] == np.arange(len(self.classes_)), "softmax")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        x = self._inputs(X)
        return nnoutput(self.nn_, x)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class NNRegressor(RegressorMixin, _Net):
    __doc__ = _Net.__doc__

    def fit(self, X: Any, y: Any) -> "NNRegressor":
        X, y = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        y = np.asarray(y, np.float64)
        self.target_mean_, self.target_scale_ = _moments(y)
        self._fit(X, ((y - self.target_mean_) / self.target_scale_).reshape(len(y), -1), "linear")
        return self

    def predict(self, X: Any) -> np.ndarray:
        x = self._inputs(X)
        return nnoutput(self.nn_, x).reshape(len(x), *self.target_mean_.shape) * self.target_scale_ + self.target_mean_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class DBNTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """The top layer's probabilities of a deep belief net.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
    visible : {"bernoulli", "gaussian"}, optional
        By default Bernoulli units for data in [0, 1], and otherwise Gaussian units on standardised data.
    epochs, batch_size, learning_rate : optional
        By default they are chosen for the size of the data and of the net.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    dbn_ : DBN
        The net, which takes ``(X - mean_) / scale_``.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        *,
        visible: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.visible = visible
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "DBNTransformer":
        X = validate_data(self, X, dtype=_FLOATS)
        # Scaling into [0, 1] can overshoot by a rounding error.
        visible = self.visible or ("bernoulli" if X.min() >= 0 and np.float32(X.max()) <= 1 else "gaussian")
        x, rng = self._begin(X, as_probabilities=visible == "bernoulli")
        self.dbn_ = self._dbn(x, visible, self._opts(len(x), self.epochs, 2 * _steps(len(x))), self.learning_rate, rng)
        self._n_features_out = self.dbn_.sizes[-1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        x = self._inputs(X)
        return dbnfeatures(self.dbn_, x)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
