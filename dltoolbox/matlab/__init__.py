"""The original's structs, from and to ``.mat`` files."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks
from ..cnn import CNN, Layer
from ..dbn import DBN
from ..nn import NN
from ..nn.model import from_weights
from ..rbm import RBM
from ..sae import SAE
from ..storage import PathLike
from ..structs import Struct, to_host
from ..training import Opts
from . import files, settings

_BIASES = ("b", "vb", "c", "vc")


def _read_nn(s: dict[str, Any]) -> NN:
    nn = from_weights(s["W"])
    nn.vW = s.get("vW", nn.vW)
    nn.p[1:] = [p.ravel() for p in s.get("p", nn.p)[1:]]
    return replace(nn, **settings.read(NN, s))


def _read_layer(s: dict[str, Any]) -> Layer:
    sizes: dict[str, Any] = {name: int(s[name].item()) for name in ("outputmaps", "kernelsize", "scale") if name in s}
    weights: dict[str, Any] = {"k": np.array(s["k"]), "b": np.ravel(s["b"])} if "k" in s else {}
    return Layer(s["type"], **sizes, **weights)


def _from_matlab(s: Any) -> Any:
    """Structs are known by their fields."""
    if isinstance(s, list):
        return [_from_matlab(item) for item in s]
    if not isinstance(s, dict):
        return np.ascontiguousarray(s) if isinstance(s, np.ndarray) else s
    if {"W", "size", "n"} <= s.keys() and isinstance(s["W"], list):
        return _read_nn(s)
    if {"W", "vW", *_BIASES} <= s.keys():
        return RBM(W=s["W"], vW=s["vW"], **{n: s[n].ravel() for n in _BIASES}, **settings.read(RBM, s))
    if {"rbm", "sizes"} <= s.keys():
        return DBN(checks.counts("dbn.sizes", s["sizes"]), _from_matlab(s["rbm"]))
    if s.keys() == {"ae"} and isinstance(s["ae"], list):
        return SAE(_from_matlab(s["ae"]))
    if {"layers", "ffW", "ffb"} <= s.keys():
        return CNN(
            [_read_layer(layer) for layer in s["layers"]],
            s["ffW"],
            s["ffb"].ravel(),
            np.ravel(s.get("rL", [])),
            **settings.read(CNN, s),
        )
    if (
        s
        and s.keys() <= {*settings.ORIGINAL[Opts], settings.FIELD}
        and all(np.size(value) == 1 for value in s.values())
    ):
        return Opts(**settings.read(Opts, s))
    return {name: _from_matlab(value) for name, value in s.items()}


def _only(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the Matlab original has no {what}, so it could not run this model: use save() instead")


def _write_layer(layer: Layer, maps: int) -> dict[str, Any]:
    _only((layer.activation, layer.pool) == ("sigm", "mean"), "CNN layers but sigmoids and means")
    if layer.type == "i":
        return {"type": "i"}
    if layer.type == "s":
        height, width = checks.sides("scale", layer.scale)
        _only(height == width, "rectangular pooling")
        return {"type": "s", "scale": width, "b": [0] * maps}
    inputs, outputs, height, width = layer.k.shape
    _only(inputs == maps and height == width, "colour channels or rectangular kernels")
    return {
        "type": "c",
        "outputmaps": outputs,
        "kernelsize": width,
        "k": list(map(list, layer.k)),
        "b": list(layer.b),
    }


def _to_matlab(m: Any) -> Any:
    if isinstance(m, NN):
        _only(m.activation_function in ("sigm", "tanh_opt"), "ReLU or softplus")
        rest = from_weights(m.W)
        state = {"W": m.W, "vW": m.vW if m.vW and not m.sW else rest.vW, "p": m.p or rest.p}
        return {"size": np.array(m.size, float), "n": m.n} | settings.write(m) | state
    if isinstance(m, RBM):
        _only(m.visible == "bernoulli", "Gaussian units")
        biases = {name: getattr(m, name)[:, None] for name in _BIASES}
        return settings.write(m) | {"W": m.W, "vW": m.vW} | biases
    if isinstance(m, DBN):
        return {"sizes": np.array(m.sizes, float), "rbm": _to_matlab(m.rbm)}
    if isinstance(m, SAE):
        return {"ae": _to_matlab(m.ae)}
    if isinstance(m, CNN):
        _only(m.output == "sigm", "CNN output but the sigmoid")
        layers, maps = [], 1
        for layer in m.layers:
            layers.append(_write_layer(layer, maps))
            maps = layers[-1].get("outputmaps", maps)
        return {"layers": layers, "ffW": m.ffW, "ffb": m.ffb[:, None], "rL": m.rL} | settings.write(m)
    if isinstance(m, Opts):
        return settings.write(m)
    if isinstance(m, Struct):
        raise TypeError(f"the Matlab original could not use a {type(m).__name__}: use save(), or save its arrays")
    if isinstance(m, dict):
        return {name: _to_matlab(value) for name, value in m.items()}
    return [_to_matlab(item) for item in m] if isinstance(m, list) else m


def load_mat(path: PathLike, name: str | None = None) -> Any:
    """The variable `name` of a v7 or v7.3 file, or a dict of all of them.

    The original's structs become `NN`, `RBM`, `DBN`, `SAE`, `CNN` and `Opts`. Other structs become dicts,
    cell arrays lists in column order, and matrices arrays of Matlab's shape.
    """
    variables = files.read(path)
    if name is None:
        return {key: _from_matlab(value) for key, value in variables.items()}
    return _from_matlab(variables[checks.choice(f"the variable in {path}", name, variables)])


def save_mat(path: PathLike, **variables: Any) -> None:
    """Write models and arrays as the original has them, as in ``save_mat("net.mat", nn=nn)``."""
    if not variables:
        raise ValueError("there is nothing to save: name each variable, as in save_mat(path, nn=nn)")
    for name in variables:
        if not name[0].isalpha():
            raise ValueError(f"Matlab cannot have a variable {name!r}: start its name with a letter")
    files.write(path, _to_matlab(to_host(variables)))
