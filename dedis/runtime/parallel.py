"""One way to run independent jobs: here, in worker processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

import dltoolbox

from ..errors import InputError, interrupted

T = TypeVar("T")
R = TypeVar("R")
_QUIET = 10.0  # Seconds.


def read_ahead(read: Callable[[T], R], items: Iterable[T], depth: int = 2) -> Iterator[R]:
    """``map(read, items)``, with the next few being read while the caller works on this one."""
    with ThreadPoolExecutor(depth) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(read, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _end_with(parent: Any) -> None:
    parent.join()
    os._exit(1)


def _start_worker(jobs: int) -> None:
    threading.Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C a worker finishes its job, and gets no other.
    blas = ThreadpoolController().select(user_api="blas")
    blas.limit(limits=max(1, max((lib.num_threads for lib in blas.lib_controllers), default=1) // jobs))


@contextmanager
def open_executor(jobs: int = 1, dask: str | None = None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at `dask`, or of `jobs` processes that share the cores, or None."""
    if jobs < 1:
        raise InputError(f"--jobs cannot be {jobs}: give 1 or more (this machine has {os.cpu_count()} cores)")
    if dask:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--dask needs Dask: pip install 'dask[distributed]'") from error
        with Client(dask) as client:
            yield client.get_executor(pure=False)
    elif jobs > 1:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (jobs,)) as pool:
            yield pool
    else:
        yield None


def _on_backend(backend: str, function: Callable[[T], R], item: T) -> R:
    with dltoolbox.use_backend(backend):
        return function(item)


def run_all(
    function: Callable[[T], R], items: Sequence[T], executor: Executor | None, name: str
) -> Iterator[tuple[T, Callable[[], R]]]:
    """Yield each item, as it is done, with a call that returns ``function(item)`` or raises what that raised."""
    job = partial(_on_backend, dltoolbox.get_backend().name, function)

    def bar(steps: Iterable[Any]) -> Iterator[Any]:
        shown, said = tqdm(steps, name, len(items), disable=None, leave=False), time.monotonic()
        for done, step in enumerate(shown):
            if interrupted.is_set():
                raise KeyboardInterrupt
            if shown.disable and time.monotonic() - said > _QUIET:  # A pipe gets lines in place of the bar.
                logging.getLogger("dedis").info("%s: %d of %d", name, done, len(items))
                said = time.monotonic()
            yield step

    if executor is None:
        yield from ((item, partial(job, item)) for item in bar(items))
        return
    futures: dict[Any, T] = {executor.submit(job, item): item for item in items}
    try:
        yield from ((futures.pop(future), future.result) for future in bar(as_completed(futures)))
    finally:
        for future in futures:
            future.cancel()
