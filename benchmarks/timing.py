"""Timers, fresh processes and tables."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best(work: Callable[[], object], budget: float = 1.0, min_run_count: int = 2) -> float:
    """The shortest of at least `min_run_count` runs, and of as many as fit in `budget` seconds."""
    times = [once(work) for _ in range(min_run_count)]
    while sum(times) < budget and len(times) < 500:
        times.append(once(work))
    return min(times)


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    with fresh_process() as pool:
        return pool.submit(function, *args).result()


def peak_megabytes() -> float:
    """Of this process, on Linux."""
    status = Path("/proc/self/status")
    return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6 if status.exists() else float("nan")


def duration(seconds: float) -> str:
    unit, name = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * unit:.3g} {name}"


def row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(cells)
    row(["---"] * len(cells))
