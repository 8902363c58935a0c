"""Deferred operands of `Backend.apply`: arrays that the backend computes together with the function that reads them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Array = Any
"""A NumPy or a CuPy array."""

Shape = tuple[int, ...]


class Deferred:
    """The base class of the deferred operands."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        raise NotImplementedError


@dataclass(slots=True, eq=False)
class Product(Deferred):
    """``a @ b``. The function may modify it, and its final value is stored in `out` unless that is None."""

    a: Array
    b: Array
    out: Array = None

    @property
    def shape(self) -> Shape:
        matrix_shape = (self.a.shape[-2], self.b.shape[-1])
        if self.a.ndim == self.b.ndim == 2:
            return matrix_shape
        return np.broadcast_shapes(self.a.shape[:-2], self.b.shape[:-2]) + matrix_shape


@dataclass(slots=True, eq=False)
class Reduction(Deferred):
    """``numpy.add`` or ``numpy.maximum`` over the first `axis_count` axes of `array`. The function may modify it."""

    ufunc: np.ufunc
    array: Array
    axis_count: int = 1

    @property
    def shape(self) -> Shape:
        return self.array.shape[self.axis_count :]


@dataclass(slots=True, eq=False)
class PerStep(Deferred):
    """``table[i]`` at step i of a program: the batch's row indices, or a scalar such as the learning rate."""

    table: Array

    @property
    def shape(self) -> Shape:
        return self.table.shape[1:]

    def __len__(self) -> int:
        return self.table.shape[1]

    def __getitem__(self, rows: slice) -> "PerStep":
        return PerStep(self.table[:, rows])


@dataclass(slots=True, eq=False)
class Rows(Deferred):
    """``matrix[indices]``, read-only."""

    matrix: Array
    indices: "Array | PerStep"

    @property
    def shape(self) -> Shape:
        return len(self.indices), self.matrix.shape[1]

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.matrix, self.indices[rows])


@dataclass(slots=True, eq=False)
class Random(Deferred):
    """Read-only random numbers, which depend only on `key`, the program's step and the element's index.

    `distribution` is ``"logistic"``, ``"normal"``, or ``"mask"``, which is 0 with `zero_probability` and otherwise 1.
    """

    key: int
    distribution: str
    full_shape: Shape
    dtype: np.dtype
    zero_probability: float = 0
    rows: range | None = None
    """The range of the first axis that this operand covers, or None for all of it."""

    @property
    def shape(self) -> Shape:
        return self.full_shape if self.rows is None else (len(self.rows), *self.full_shape[1:])

    @property
    def first_row(self) -> int:
        return 0 if self.rows is None else self.rows.start

    def __getitem__(self, rows: slice) -> "Random":
        return replace(self, rows=range(self.first_row, self.first_row + self.shape[0])[rows])
