"""Record a training step as a list of operations, without running it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .base import Backend, R, StepFunction, T, assign_elements, call_with_backend, return_operand
from .operands import Array, Deferred, PerStep, Shape
from .tracing import Operation

Section = Operation | list[list[Operation]]
"""One operation, or for a call of `Backend.map` each thread's operations."""


class Recorder(Backend):
    """The current backend while a step is recorded. It allocates memory on `backend`, and computes nothing."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend.name, backend.xp, backend.cache)
        self.backend = backend
        self.sections: list[Section] = []
        self.thread_count = 0
        """The latest result of `count_threads`, or 0 if the step has not called it."""
        self._operations: list[Any] = self.sections
        self._buffers: dict[tuple[Any, ...], Array] = {}
        self._buffer_keys: Iterator[tuple[int, int]] | None = None
        """Within `map`: the thread's index, and the index of each allocation within the item."""

    def count_threads(self, work: int) -> int:
        self.thread_count = self.backend.count_step_threads(work)
        return self.thread_count

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        threads: list[list[Operation]] = [[] for _ in range(max(1, self.thread_count))]
        results = []
        for item, thread_index in zip(items, itertools.cycle(range(len(threads)))):
            self._operations = threads[thread_index]
            self._buffer_keys = zip(itertools.repeat(thread_index), itertools.count())
            results.append(function(item))
        self._operations = self.sections
        self._buffer_keys = None
        self.sections.append(threads)
        return results

    def apply(self, function: Callable[..., R], *operands: Any) -> R:
        operation = Operation(function, operands, self.empty)
        self._operations.append(operation)
        return operation.get_result(total=None)

    def assign(self, out: Array, value: Any) -> None:
        self.apply(assign_elements, out, value)

    def evaluate(self, operand: Any) -> Array:
        return self.apply(return_operand, operand) if isinstance(operand, Deferred) else operand

    def empty(self, shape: Shape, dtype: Any) -> Array:
        if self._buffer_keys is None:
            return self.backend.empty(shape, dtype)
        key = (next(self._buffer_keys), shape, dtype)
        if key not in self._buffers:
            self._buffers[key] = self.backend.empty(shape, dtype)
        return self._buffers[key]

    def strided(self, a: Array, shape: Shape, strides: Shape) -> Array:
        return self.backend.strided(a, shape, strides)

    @property
    def operations(self) -> list[Operation]:
        """All operations, in an order in which one thread can run them."""
        operations: list[Operation] = []
        for section in self.sections:
            operations += [section] if isinstance(section, Operation) else itertools.chain(*section)
        return operations


def record_step(backend: Backend, step: StepFunction, indices: Array, scalars: Array) -> Recorder:
    recorder = Recorder(backend)
    call_with_backend(recorder, step, PerStep(indices), [PerStep(column) for column in scalars.T])
    return recorder
