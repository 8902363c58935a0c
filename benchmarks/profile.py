"""Where the calling thread's time goes in each case of the toolbox benchmark, on the CPU."""

import threading
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from typing import Any
from unittest.mock import patch

from dltoolbox.backend.cpu import NumpyBackend
from dltoolbox.backend.cpu_worker import Worker

from . import ours
from .cases import CASES, Case
from .timing import header, once, row

_CATEGORIES = ("products", "element-wise", "random numbers", "gathering rows", "input check")
_CATEGORY_BY_CALL = {
    "matmul": "products",
    "dot": "products",
    "fill_output": "random numbers",
    "gather_rows": "gathering rows",
}


def _profile_case(case: Case) -> list[str]:
    """The fraction of the time in each category, and the rest."""
    seconds: Counter[str] = Counter()
    active_categories: list[str] = []
    stage_logs: list[tuple[list[Any], list[float]]] = []

    def add_timer(category: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_timed(*arguments: Any) -> Any:
            if threading.current_thread() is not threading.main_thread() or active_categories:
                return function(*arguments)
            active_categories.append(category)
            start = time.perf_counter()
            result = function(*arguments)
            seconds[category] += time.perf_counter() - start
            active_categories.pop()
            return result

        return call_timed

    def run_timed_stage(worker: Worker, step: int, stage: int) -> None:
        worker._cursor.step = step
        calls = worker.stages[stage]
        timestamps = [time.perf_counter()]
        for call in calls:
            call()
            timestamps.append(time.perf_counter())
        if threading.current_thread() is threading.main_thread():
            stage_logs.append((calls, timestamps))

    work = ours.prepare(case)
    repeat_count = max(1, int(0.5 / once(work)))
    with ExitStack() as stack:
        stack.enter_context(patch.object(Worker, "run_stage", run_timed_stage))
        for name, category in (("matmul", "products"), ("all_finite", "input check")):
            stack.enter_context(patch.object(NumpyBackend, name, add_timer(category, getattr(NumpyBackend, name))))
        total = sum(once(work) for _ in range(repeat_count))
    for calls, timestamps in stage_logs:
        for call, (start, end) in zip(calls, pairwise(timestamps)):
            seconds[_CATEGORY_BY_CALL.get(getattr(call, "func", call).__name__, "element-wise")] += end - start
    parts = [seconds[category] for category in _CATEGORIES]
    return [f"{part / total:.0%}" if part else "–" for part in (*parts, total - sum(parts))]


def print_profiles(args: Namespace) -> None:
    header("case", *_CATEGORIES, "waiting and other")
    for case in CASES:
        if case.family != "likelihood" and any(text in str(case) for text in args.only or [""]):
            row([case, *_profile_case(case)])
