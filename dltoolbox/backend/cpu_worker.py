"""Translate blocks of traced operations into one thread's NumPy calls."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .base import Backend
from .cpu_random import RandomStream
from .operands import Deferred, PerStep, Product, Random, Reduction, Rows, Shape
from .tracing import Instruction, Operation, get_input_arrays

Call = Callable[[], object]


class Block:
    """The `part` of an operation along `axis`, with its operands sliced to match."""

    def __init__(self, operation: Operation, axis: int = 0, part: slice = slice(None)) -> None:
        self.operation = operation
        self.part = part
        self._axis = axis - len(operation.shape)  # Counted from the end, as broadcasting aligns shapes there.
        self.operands = {register: self._slice_operand(value) for register, value in operation.operands.items()}
        self.outputs = {register: self.slice_array(array) for register, array in operation.outputs.items()}

    @property
    def reads(self) -> list[np.ndarray]:
        return [array for operand in self.operands.values() for array in get_input_arrays(operand)]

    @property
    def has_all_columns(self) -> bool:
        return self._axis == -len(self.operation.shape)

    def slice_array(self, array: np.ndarray) -> np.ndarray:
        if array.ndim < -self._axis or array.shape[self._axis] == 1:
            return array
        return array[(slice(None),) * (array.ndim + self._axis) + (self.part,)]

    def _slice_operand(self, operand: Any) -> Any:
        if isinstance(operand, Product):
            a = operand.a if self._axis == -1 else self.slice_array(operand.a)
            b = operand.b if self._axis == -2 else self.slice_array(operand.b)
            return Product(a, b)
        if isinstance(operand, Reduction):
            return Reduction(operand.ufunc, self.slice_array(operand.array), operand.axis_count)
        return operand if isinstance(operand, Deferred) else self.slice_array(operand)


def _store_dot(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    out[...] = np.vdot(a, b)


def _bind_instruction(name: str, inputs: list[np.ndarray], out: np.ndarray) -> Call:
    if name == "copy":
        return partial(out.__setitem__, ..., *inputs)
    if name == "dot":
        return partial(_store_dot, inputs[0], inputs[1], out)
    if name == "clip":
        return partial(inputs[0].clip, *inputs[1:], out)
    return partial(getattr(np, name), *inputs, out=out)


def _store_reduction(backend: Backend, operand: Reduction, out: np.ndarray) -> None:
    out[...] = backend.evaluate(operand)


class _Cursor:
    """A thread's current step, and the calls that depend on it."""

    def __init__(self, step_count: int) -> None:
        self.step = 0
        self.losses = np.zeros(step_count)

    def load_scalar(self, table: np.ndarray, out: np.ndarray) -> None:
        out[...] = table[self.step]

    def gather_rows(self, operand: Rows, out: np.ndarray) -> None:
        operand.matrix.take(operand.indices.table[self.step], 0, out, "clip")  # The default mode copies `out`.

    def accumulate_loss(self, total: np.ndarray) -> None:
        self.losses[self.step] += total.item()


class Worker:
    """One thread's calls, in stages that barriers separate, with its scratch memory and its part of the loss."""

    def __init__(self, backend: Backend, step_count: int) -> None:
        self.calls: list[Call] = []
        """Since the last barrier."""
        self.stages: list[list[Call]] = []
        self._backend = backend
        self._cursor = _Cursor(step_count)
        self.losses = self._cursor.losses
        self._scratch: dict[tuple[int, int], np.ndarray] = {}
        self._loaded: dict[tuple[Any, ...], np.ndarray] = {}
        """The values of read-only deferred operands, which are loaded once in a step."""

    def end_stage(self) -> None:
        self.stages.append(self.calls)
        self.calls = []

    def run_stage(self, step: int, stage: int) -> None:
        self._cursor.step = step
        for call in self.stages[stage]:
            call()

    def _get_scratch(self, slots: Iterator[int], shape: Shape, dtype: np.dtype) -> np.ndarray:
        """A temporary array. All blocks share the same few buffers, which therefore stay in cache."""
        capacity = 1 << (math.prod(shape) * dtype.itemsize).bit_length()
        key = (next(slots), capacity)
        if key not in self._scratch:
            self._scratch[key] = self._backend.empty((capacity,), np.uint8)
        return np.ndarray(shape, dtype, self._scratch[key])

    def add_block(self, block: Block) -> None:
        allocate = partial(self._get_scratch, itertools.count(), dtype=block.operation.dtype)
        registers = dict(block.outputs)
        for register, operand in block.operands.items():
            if isinstance(operand, Product | Reduction):
                if register not in registers:
                    registers[register] = allocate(operand.shape)
                self._add_computation(operand, registers[register], allocate)
            elif not isinstance(operand, Deferred):
                registers[register] = operand
            elif register in block.outputs:
                self.calls.append(_bind_instruction("copy", [self._load_part(operand, block)], registers[register]))
            else:
                registers[register] = self._load_part(operand, block)
        for instruction in block.operation.instructions:
            self._add_instruction(instruction, registers, allocate, block.operation.dtype)
        if block.operation.sum_register is not None:
            self.calls.append(partial(self._cursor.accumulate_loss, registers[block.operation.sum_register]))

    def _add_instruction(
        self, instruction: Instruction, registers: dict[int, np.ndarray], allocate: Callable[..., Any], dtype: np.dtype
    ) -> None:
        # A ufunc converts a Python float at every call, but not a 0-d array.
        inputs = [
            registers[value] if isinstance(value, int) else np.array(value, dtype) for value in instruction.inputs
        ]
        if instruction.output not in registers:
            registers[instruction.output] = allocate(() if instruction.name == "dot" else np.broadcast(*inputs).shape)
        self.calls.append(_bind_instruction(instruction.name, inputs, registers[instruction.output]))

    def _add_computation(self, operand: Product | Reduction, out: np.ndarray, allocate: Callable[..., Any]) -> None:
        if isinstance(operand, Reduction):
            self.calls.append(partial(_store_reduction, self._backend, operand, out))
        elif out.ndim == 2 and len(operand.b) == 1 and out.flags.c_contiguous:  # matmul has no fast outer product.
            self.calls.append(partial(np.dot, operand.a, operand.b, out))
        elif out.ndim == 2 and is_faster_transposed(operand.a, operand.b):
            transposed = allocate(out.shape[::-1])
            self.calls.append(partial(np.matmul, operand.b.T, operand.a.T, transposed))
            self.calls.append(_bind_instruction("copy", [transposed.T], out))
        else:
            self.calls.append(partial(np.matmul, operand.a, operand.b, out))

    def _load_part(self, operand: Any, block: Block) -> np.ndarray:
        if isinstance(operand, PerStep):
            return self._load_once(operand)
        if block.has_all_columns:
            return self._load_once(operand, block.part)
        return block.slice_array(self._load_once(operand))

    def _load_once(self, operand: Any, rows: slice = slice(None)) -> np.ndarray:
        key = (operand, rows.start, rows.stop)
        if key in self._loaded:
            return self._loaded[key]
        if isinstance(operand, PerStep):
            out = np.empty((), operand.table.dtype)
            self.calls.append(partial(self._cursor.load_scalar, operand.table, out))
        elif isinstance(operand, Random):
            out = self._backend.empty(operand[rows].shape, operand.dtype)
            self.calls.append(RandomStream(operand[rows], out).fill_output)
        else:
            out = self._backend.empty(operand[rows].shape, operand.matrix.dtype)
            self.calls.append(partial(self._cursor.gather_rows, operand[rows], out))
        self._loaded[key] = out
        return out


def is_faster_transposed(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether ``(b.T @ a.T).T`` is faster than ``a @ b``: BLAS packs large weights faster as the left factor."""
    return b.strides[0] == b.itemsize and 1 < len(a) < b.shape[1] // 2 and len(a) < len(b) // 2
