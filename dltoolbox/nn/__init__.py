"""Feed-forward nets."""

from .model import NN, nnsetup
from .predict import nneval, nnoutput, nnpredict, nntest
from .sparsity import nnprune, nnsparsify
from .steps import nnapplygrads, nnbp, nnchecknumgrad, nnff
from .train import nntrain

__all__ = [
    "NN",
    "nnapplygrads",
    "nnbp",
    "nnchecknumgrad",
    "nneval",
    "nnff",
    "nnoutput",
    "nnpredict",
    "nnprune",
    "nnsetup",
    "nnsparsify",
    "nntest",
    "nntrain",
]
