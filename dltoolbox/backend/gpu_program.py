"""Replay a recorded step on the GPU, as a CUDA graph in which independent kernels run concurrently."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .cublas import Cublas, get_layout
from .kernels import Kernel, compile_kernel, get_byte_range
from .operands import Array
from .tracing import Operation, get_input_arrays

CUBLAS_MIN_WORK = 1 << 26  # Multiply-adds from which cuBLAS beats the generated kernel with its fused function,
FUSED_MAX_K = 256  # unless the inner dimension is so short that memory traffic dominates.
GRAPH_NODE_COUNT = 64  # A graph holds several steps, since a launch takes longer than a small kernel.


def needs_cublas(operation: Operation) -> bool:
    if (product := operation.product) is None:
        return False
    k_count = product.a.shape[-1]
    if operation.size * k_count < CUBLAS_MIN_WORK or (k_count <= FUSED_MAX_K and operation.dtype.itemsize == 4):
        return False
    batch_axis_count = sum(length > 1 for length in operation.shape[:-2])
    return batch_axis_count <= 1 and bool(get_layout(product.a) and get_layout(product.b))


class _Node(NamedTuple):
    """A launch, given the step's offset from the counter, and the byte ranges that it accesses."""

    launch: Callable[[int], None]
    reads: list[tuple[int, int]]
    writes: list[tuple[int, int]]

    def conflicts_with(self, other: "_Node") -> bool:
        return _has_overlap(self.writes, other.reads + other.writes) or _has_overlap(self.reads, other.writes)


def _has_overlap(ranges: list[tuple[int, int]], other_ranges: list[tuple[int, int]]) -> bool:
    for lower, upper in ranges:
        for other_lower, other_upper in other_ranges:
            if lower < other_upper and other_lower < upper:
                return True
    return False


def _find_dependencies(nodes: list[_Node], step_count: int) -> tuple[list[list[int]], list[set[int]]]:
    """For each node of `step_count` consecutive steps: the nodes that it directly waits for, and all its ancestors."""
    conflicts = [[node.conflicts_with(other) for other in nodes] for node in nodes]
    dependencies: list[list[int]] = []
    ancestors: list[set[int]] = []
    for index in range(step_count * len(nodes)):
        dependencies.append([])
        ancestors.append(set())
        for earlier in range(index - 1, max(-1, index - len(nodes) - 1), -1):
            is_conflict = conflicts[index % len(nodes)][earlier % len(nodes)] or earlier == index - len(nodes)
            if is_conflict and earlier not in ancestors[index]:
                dependencies[index].append(earlier)
                ancestors[index] |= ancestors[earlier] | {earlier}
    return dependencies, ancestors


class GraphProgram:
    """`streams` is the calling thread's pool of capture streams, which grows as needed."""

    def __init__(
        self, cupy: Any, cublas: Cublas, streams: list[Any], operations: list[Operation], step_count: int
    ) -> None:
        self._cupy = cupy
        self._cublas = cublas
        self._streams = streams
        self._step_count = step_count
        self._counter = cupy.zeros(2, np.uint32)
        self._advance_kernel = compile_kernel(cupy, (("ADVANCE_COUNTER", 1),))
        self._kernels: list[Kernel] = []
        self._nodes: list[_Node] = []
        self._product_buffers: dict[tuple[Any, ...], Array] = {}
        for operation in operations:
            self._add_operation(operation)
        self._graph_steps = max(1, min(GRAPH_NODE_COUNT // len(self._nodes), step_count // 2))
        self._graph: Any = None

    def _add_node(self, launch: Callable[[int], None], reads: list[Array], writes: list[Array]) -> None:
        self._nodes.append(_Node(launch, list(map(get_byte_range, reads)), list(map(get_byte_range, writes))))

    def _add_operation(self, operation: Operation) -> None:
        operands = list(operation.operands.values())
        stored_product = None
        if operation.product and needs_cublas(operation):
            a, b = get_input_arrays(operation.product)
            key = (operation.shape, operation.dtype)
            if key not in self._product_buffers:
                self._product_buffers[key] = self._cupy.empty(*key)
            stored_product = self._product_buffers[key]
            multiply = partial(self._cublas.multiply_matrices, a, b, stored_product)
            self._add_node(lambda step_offset: multiply(), [a, b], [stored_product, self._cublas.workspace])
            operands = [stored_product if operand is operation.product else operand for operand in operands]
        kernel = Kernel(self._cupy, operation, stored_product, self._step_count)
        self._kernels.append(kernel)
        reads = [array for operand in operands for array in get_input_arrays(operand)]
        self._add_node(partial(kernel.launch, self._counter), reads, list(operation.outputs.values()))

    def _advance_counter(self, increment: int) -> None:
        self._advance_kernel((1,), (1,), (self._counter, np.int32(increment), np.int32(self._step_count)))

    def _launch_steps(self, step_count: int) -> None:
        for step_offset in range(step_count):
            for node in self._nodes:
                node.launch(step_offset)
        self._advance_counter(step_count)

    def _get_stream(self, index: int) -> Any:
        if index == len(self._streams):
            self._streams.append(self._cupy.cuda.Stream(non_blocking=True))
        return self._streams[index]

    def _capture_nodes(self, origin: Any) -> None:
        """Launch each node on a stream whose last node is one of its ancestors, which adds no false dependency."""
        dependencies, ancestors = _find_dependencies(self._nodes, self._graph_steps)
        start_event = origin.record()
        events: list[Any] = []
        last_nodes: list[int] = []  # By stream.
        for index, waits_for in enumerate(dependencies):
            stream_index = next((i for i, last in enumerate(last_nodes) if last in ancestors[index]), len(last_nodes))
            stream = self._get_stream(1 + stream_index)
            last_nodes[stream_index : stream_index + 1] = [index]
            for event in [events[earlier] for earlier in waits_for] or [start_event]:
                stream.wait_event(event)
            step_offset, node_index = divmod(index, len(self._nodes))
            with stream:
                self._nodes[node_index].launch(step_offset)
            events.append(stream.record())
        for index in last_nodes:
            origin.wait_event(events[index])

    def _capture_graph(self) -> Any:
        with self._get_stream(0) as origin:
            origin.begin_capture()
            try:
                self._capture_nodes(origin)
                self._advance_counter(self._graph_steps)
            finally:
                graph = origin.end_capture()
        return graph

    def run(self, report_progress: Callable[[int], object]) -> np.ndarray:
        graph_count, direct_count = divmod(self._step_count, self._graph_steps)
        if self._graph is None and not direct_count:
            # A direct launch compiles and loads the kernels, and the GPU runs it while the host captures.
            graph_count -= 1
            direct_count = self._graph_steps
        if direct_count:
            self._launch_steps(direct_count)
        if graph_count:
            self._graph = self._graph or self._capture_graph()
        for _ in range(graph_count):
            self._graph.launch(self._cupy.cuda.get_current_stream())
        sums = [kernel.sums.sum(axis=1, dtype=np.float64) for kernel in self._kernels if kernel.sums is not None]
        losses = np.sum([terms.get() for terms in sums], axis=0)
        report_progress(self._step_count)
        return losses
