"""Recorded steps give the results of plain calls: on CPU threads, on the CUDA emulator and on a GPU."""

import gc
import math
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import loky
import numpy as np
import pytest
from scipy.special import expit
from threadpoolctl import threadpool_limits
from trainers import ALL_TRAINERS, DETERMINISTIC_TRAINERS, STOCHASTIC_TRAINERS, create_dataset, for_each_trainer

import dltoolbox as dl
from dltoolbox.backend import (
    Product,
    Reduction,
    Rows,
    _create,
    backend_override,
    cpu,
    divide_range,
    gpu_program,
    kernels,
)
from dltoolbox.draws import Draws
from dltoolbox.losses import dot
from dltoolbox.structs import map_arrays

CUPY = pytest.param("cupy", marks=pytest.mark.gpu)
each_engine = pytest.mark.parametrize("backend", ["numpy", "emulator", CUPY], indirect=True)
each_gpu_engine = pytest.mark.parametrize("backend", ["emulator", CUPY], indirect=True)


@contextmanager
def use_plain_numpy():
    token = backend_override.set(dl.Backend("numpy", np, 1 << 18))
    try:
        yield
    finally:
        backend_override.reset(token)


def create_literal_rng():
    generator = np.random.default_rng(0)
    return SimpleNamespace(random=generator.random, permutation=generator.permutation)


def assert_models_close(actual, expected, tolerance=1e-10):
    actual_arrays, expected_arrays = [], []
    map_arrays(actual_arrays.append, actual)
    map_arrays(expected_arrays.append, expected)
    assert actual_arrays
    for actual_array, expected_array in zip(actual_arrays, expected_arrays, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, rtol=0, atol=tolerance, equal_nan=False)


@each_engine
@for_each_trainer(DETERMINISTIC_TRAINERS)
def test_replayed_training_matches_plain_calls(backend, train_model):
    actual = train_model(*create_dataset(), rng=0)
    with use_plain_numpy():
        assert_models_close(actual, train_model(*create_dataset(), rng=0))


@each_engine
@for_each_trainer(STOCHASTIC_TRAINERS)
def test_training_on_literal_draws_matches_plain_calls(backend, train_model):
    dataset = create_dataset(row_count=17)
    actual = train_model(*dataset, rng=create_literal_rng())
    with use_plain_numpy():
        assert_models_close(actual, train_model(*dataset, rng=create_literal_rng()))


@each_gpu_engine
@pytest.mark.parametrize(("name", "dtype", "tolerance"), [("sgd", np.float32, 1e-4), ("cnn", np.float64, 1e-10)])
def test_training_through_cublas_matches_plain_calls(backend, name, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(gpu_program, "CUBLAS_MIN_WORK", 0)
    monkeypatch.setattr(gpu_program, "FUSED_MAX_K", 0)
    actual = DETERMINISTIC_TRAINERS[name](*create_dataset(dtype), rng=0)
    with use_plain_numpy():
        assert_models_close(actual, DETERMINISTIC_TRAINERS[name](*create_dataset(dtype), rng=0), tolerance)


@each_gpu_engine
def test_cnn_training_in_chunks_through_cublas_matches_plain_calls(backend, monkeypatch):
    monkeypatch.setattr(gpu_program, "CUBLAS_MIN_WORK", 0)
    monkeypatch.setattr("dltoolbox.cnn.descent.chunks", lambda samples, width: divide_range(samples, 3))
    actual = DETERMINISTIC_TRAINERS["cnn"](*create_dataset(), rng=0)
    with use_plain_numpy():
        assert_models_close(actual, DETERMINISTIC_TRAINERS["cnn"](*create_dataset(), rng=0))


@pytest.mark.parametrize("is_exp_faster", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_both_forms_of_the_logistic_function_are_accurate_and_saturate_exactly(is_exp_faster, dtype, monkeypatch):
    monkeypatch.setattr("dltoolbox.activations._IS_EXP_FASTER", is_exp_faster)
    z = np.linspace(-1000, 1000, 20_001, dtype=dtype)
    actual = dl.sigm(z)
    np.testing.assert_allclose(actual, expit(z.astype(np.float64)), rtol=0, atol=2 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(actual[abs(z) > 50], z[abs(z) > 50] > 0)


@each_engine
def test_tanh_opt_keeps_its_relative_precision_near_zero(backend):
    np.testing.assert_allclose(dl.tanh_opt(np.full(5000, 1e-7, np.float32)), 1.7159 * 2 / 3 * 1e-7, rtol=1e-6)


@each_engine
def test_sigmrnd_accepts_float16(backend):
    samples = dl.sigmrnd(np.array([-60, 60], np.float16), rng=0)
    assert (samples.dtype, samples.tolist()) == (np.float16, [0, 1])


@for_each_trainer(ALL_TRAINERS)
@pytest.mark.parametrize(("thread_count", "cache"), [(2, 1 << 18), (3, 100), (9, 1 << 18)])
def test_seeded_training_does_not_depend_on_the_thread_count(train_model, thread_count, cache, monkeypatch):
    """The small cache divides products by columns, and nine threads leave some without rows."""
    with dl.use_backend("numpy"):
        expected = train_model(*create_dataset(), rng=0)
    monkeypatch.setattr(loky, "cpu_count", lambda: thread_count)
    monkeypatch.setattr(cpu, "_STEP_THREAD_WORK", 1)
    monkeypatch.setattr("dltoolbox.backend.cpu_program._MIN_DIVIDED_WORK", 1000)
    _create.cache_clear()
    try:
        with threadpool_limits(thread_count), dl.use_backend("numpy") as backend:
            backend.cache = cache
            assert_models_close(train_model(*create_dataset(), rng=0), expected)
    finally:
        _create.cache_clear()


@pytest.mark.parametrize("backend", ["numpy", "stand-in", "emulator"], indirect=True)
@pytest.mark.parametrize("name", ["sgd", "cnn", "rbm"])
def test_training_releases_its_data_without_garbage_collection(backend, name):
    x, y = dl.to_device(create_dataset())
    reference = weakref.ref(getattr(x, "_a", x))
    gc.disable()
    try:
        ALL_TRAINERS[name](x, y, rng=0)
        del x
        assert reference() is None
    finally:
        gc.enable()


def run_program(backend, step, step_count, run_count=1):
    indices = backend.to_device(np.zeros((step_count, 1), np.int64))
    program = backend.compile_step(step, indices, backend.to_device(np.zeros((step_count, 1))))
    return np.concatenate([program.run(lambda count: None) for _ in range(run_count)])


@each_engine
@pytest.mark.parametrize(
    ("draw_name", "arguments", "second_moment", "fourth_moment"),
    [
        ("draw_mask", [0.25], 0.75, 0.75),
        ("draw_normal_noise", [], 1, 3),
        ("draw_logistic_noise", [], math.pi**2 / 3, 7 * math.pi**4 / 15),
    ],
)
def test_each_replayed_step_draws_new_random_numbers(backend, draw_name, arguments, second_moment, fourth_moment):
    draw_operand = getattr(Draws(0), draw_name)

    def sum_squares(rows, scalars):
        return [dl.get_backend().apply(lambda a: dot(a, a), draw_operand((20, 25), np.float64, *arguments))]

    sums = run_program(backend, sum_squares, step_count=51, run_count=2)
    expected_deviation = math.sqrt(500 * (fourth_moment - second_moment**2))
    assert abs(sums.mean() - 500 * second_moment) < 4 * expected_deviation / math.sqrt(len(sums))
    assert sums.std() == pytest.approx(expected_deviation, rel=0.3)
    assert (sums[:51] == sums[51:]).mean() < 0.2


@each_gpu_engine
@pytest.mark.parametrize("tile", kernels.TILES, ids=str)
@pytest.mark.parametrize("order", ["C", "F"])
def test_product_kernel_matches_numpy_for_each_tile(backend, tile, order, monkeypatch, rng):
    monkeypatch.setattr(kernels, "select_tile", lambda *arguments: tile)
    a, b, bias = (rng.standard_normal(shape, np.float32) for shape in ((2, 131, 301), (301, 131), (131,)))
    device_a = dl.to_device(a) if order == "C" else dl.to_device(a.swapaxes(1, 2).copy()).swapaxes(1, 2)
    device_b = dl.to_device(b) if order == "C" else dl.to_device(b.T.copy()).T

    def add_bias(z, bias):
        z += bias
        return z, dot(z, z)

    actual, total = dl.to_host(backend.apply(add_bias, Product(device_a, device_b), dl.to_device(bias)))
    np.testing.assert_allclose(actual, a @ b + bias, atol=2e-4)
    np.testing.assert_allclose(total, (actual**2).sum(), rtol=1e-4)


@each_gpu_engine
def test_kernels_with_64_bit_indices_match_numpy(backend, monkeypatch, rng):
    monkeypatch.setattr(kernels, "_MAX_INT32_BYTES", 0)
    a, b, indices = rng.random((5, 7)), rng.random((7, 7)), rng.integers(7, size=5)
    device_a, device_b, device_indices = dl.to_device([a, b, indices])
    result = backend.apply(np.add, Product(device_a, device_b), Rows(device_b, device_indices))
    actual = dl.to_host(backend.evaluate(Reduction(np.maximum, result)))
    np.testing.assert_allclose(actual, (a @ b + b[indices]).max(axis=0))


@each_engine
def test_apply_propagates_nan(backend):
    a = dl.to_device(np.array([[1, np.nan], [np.nan, 2], [0, 0]]))
    assert np.isnan(dl.to_host(backend.evaluate(Reduction(np.maximum, a)))).all()
    assert np.isnan(dl.to_host(backend.apply(lambda a: a.clip(0, 1), a))).sum() == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda a: a if a > 0 else -a, "cannot branch"), (lambda a: np.exp(a, out=a), "cannot modify a Rows")],
)
def test_recording_rejects_a_function_that_cannot_be_replayed(function, message):
    def run_step(rows, scalars):
        return [dl.get_backend().apply(function, Rows(np.ones((2, 2)), rows))]

    with dl.use_backend("numpy") as backend, pytest.raises(TypeError, match=message):
        run_program(backend, run_step, step_count=1)
