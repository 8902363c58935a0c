"""A struct's settings in a ``.mat`` file, with what the user did and did not set."""

from typing import Any

import numpy as np

from ..cnn import CNN
from ..defaults import default, is_set
from ..nn import NN
from ..rbm import RBM
from ..structs import Struct, with_defaults
from ..training import Opts

FIELD = "dltoolbox"
"""A field that the original ignores, for whatever its own fields would lose. It is left out if that is nothing."""

ORIGINAL: dict[type[Struct], list[str]] = {
    NN: [
        "activation_function",
        "output",
        "learningRate",
        "momentum",
        "scaling_learningRate",
        "weightPenaltyL2",
        "nonSparsityPenalty",
        "sparsityTarget",
        "inputZeroMaskedFraction",
        "dropoutFraction",
        "testing",
    ],
    RBM: ["alpha", "momentum"],
    CNN: [],
    Opts: ["numepochs", "batchsize", "momentum", "alpha", "plot"],
}
_BEYOND: dict[type[Struct], list[str]] = {
    NN: ["optimizer", "schedule", "huberDelta"],
    RBM: ["mean_field", "cd_steps", "persistent", "weightPenaltyL2"],
    CNN: ["optimizer", "schedule"],
    Opts: ["evaluate", "patience"],
}


def read(cls: type[Struct], struct: dict[str, Any]) -> dict[str, Any]:
    """The settings of a `cls` that `struct` holds."""
    ours = struct.get(FIELD, {})
    found = {n: struct[n] for n in ORIGINAL[cls] if n in struct} | {n: ours[n] for n in _BEYOND[cls] if n in ours}
    values = {name: value if isinstance(value, str) else value.item() for name, value in found.items()}
    values |= {name: bool(value) for name, value in values.items() if cls.__dataclass_fields__[name].type is bool}
    if "drawn" in ours:
        values["drawn"] = ours["drawn"].tolist()
    if "unset" not in ours:
        return values | with_defaults(cls, {name: values[name] for name in ORIGINAL[cls] if name in values})
    for name, written, factor in ours["unset"]:
        if values.get(name) == written.item():  # Or else it has since been set in Matlab.
            values[name] = default(written.item(), factor.item())
    return values


def write(model: Any) -> dict[str, Any]:
    """The fields that hold the settings of `model`."""
    cls = type(model)
    values = {name: getattr(model, name) for name in ORIGINAL[cls]}
    ours = {}
    for name in _BEYOND[cls]:
        value, usual = getattr(model, name), cls.__dataclass_fields__[name].default
        if is_set(value) and (value != usual or not is_set(usual)):
            ours[name] = value
    if cls is NN and model.sW and is_set(model.learningRate):  # The rate is AdamW's, whose state is not written.
        ours["optimizer"] = "adamw"
    if getattr(model, "drawn", None):
        ours["drawn"] = np.array(model.drawn)
    unset = {name: value for name, value in values.items() if not is_set(value)}
    guessed = with_defaults(cls, values | {name: float(value) for name, value in unset.items()})
    if unset.keys() != {n for n in guessed if not is_set(guessed[n])} or any(v.factor != 1 for v in unset.values()):
        ours["unset"] = [[name, value, value.factor] for name, value in unset.items()]
    return values | ({FIELD: ours} if ours else {})
