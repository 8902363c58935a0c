"""Validation at the public entry points. Each message says what was found and the cure."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from .backend import Array, get_backend
from .defaults import is_set

_NATIVE = (np.dtype(np.float32), np.dtype(np.float64))


def suggestion(name: object, known: Collection[str]) -> str:
    """The cure for an unknown `name`: its nearest match, or else all that are known."""
    by_lower = {word.lower(): word for word in known}
    close = get_close_matches(str(name).lower(), by_lower, n=1)
    return f"did you mean {by_lower[close[0]]!r}?" if close else f"use one of {', '.join(known)}"


def choice(name: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} cannot be {value!r}: {suggestion(value, known)}")
    return value


def number(name: str, value: Any, low: float = 0, below: float = math.inf) -> float:
    """`value` as a Python float, which, unlike a NumPy scalar, never widens float32. A default stays one."""
    if not isinstance(value, Real) or not low <= float(value) < below:
        bound = f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be a number of at least {low:g}{bound}, not {value!r}")
    return float(value) if is_set(value) else value  # type: ignore[return-value]


def count(name: str, value: Any, low: int = 1) -> int:
    """`value` as an int. Whole floats pass, since ``.mat`` files hold nothing else."""
    if not isinstance(value, Real) or not float(value).is_integer() or value < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}")
    return int(float(value))


def counts(name: str, values: Any, at_least: int = 1) -> list[int]:
    sizes = [count(f"each of {name}", value) for value in np.ravel(values).tolist()]
    if len(sizes) < at_least:
        raise ValueError(f"{name} needs at least {at_least} layer sizes, not {sizes}")
    return sizes


def sides(name: str, value: Any) -> tuple[int, int]:
    """(height, width), from that or from one side."""
    found = counts(name, value)
    if len(found) > 2:
        raise ValueError(f"{name} must be one side or (height, width), not {found}")
    return found[0], found[-1]


def output(name: str, kind: object, known: Collection[str], width: int) -> None:
    if choice(name, kind, known) == "softmax" and width == 1:
        raise ValueError(f"a softmax over one output is always 1: set {name} to 'sigm', or use two one-hot columns")


def shape(name: str, a: Any, expected: tuple[int, ...]) -> None:
    if (found := getattr(a, "shape", None)) != expected:
        raise ValueError(f"{name} must be an array of shape {expected}, not {found or type(a).__name__}")


def finite(name: str, a: Array) -> Array:
    if not get_backend().all_finite(a):
        bad = ~get_backend().xp.isfinite(a.reshape(len(a), -1)).all(axis=1)
        raise ValueError(
            f"{name} has NaN or infinity in {int(bad.sum())} of its rows, first in row {int(bad.argmax())}: "
            "drop those rows or fill them in"
        )
    return a


def unit_range(x: Array, units: str, cure: str) -> Array:
    backend = get_backend()
    with backend.parallel():
        ends = backend.map(lambda rows: (x[rows].min(), x[rows].max()), backend.blocks(len(x), x.size // len(x)))
    low, high = min(float(low) for low, _ in ends), max(float(high) for _, high in ends)
    if not 0 <= low <= high <= 1:
        raise ValueError(f"x runs from {low:g} to {high:g}, but {units} need [0, 1]: {cure}")
    return x


def floats(name: str, x: Any) -> Array:
    """`x` on the device, as the float32 or float64 that it is."""
    x = get_backend().to_device(x)
    if x.dtype in _NATIVE:
        return x
    if x.dtype.kind != "f" or x.dtype.itemsize not in (4, 8):
        cure = f"{name}.astype('float32')" + (" / 255 for pixels" if x.dtype.kind in "iu" else "")
        raise TypeError(f"{name} is {x.dtype}, but must be float32 or float64: use {cure}")
    return x.astype(x.dtype.newbyteorder("="), copy=False)


def samples(name: str, x: Any, width: int | None = None) -> Array:
    """`x` as a finite float matrix on the device, with a row for each sample."""
    x = floats(name, x)
    if x.ndim != 2 or not x.size:
        raise ValueError(
            f"{name} has shape {x.shape}, but must be a matrix with a row for each sample: "
            f"use {name}.reshape(samples, -1)"
        )
    if width is not None and x.shape[1] != width:
        cure = "transpose it, as samples are rows" if len(x) == width else "set the model up for this data"
        raise ValueError(f"{name} has shape {x.shape}, but the model takes {width} columns: {cure}")
    return finite(name, x)


def targets(name: str, y: Any, x: Array, width: int) -> Array:
    """`y` as a finite matrix on the device, of `x`'s length and dtype."""
    y = get_backend().to_device(y, x.dtype)
    if y.ndim == 1 and width == 1:
        y = y[:, None]
    if y.shape != (len(x), width):
        cure = "give a row for each sample and a column for each output"
        if y.shape in ((len(x),), (len(x), 1)):
            cure = f"make class labels one-hot with numpy.eye({width})[labels]"
        elif y.shape == (width, len(x)):
            cure = "transpose it, as samples are rows"
        raise ValueError(f"{name} has shape {y.shape}, but must have shape {(len(x), width)}: {cure}")
    return finite(name, y)
