"""dltoolbox beside PyTorch, JAX, scikit-learn and the original. Each side has a process of its own."""

import os
from argparse import Namespace
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import lru_cache, partial
from tempfile import TemporaryDirectory

import numpy as np

import dltoolbox as dl

from . import octave, ours
from .cases import CASES, HEADLINES, Case, Work
from .timing import best, duration, fresh_process, header, in_fresh_process, peak_megabytes, row

_ROUND_COUNT = 3  # The sides take turns, so that a change in the machine's speed affects them all.


@lru_cache(maxsize=1)
def _prepare_work(side: str, case: Case, backend: str) -> Work | None:
    if side == "ours":
        dl.set_backend(backend)
        return ours.prepare(case)
    if side == "scikit-learn":
        from . import scikit

        return scikit.prepare(case)
    if side == "JAX":
        os.environ["JAX_PLATFORMS"] = "cuda" if backend == "cupy" else "cpu"
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        from . import jax_scan

        return jax_scan.prepare(case)
    if side == "compile" and not case.headline:
        return None
    from . import pytorch

    return pytorch.prepare(case, side, "cuda" if backend == "cupy" else "cpu")


def _time_side(side: str, case: Case, backend: str) -> float | None:
    work = _prepare_work(side, case, backend)
    return work and best(work, budget=0.3 if case.headline else 0.1, min_run_count=1)


def _time_case(pools: dict[str, Executor], case: Case, backend: str) -> list[float | None]:
    """Each side's shortest time, or None if it does not have the case."""
    times: dict[str, list[float]] = {side: [] for side in pools}
    for _ in range(_ROUND_COUNT):
        for side, pool in pools.items():
            if seconds := pool.submit(_time_side, side, case, backend).result():
                times[side].append(seconds)
    return [min(side_times, default=None) for side_times in times.values()]


def _peak(dtype: str, backend: str) -> float:
    dl.set_backend(backend)
    side = 8192 if backend == "cupy" else 2560
    a = dl.to_device(np.random.default_rng(0).random((side, side), dtype))
    b = a.copy()
    return 2 * side**3 / best(lambda: float((a @ b)[0, 0]), budget=5)


def speed(args: Namespace) -> None:
    """Each peer's column is its time over ours."""
    peers = ["eager", "graph" if args.backend == "cupy" else "scikit-learn", "JAX"]
    if args.backend == "numpy" and not args.quick:
        peers.append("compile")
    peaks = {dtype: in_fresh_process(_peak, dtype, args.backend) for dtype in ("float32", "float64")}
    print("\nMatrix-product peak:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s in {dtype}" for dtype, peak in peaks.items()))
    names = [peer if peer in ("scikit-learn", "JAX") else f"PyTorch {peer}" for peer in peers]
    header("case", "ours", "GFLOP/s", *names, *["original"] * bool(args.octave))
    with ExitStack() as stack:
        pools = {side: stack.enter_context(fresh_process()) for side in ("ours", *peers)}
        for case in HEADLINES if args.quick and not args.only else CASES:
            if not any(text in str(case) for text in args.only or [""]):
                continue
            own, *others = _time_case(pools, case, args.backend)
            if args.octave:
                others.append(octave.seconds(case, args.octave) if case.headline else None)
            throughput = f"{case.flops / own / 1e9:.1f}"
            row([case, duration(own), throughput, *(f"{t / own:.2f}×" if t else "–" for t in others)])


def files(args: Namespace) -> None:
    """Reading compressed data of MNIST's size from both of Matlab's formats."""
    import matio

    header("format", "load_mat")
    with TemporaryDirectory() as folder:
        pixels = (np.random.default_rng(0).random((60_000, 784)) > 0.8) * np.uint8(255)
        for version in ("v7", "v7.3"):
            matio.save_to_mat(path := f"{folder}/{version}.mat", {"train_x": pixels}, version=version)
            row([version, duration(best(partial(dl.load_mat, path)))])


def _training_peak(case: Case) -> float:
    ours.prepare(case)()
    return peak_megabytes()


def memory(args: Namespace) -> None:
    header("case", "peak memory, MB", "data + 6× weights + 200 MB")
    for case in HEADLINES:
        allowed = (sum(a.nbytes for a in case.data()) + 6 * 4 * sum(case.weights)) / 1e6 + 200
        row([case, f"{in_fresh_process(_training_peak, case):.0f}", f"{allowed:.0f}"])
