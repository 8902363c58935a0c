"""Replay a recorded step on the CPU: each thread loops over a flat list of NumPy calls on preallocated arrays.

An operation is divided among the threads along one axis. A barrier precedes it only if a thread would access memory
that another has accessed since the last barrier. So a small net has two barriers in a step: each thread propagates
its rows of the batch, and then updates its rows of the weights.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .base import Backend, divide_range, return_operand
from .cpu_worker import Block, Worker
from .operands import Product, Random, Reduction
from .recording import Recorder
from .threads import StageScheduler, ThreadPool
from .tracing import Operation

# The time of one element of an instruction, in multiply-adds of a large product.
_ELEMENT_WORK = 4
_TRANSCENDENTAL_WORK = 60
_TRANSCENDENTALS = ("exp", "log", "tanh")
_MIN_DIVIDED_WORK = 1 << 20


def _estimate_work(operation: Operation) -> int:
    """The time of `operation`, in float32 multiply-adds of a large product."""
    names = [instruction.name for instruction in operation.instructions]
    element_work = sum(_TRANSCENDENTAL_WORK if name in _TRANSCENDENTALS else _ELEMENT_WORK for name in names)
    for operand in operation.operands.values():
        if isinstance(operand, Product):
            element_work += operand.a.shape[-1]
        elif isinstance(operand, Reduction):
            element_work += _ELEMENT_WORK * operand.array.size // operation.size
        elif isinstance(operand, Random):
            element_work += _TRANSCENDENTAL_WORK // 2
    return operation.size * element_work * operation.dtype.itemsize // 4


class _Accesses:
    """The arrays that one thread has read and written since the last barrier."""

    def __init__(self) -> None:
        self.reads: list[np.ndarray] = []
        self.writes: list[np.ndarray] = []

    def conflicts_with(self, block: Block) -> bool:
        if any(np.may_share_memory(a, b) for a in block.reads for b in self.writes):
            return True
        return any(np.may_share_memory(a, b) for a in block.outputs.values() for b in self.reads + self.writes)


class NumpyProgram:
    def __init__(self, backend: Backend, pool: ThreadPool, recording: Recorder, indices: np.ndarray) -> None:
        self._backend = backend
        self._pool = pool
        self._step_count, self._batch_size = indices.shape
        work = sum(map(_estimate_work, recording.operations))
        thread_count = recording.thread_count or backend.count_step_threads(work)
        self._workers = [Worker(backend, self._step_count) for _ in range(thread_count)]
        self._accesses = [_Accesses() for _ in self._workers]
        self._is_synchronized = True
        self._undivided_count = 0
        for section in recording.sections:
            if isinstance(section, Operation):
                self._add_operation(section)
            else:
                self._add_map(section)
        self._add_barrier()

    def _add_barrier(self) -> None:
        if not self._is_synchronized:
            for worker in self._workers:
                worker.end_stage()
        self._accesses = [_Accesses() for _ in self._workers]
        self._is_synchronized = True

    def _add_map(self, operations_by_thread: list[list[Operation]]) -> None:
        self._add_barrier()
        for worker, operations in zip(self._workers, operations_by_thread):
            for operation in operations:
                worker.add_block(Block(operation))
        self._is_synchronized = False
        self._add_barrier()

    def _select_axis(self, operation: Operation) -> int:
        """The first axis; but for a few rows times large weights the last, so that each weight is read only once."""
        product = operation.product
        if product and len(operation.shape) == 2:
            is_batch_small = self._batch_size == len(product.a) < min(product.b.shape)
            if is_batch_small and (product.b.size > self._backend.cache or len(product.a) < len(self._workers)):
                return 1
        return 0

    def _assign_parts(self, operation: Operation, axis: int) -> dict[int, slice]:
        """By thread: its part of `axis`. The batch's rows are always divided, since that avoids barriers."""
        length = operation.shape[axis]
        if length == self._batch_size or _estimate_work(operation) >= _MIN_DIVIDED_WORK:
            parts = divide_range(length, len(self._workers))
            return {index: part for index, part in enumerate(parts) if part.stop > part.start}
        self._undivided_count += 1
        return {self._undivided_count % len(self._workers): slice(0, length)}

    def _synchronize_blocks(self, blocks: dict[int, Block]) -> None:
        """Add a barrier if one of the `blocks`, which are keyed by thread, needs it, and note their accesses."""
        if any(
            accesses.conflicts_with(block)
            for index, block in blocks.items()
            for other_index, accesses in enumerate(self._accesses)
            if other_index != index
        ):
            self._add_barrier()
        for index, block in blocks.items():
            self._accesses[index].reads += block.reads
            self._accesses[index].writes += block.outputs.values()
        self._is_synchronized = False

    def _is_small_gradient(self, operation: Operation) -> bool:
        """Whether the product is a sum over the batch that is far smaller than its factors, and worth a barrier."""
        if len(self._workers) == 1 or len(operation.shape) != 2 or _estimate_work(operation) < _MIN_DIVIDED_WORK:
            return False
        inner_length = len(operation.product.b) if operation.product else 0
        return inner_length == self._batch_size >= 2 * len(self._workers) * min(operation.shape)

    def _divide_inner_axis(self, operation: Operation, product: Product) -> None:
        """Have each thread multiply its own rows of the batch, and make `operation` add up these partial products."""
        partials = self._backend.empty((len(self._workers), *operation.shape), operation.dtype)
        blocks = {}
        for index, part in enumerate(divide_range(self._batch_size, len(self._workers))):
            partial_product = Product(product.a[:, part], product.b[part], out=partials[index])
            blocks[index] = Block(Operation(return_operand, [partial_product], self._backend.empty))
        self._synchronize_blocks(blocks)
        for index, block in blocks.items():
            self._workers[index].add_block(block)
        operation.replace_product(Reduction(np.add, partials))

    def _add_operation(self, operation: Operation) -> None:
        if operation.product and self._is_small_gradient(operation):
            self._divide_inner_axis(operation, operation.product)
        axis = self._select_axis(operation)
        parts = self._assign_parts(operation, axis)
        blocks = {index: Block(operation, axis, part) for index, part in parts.items()}
        self._synchronize_blocks(blocks)
        for index, block in blocks.items():
            cache_parts = self._divide_for_cache(operation, axis, parts[index])
            for part in cache_parts:
                self._workers[index].add_block(block if len(cache_parts) == 1 else Block(operation, axis, part))

    def _divide_for_cache(self, operation: Operation, axis: int, part: slice) -> list[slice]:
        """Parts of `part` whose products stay in cache until the function has used them."""
        length = part.stop - part.start
        min_length = max(64, operation.product.a.shape[-1] // 4) if operation.product else 1
        block_count = len(self._backend.blocks(length, math.prod(operation.shape) // operation.shape[axis], min_length))
        return divide_range(length, block_count, part.start)

    def run(self, report_progress: Callable[[int], object]) -> np.ndarray:
        stages_per_step = len(self._workers[0].stages)

        def run_task(stage_index: int, worker_index: int) -> None:
            step, stage = divmod(stage_index, stages_per_step)
            self._workers[worker_index].run_stage(step, stage)
            if stage == worker_index == 0:
                report_progress(1)

        for worker in self._workers:
            worker.losses.fill(0)
        stage_count = self._step_count * stages_per_step
        if len(self._workers) == 1:
            for stage_index in range(stage_count):
                run_task(stage_index, 0)
        else:
            scheduler = StageScheduler(run_task, stage_count, len(self._workers))
            functions = [partial(scheduler.run_thread, index) for index in range(len(self._workers))]
            self._pool.run_concurrently(functions, cancel=scheduler.stop_threads)
        return np.sum([worker.losses for worker in self._workers], axis=0)
