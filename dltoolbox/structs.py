"""Matlab's structs as slotted dataclasses, and the ways to copy them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from .backend import Array, get_backend, on_gpu
from .checks import suggestion
from .defaults import assigned, is_set

T = TypeVar("T")


@dataclass(slots=True, eq=False, repr=False)
class Struct:
    """A record that refuses a misspelt field, and prints its arrays as shapes."""

    _suits = frozenset[str]()
    """The fields on which the defaults of others depend."""

    def __new__(cls, *args: Any, **values: Any) -> Any:
        for name in values.keys() - cls.__dataclass_fields__.keys():
            raise TypeError(cls._no_field(name))
        return object.__new__(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dataclass_fields__:
            raise AttributeError(self._no_field(name))
        if not is_set(value) and hasattr(self, name):
            value = assigned(value, getattr(self, name))
        object.__setattr__(self, name, value)
        if name in self._suits and hasattr(self, next(reversed(self.__dataclass_fields__))):  # Once it is whole.
            self.__post_init__()

    def __post_init__(self) -> None:
        """Choose the defaults that suit the other fields."""

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={_summary(value)}" for name, value in items(self).items())
        return f"{type(self).__name__}({shown})"

    @classmethod
    def _no_field(cls, name: str) -> str:
        return f"{cls.__name__} has no field {name!r}: {suggestion(name, cls.__dataclass_fields__)}"


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or on_gpu(value)


def _summary(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_summary, value))}]" if len(value) < 12 else f"<{len(value)} values>"
    return f"<{'×'.join(map(str, value.shape))} {value.dtype}>" if _is_array(value) else repr(value)


def items(struct: Struct) -> dict[str, Any]:
    return {field.name: getattr(struct, field.name) for field in fields(struct)}


def with_defaults(cls: type[Struct], values: dict[str, Any]) -> dict[str, Any]:
    """`values` from a file that does not say what the user set: one that equals its default counts as unset."""
    unset = {field.name: field.default for field in fields(cls) if not is_set(field.default)}
    return values | {name: value for name, value in unset.items() if values.get(name) == value}


def map_arrays(function: Callable[[Array], Array], value: Any) -> Any:
    """A copy of nested structs, lists, tuples and dicts, with `function` applied to each array."""
    if _is_array(value):
        return function(value)
    if isinstance(value, Struct):
        copy = object.__new__(type(value))  # The fields are already valid, so `Struct.__setattr__` is skipped.
        for name in value.__dataclass_fields__:
            object.__setattr__(copy, name, map_arrays(function, getattr(value, name)))
        copy.__post_init__()
        return copy
    if isinstance(value, list):
        return [map_arrays(function, item) for item in value]
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map_arrays(function, item) for item in value)
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    return value


def is_on_gpu(model: Any) -> bool:
    """Whether any array of `model` is on a GPU."""
    if isinstance(model, Struct):
        return any(map(is_on_gpu, items(model).values()))
    return any(map(is_on_gpu, model)) if isinstance(model, list) else on_gpu(model)


def _unless_mask(a: Array, dtype: Any) -> Any:
    return None if a.dtype == bool else dtype


def working_copy(model: T, dtype: Any) -> T:
    """A copy on the device, C-ordered and of `dtype`, to be changed in place."""
    xp = get_backend().xp
    return map_arrays(lambda a: xp.array(a, dtype=_unless_mask(a, dtype), order="C"), model)


def snapshot(model: T) -> T:
    """A copy on the host that shares nothing with `model`."""
    return map_arrays(lambda a: a.get() if on_gpu(a) else a.copy(), model)


def to_device(model: T, dtype: Any = None) -> T:
    """A model or an array where the backend computes, so that repeated calls move no weights."""
    return map_arrays(lambda a: get_backend().to_device(a, _unless_mask(a, dtype)), model)


def to_host(model: T) -> T:
    """A model or an array with NumPy arrays in the place of any that are on a GPU."""
    return map_arrays(lambda a: a.get() if on_gpu(a) else a, model)
