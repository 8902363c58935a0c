"""The NumPy backend's threads."""

import itertools
import os
import subprocess
import sys
import textwrap
import threading
from types import SimpleNamespace

import loky
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import dltoolbox as dl
from dltoolbox.backend import _create, threads
from dltoolbox.draws import Draws


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 4)
    _create.cache_clear()
    with threadpool_limits(4), dl.use_backend("numpy") as backend:
        yield backend
    _create.cache_clear()


def blas_threads():
    return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def count():
    found = threads.BlasLimit()
    with found:
        return found.core_count


def test_blas_has_one_thread_in_training_and_its_own_again_after(four_cores, rng):
    seen = []

    def random(size, dtype):
        seen.append(blas_threads())
        return rng.random(size)

    nn = dl.nnsetup([5, 4, 2], rng=0)
    nn.dropoutFraction = 0.5
    dl.nntrain(nn, rng.random((8, 5)), np.eye(2)[[0, 1] * 4], rng=SimpleNamespace(random=random, permutation=np.arange))
    assert seen == [1] and blas_threads() == 4


@pytest.mark.parametrize("interrupted_call", [1, 2], ids=["entering", "leaving"])
def test_blas_limit_is_restored_by_the_next_use_after_an_interrupt(four_cores, interrupted_call):
    limit = threads.BlasLimit()
    set_limit = limit._setters[0]
    call_numbers = itertools.count(1)

    def set_limit_and_interrupt(thread_count):
        is_interrupted = next(call_numbers) == interrupted_call
        set_limit(1 if is_interrupted else thread_count)
        if is_interrupted:
            raise KeyboardInterrupt

    limit._setters[0] = set_limit_and_interrupt
    with pytest.raises(KeyboardInterrupt), limit:
        pass
    with limit:
        assert (blas_threads(), limit.core_count) == (1, 4)
    assert blas_threads() == 4


def test_the_cores_are_the_machines_under_the_users_limit(four_cores, monkeypatch):
    assert count() == 4
    with threadpool_limits(3):
        assert count() == 3
    unseen = SimpleNamespace(select=lambda **_: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(threads, "ThreadpoolController", lambda: unseen)
    for name in threads._LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert count() == 4
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert count() == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks")
def test_the_affinity_mask_limits_the_cores(two_threads):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_an_error_in_any_thread_reaches_the_caller(four_cores):
    everyone = threading.Barrier(4, timeout=30)

    def work(_):
        everyone.wait()
        if threading.current_thread().name.startswith("dltoolbox"):
            raise KeyError

    with four_cores.parallel(), pytest.raises(KeyError):
        four_cores.map(work, range(4))


@pytest.mark.parametrize("shape", [(2003, 301, 127), (61, 1501, 803)])
@pytest.mark.parametrize("order", "CF")
def test_a_shared_product_is_the_plain_one(four_cores, rng, shape, order):
    a, b = rng.random(shape[:2]), np.asarray(rng.random(shape[1:]), order=order)
    np.testing.assert_allclose(four_cores.matmul(a, b), a @ b)


def test_a_shared_batch_takes_the_same_step(four_cores, rng):
    nn, x, y = dl.nnsetup([300, 100, 4], rng=0), rng.standard_normal((2003, 300)), rng.random((2003, 4))
    nn.dropoutFraction = nn.inputZeroMaskedFraction = 0.2
    shared = dl.nntrain(nn, x, y, {"batchsize": 1500}, rng=0)
    with threadpool_limits(1):
        alone = dl.nntrain(nn, x, y, {"batchsize": 1500}, rng=0)
    np.testing.assert_allclose(shared.W[0], alone.W[0], atol=1e-12)
    np.testing.assert_allclose(shared.history.L, alone.history.L)


@pytest.mark.parametrize("fraction", [0.25, 0.1])
def test_masks_drop_their_fraction(backend, fraction):
    kept = dl.to_host(backend.evaluate(Draws(0).draw_mask((1000, 1000), np.float32, fraction)))
    assert 1 - kept.mean() == pytest.approx(fraction, abs=0.002)


@pytest.mark.parametrize("rows", [3, 30_000])
def test_huge_values_are_finite_and_nan_is_not(backend, rows):
    x = np.full((rows, 50), 1e30, np.float32)
    assert backend.all_finite(backend.to_device(x))
    x[-1, -1] = np.nan
    assert not backend.all_finite(backend.to_device(x))


def test_a_program_gives_the_same_bits_when_its_helper_threads_never_start(four_cores, rng, monkeypatch):
    nn, x, y = dl.nnsetup([300, 100, 4], rng=0), rng.standard_normal((2000, 300)), rng.random((2000, 4))
    nn.dropoutFraction = 0.2
    expected = dl.nntrain(nn, x, y, {"batchsize": 500}, rng=0)
    monkeypatch.setattr(threads.ThreadPool, "_submit_job", lambda pool, job: None)
    np.testing.assert_array_equal(dl.nntrain(nn, x, y, {"batchsize": 500}, rng=0).W[0], expected.W[0])


def run_multithreaded_script(source):
    """Run `source` in a new interpreter with no BLAS thread limit, and return its standard output."""
    if (os.cpu_count() or 1) < 2:
        pytest.skip("requires at least 2 CPU cores")
    preamble = """
        import threading
        import numpy as np
        import dltoolbox as dl
        from threadpoolctl import threadpool_info

        def get_blas_thread_count():
            return min(info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas")

        def train_network():
            x = np.random.default_rng(0).random((600, 784), dtype="float32")
            y = np.eye(10, dtype="float32")[x[:, :10].argmax(axis=1)]
            network = dl.nnsetup([784, 400, 10], activation_function="relu", rng=0)
            network.output = "softmax"
            return dl.nntrain(network, x, y, dl.Opts(numepochs=1, batchsize=300), rng=0)
    """
    environment = {name: value for name, value in os.environ.items() if name not in threads._LIMIT_VARIABLES}
    command = [sys.executable, "-c", textwrap.dedent(preamble) + textwrap.dedent(source)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment)
    assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr
    return process.stdout


def test_blas_is_limited_to_one_thread_in_a_worker_thread():
    output = run_multithreaded_script("""
        def print_blas_thread_count():
            with dl.get_backend().parallel():
                print(get_blas_thread_count())

        print_blas_thread_count()
        worker = threading.Thread(target=print_blas_thread_count)
        worker.start()
        worker.join()
    """)
    assert output.split() == ["1", "1"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_fork_does_not_deadlock_training_in_a_worker_thread():
    """The deadlock is a race, so the main thread forks 100 times."""
    output = run_multithreaded_script("""
        import os
        import time

        stop_requested = threading.Event()

        def train_until_stopped():
            while not stop_requested.is_set():
                train_network()

        train_network()
        worker = threading.Thread(target=train_until_stopped, daemon=True)
        worker.start()
        for _ in range(100):
            time.sleep(0.02)
            if (child_id := os.fork()) == 0:
                os._exit(0)
            os.waitpid(child_id, 0)
        stop_requested.set()
        worker.join(timeout=15)
        print("deadlocked" if worker.is_alive() else "finished", flush=True)
        os._exit(0)
    """)
    assert output.split() == ["finished"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_a_child_forked_during_training_gets_the_original_blas_limit():
    output = run_multithreaded_script("""
        import os

        barrier = threading.Barrier(2)

        def hold_limit():
            with dl.get_backend().parallel():
                barrier.wait()
                barrier.wait()

        print(get_blas_thread_count(), flush=True)
        threading.Thread(target=hold_limit).start()
        barrier.wait()
        if (child_id := os.fork()) == 0:
            print(get_blas_thread_count(), flush=True)
            os._exit(0)
        os.waitpid(child_id, 0)
        barrier.wait()
    """)
    parent_limit, child_limit = output.split()
    assert child_limit == parent_limit


def test_training_in_a_non_daemon_thread_continues_after_the_main_thread_exits():
    output = run_multithreaded_script("""
        def train_after_main_thread():
            threading.main_thread().join()
            train_network()
            print("finished")

        train_network()
        threading.Thread(target=train_after_main_thread).start()
    """)
    assert output.split() == ["finished"]


def test_first_training_can_start_after_the_main_thread_exits():
    output = run_multithreaded_script("""
        def train_after_main_thread():
            threading.main_thread().join()
            train_network()
            print("finished")

        threading.Thread(target=train_after_main_thread).start()
    """)
    assert output.split() == ["finished"]


@pytest.mark.parametrize("is_in_caller", [True, False], ids=["caller", "helper"])
def test_an_error_in_one_thread_of_a_program_stops_all_and_reaches_the_caller(
    four_cores, rng, is_in_caller, monkeypatch
):
    has_failed = threading.Event()

    def gather_rows(cursor, operand, out):
        if threading.current_thread().name.startswith("dltoolbox") != is_in_caller:
            has_failed.set()
            raise KeyError
        has_failed.wait(timeout=30)
        out.fill(0)

    nn, x, y = dl.nnsetup([300, 100, 4], rng=0), rng.standard_normal((2000, 300)), rng.random((2000, 4))
    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr("dltoolbox.backend.cpu_worker._Cursor.gather_rows", gather_rows)
        dl.nntrain(nn, x, y, {"batchsize": 1000}, rng=0)
    assert np.isfinite(dl.nntrain(nn, x, y, {"batchsize": 1000}, rng=0).history.L).all()
