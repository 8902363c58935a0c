"""Convolutional nets."""

from .model import CNN, Layer, cnnsetup
from .predict import cnnoutput, cnnpredict, cnntest
from .train import cnnapplygrads, cnnbp, cnnff, cnnnumgradcheck, cnntrain

__all__ = [
    "CNN",
    "Layer",
    "cnnapplygrads",
    "cnnbp",
    "cnnff",
    "cnnnumgradcheck",
    "cnnoutput",
    "cnnpredict",
    "cnnsetup",
    "cnntest",
    "cnntrain",
]
