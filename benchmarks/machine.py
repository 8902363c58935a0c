"""What the machine does to training: other jobs on its cores, and the memory allocator."""

import multiprocessing
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from threadpoolctl import threadpool_limits

import dltoolbox as dl

from . import ours
from .cases import HEADLINES, Case
from .timing import best, duration, header, in_fresh_process, once, row

_BUSY = [
    Case("nn", (130, 128, 64, 25, 1), 1_000_000, 512),
    *HEADLINES[1:],
    Case("sae", (331, 77), 200_000, 1000),
    Case("nn", (1203, 1501, 999, 13), 10_000),
]


def _in_step(case: Case, start: Any, threads: int | None = None) -> float:
    with threadpool_limits(threads):
        work = ours.prepare(case)
        ours.prepare(replace(case, samples=2 * case.batch))()
        times = []
        for _ in range(3):
            start.wait()
            times.append(once(work))
    return sorted(times)[1]


def busy(args: Namespace) -> None:
    """The median of three trainings: alone, alone on one thread, and the slower of two that start together."""
    header("case", "alone", "on one thread", "two at once")
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(2, spawn) as pool:
        for case in _BUSY:
            alone, single = (pool.submit(_in_step, case, manager.Barrier(1), n).result() for n in (None, 1))
            together = max(pool.map(_in_step, [case] * 2, [manager.Barrier(2)] * 2))
            row([case, duration(alone), f"{single / alone:.2f}×", f"{together / alone:.2f}×"])


def _with_allocation(case: Case, allocate: bool) -> float:
    with nullcontext() if allocate else patch("dltoolbox.backend.cpu._keep_freed_memory"):
        dl.set_backend("numpy")
    return best(ours.prepare(case))


def pages(args: Namespace) -> None:
    """The gain from the large allocation with which the NumPy backend starts."""
    header("case", "ours", "without the allocation")
    for case in (replace(HEADLINES[3], samples=15_000), replace(HEADLINES[4], samples=15_000)):
        with_it, without = (in_fresh_process(_with_allocation, case, allocate) for allocate in (True, False))
        row([case, duration(with_it), f"{without / with_it:.2f}×"])
