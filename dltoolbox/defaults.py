"""Settings that the user never set.

Scripts set fields after set-up, in any order. So a default is an ordinary number or string that is marked as one,
and a model chooses its marked settings again whenever another changes. Assigning a value drops the mark.
"""

import math
from numbers import Real
from typing import Any


class Number(float):
    """A default number. A multiple of it, as after ``nn.learningRate /= 2``, stays that `factor` of the default."""

    factor = 1.0

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, Real):
            return float(self) * other
        return default(float(self) * float(other), self.factor * float(other))

    def __truediv__(self, other: Any) -> Any:
        if not isinstance(other, Real):
            return float(self) / other
        return default(float(self) / float(other), self.factor / float(other))

    __rmul__ = __mul__


class Name(str):
    """A default string."""

    factor = 1.0


def default(value: float | str, factor: float = 1) -> Any:
    """`value`, marked as a default."""
    marked = Name(value) if isinstance(value, str) else Number(value)
    marked.factor = factor
    return marked


def is_set(value: object) -> bool:
    return not isinstance(value, (Number, Name))


def assigned(value: Any, current: Any) -> Any:
    """What a field holds once `value` replaces `current`: a default stays one only if it is a multiple of that."""
    if is_set(value):
        return value
    if isinstance(value, str):
        return value if value == current and not is_set(current) else str(value)
    own = isinstance(current, Number) and math.isclose(float(value) * current.factor, float(current) * value.factor)
    return value if own else float(value)


def suited(current: Any, value: float | str) -> Any:
    """`current` if the user set it, and otherwise the default `value`."""
    if is_set(current):
        return current
    return default(value if isinstance(value, str) else float(value) * current.factor, current.factor)


RATE, MOMENTUM, ALPHA, OPTIMIZER = default(2), default(0.5), default(1), default("sgd")
"""The original's."""
