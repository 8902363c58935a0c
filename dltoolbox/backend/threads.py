"""The cores that this process may use, and the threads that use them.

BLAS's threads spin while they wait for each other, so on a busy machine every product waits for a thread that is
not running. These threads sleep while they wait.
"""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cached_property
from queue import SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# OpenBLAS stops its threads before a fork, and deadlocks if another thread changes their number meanwhile.
_limit_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_limit_lock.acquire, after_in_parent=_limit_lock.release, after_in_child=_limit_lock.release
    )


def _find_limit_setter(library: Any) -> Callable[[int], object]:
    """threadpoolctl ignores changes to OpenBLAS's process-wide limit from all threads but one, so call OpenBLAS."""
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for getter_name in library.check_symbols:
            if setter := getattr(library.dynlib, getter_name.replace("_get_", "_set_"), None):
                return setter
    return library.set_num_threads


class BlasLimit:
    """A context that limits BLAS to one thread, from any thread, until the last thread has left it. It does not nest.

    If Ctrl-C interrupts entering or leaving, that thread's next use restores the original limits.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._setters = [_find_limit_setter(library) for library in self._libraries]
        self._thread_ids: set[int] = set()
        self._is_limited = False
        self._original_limits: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._release_in_child)

    def _restore_limits(self) -> None:
        for set_limit, limit in zip(self._setters, self._original_limits):
            set_limit(limit)
        self._is_limited = False

    def _release_in_child(self) -> None:
        """The threads that hold the limit do not exist in a forked child, so they would never lift it."""
        self._thread_ids.clear()
        if self._is_limited:
            self._restore_limits()

    def __enter__(self) -> None:
        with _limit_lock:
            if not self._is_limited:
                self._original_limits = [library.num_threads for library in self._libraries]
                self._is_limited = True
            if self._thread_ids <= {threading.get_ident()}:
                for set_limit in self._setters:
                    set_limit(1)
            self._thread_ids.add(threading.get_ident())

    def __exit__(self, *exception: object) -> None:
        with _limit_lock:
            self._thread_ids.discard(threading.get_ident())
            if not self._thread_ids:
                self._restore_limits()

    @cached_property
    def _available_core_count(self) -> int:
        """Under the affinity mask and the cgroup's quota."""
        return _count_cores()

    @property
    def core_count(self) -> int:
        """Within the context: the cores available, or fewer if the user has limited BLAS, detected or not."""
        limits = self._original_limits
        if not limits:
            limits = [int(value) for name in _LIMIT_VARIABLES if (value := os.environ.get(name, "")).isdigit()]
        return 1 if 1 in limits else max(1, min([self._available_core_count, *limits]))


def _count_cores() -> int:
    try:
        from loky import cpu_count
    except RuntimeError:  # loky registers an exit handler, which fails once the main thread has returned.
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cpu_count()


class _Job:
    """A function for a helper thread. Whoever acquires `lock` first, helper or caller, decides whether it runs."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function
        self.context = copy_context()
        self.lock = threading.Lock()
        self.error: BaseException | None = None


class ThreadPool:
    """Daemon threads. Unlike a ``ThreadPoolExecutor``, they accept work after the main thread has returned."""

    def __init__(self) -> None:
        self._idle_queues: list[SimpleQueue[_Job]] = []

    def _run_next_job(self, queue: "SimpleQueue[_Job]") -> None:
        job = queue.get()
        has_lock = job.lock.acquire(blocking=False)
        try:
            if has_lock:
                job.context.run(job.function)
        except BaseException as error:
            job.error = error
        self._idle_queues.append(queue)
        if has_lock:
            job.lock.release()

    def _serve_queue(self, queue: "SimpleQueue[_Job]") -> None:
        while True:
            self._run_next_job(queue)

    def _submit_job(self, job: _Job) -> None:
        try:
            queue = self._idle_queues.pop()
        except IndexError:
            queue = SimpleQueue()
            threading.Thread(target=self._serve_queue, args=[queue], name="dltoolbox", daemon=True).start()
        queue.put(job)

    def run_concurrently(self, functions: Sequence[Callable[[], None]], cancel: Callable[[], None]) -> None:
        """Call the first function in this thread, and each other one in a thread of its own.

        A function that has not started when the first one returns is dropped. If this thread gets an exception,
        such as Ctrl-C, `cancel` must make the others return.
        """
        jobs = [_Job(function) for function in functions[1:]]
        try:
            for job in jobs:
                self._submit_job(job)
            copy_context().run(functions[0])
        except BaseException:
            cancel()
            raise
        finally:
            for job in jobs:
                job.lock.acquire()
        for job in jobs:
            if job.error:
                raise job.error


class StageScheduler:
    """Runs ``run_task(stage, task)`` for each of `task_count` tasks of each stage, one stage after another.

    Thread i starts with task i, whose data is in its cache, and then takes any task that has not started. So a thread
    that gets no core delays the others only if it is preempted within a task.
    """

    def __init__(self, run_task: Callable[[int, int], None], stage_count: int, task_count: int) -> None:
        self._run_task = run_task
        self._stage_count = stage_count
        self._finished_tasks = itertools.count(1)
        self._queues: list[SimpleQueue[tuple[int, dict[int, bool]] | None]] = [SimpleQueue() for _ in range(task_count)]
        self._is_stopped = False
        self._start_stage(0)

    def _start_stage(self, stage: int) -> None:
        if stage == self._stage_count:
            self.stop_threads()
            return
        message = (stage, dict.fromkeys(range(len(self._queues)), True))
        for queue in self._queues:
            queue.put(message)

    def stop_threads(self) -> None:
        self._is_stopped = True
        for queue in self._queues:
            queue.put(None)

    def run_thread(self, thread_index: int) -> None:
        task_count = len(self._queues)
        tasks = [*range(thread_index, task_count), *range(thread_index)]
        try:
            while (message := self._queues[thread_index].get()) and not self._is_stopped:
                stage, pending_tasks = message
                for task in tasks:
                    if pending_tasks.pop(task, False):
                        self._run_task(stage, task)
                        if next(self._finished_tasks) % task_count == 0:
                            self._start_stage(stage + 1)
        finally:
            self.stop_threads()
