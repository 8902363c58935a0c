"""The GPU backend's graphs, precision and self-check on the CUDA emulator, and its kernels under NVRTC."""

import ctypes
import importlib.metadata
import sys
import warnings

import cuda_emulator
import numpy as np
import pytest
from trainers import ALL_TRAINERS, create_dataset, for_each_trainer

import dltoolbox as dl
from dltoolbox.backend import gpu, gpu_program, kernels


@for_each_trainer(ALL_TRAINERS)
def test_each_trainer_captures_one_graph_and_replays_it(emulated_gpu, train_model):
    train_model(*create_dataset(), rng=0)
    (graph,) = cuda_emulator.captured_graphs
    assert graph.launch_count >= 3


@pytest.mark.parametrize(("switch", "expected_mode"), [(None, 0), ("0", 0), ("1", 3)])
def test_cublas_uses_tf32_only_under_cupys_switch(emulated_gpu, switch, expected_mode, monkeypatch):
    monkeypatch.setattr(gpu_program, "CUBLAS_MIN_WORK", 0)
    monkeypatch.setattr(cuda_emulator, "math_modes", [])
    monkeypatch.delenv("CUPY_TF32", raising=False)
    if switch:
        monkeypatch.setenv("CUPY_TF32", switch)
    ALL_TRAINERS["sgd"](*create_dataset(row_count=7), rng=0)
    assert set(cuda_emulator.math_modes) == {expected_mode}


def test_self_check_accepts_a_correct_gpu(emulated_cuda, monkeypatch):
    monkeypatch.setattr(cuda_emulator, "math_modes", [])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert type(gpu.create_gpu_backend()) is gpu.CupyBackend
    assert cuda_emulator.math_modes, "the check did not use cuBLAS"
    assert cuda_emulator.captured_graphs[0].launch_count == 2


def test_self_check_falls_back_to_plain_calls_after_a_wrong_result(emulated_cuda, monkeypatch):
    monkeypatch.setattr(cuda_emulator.Graph, "launch", lambda graph, stream: None)
    with pytest.warns(UserWarning, match="self-check failed.*weights differ from NumPy's"):
        assert type(gpu.create_gpu_backend()) is dl.Backend


def test_missing_nvmath_falls_back_to_plain_calls(emulated_cuda, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvmath.bindings", None)
    with pytest.warns(UserWarning, match="pip install nvmath-python"):
        backend = gpu.create_gpu_backend()
    assert (type(backend), backend.name) == (dl.Backend, "cupy")


def load_nvrtc():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs nvidia-cuda-nvrtc-cu12")
    (builtins_path,) = (file.locate() for file in files if file.name.startswith("libnvrtc-builtins.so"))
    ctypes.CDLL(str(builtins_path))
    return ctypes.CDLL(str(builtins_path.with_name("libnvrtc.so.12")))


def compile_with_nvrtc(nvrtc, source, architecture):
    """The compiler's log if it fails, and otherwise an empty string."""
    program = ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None) == 0
    options = (ctypes.c_char_p * 1)(f"--gpu-architecture={architecture}".encode())
    status = nvrtc.nvrtcCompileProgram(program, 1, options)
    log_size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(log_size))
    log = ctypes.create_string_buffer(log_size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"status {status}: {log.value.decode()}" if status else ""


@pytest.mark.parametrize(
    ("name", "dtype", "architecture"),
    [
        ("dropout", np.float32, "sm_90"),
        ("gaussian rbm", np.float64, "sm_75"),
        ("max-pooling cnn", np.float32, "sm_75"),
    ],
)
def test_a_trainers_kernels_compile_with_nvrtc(emulated_gpu, name, dtype, architecture):
    nvrtc = load_nvrtc()
    cuda_emulator.launched_sources.clear()
    ALL_TRAINERS[name](*create_dataset(dtype, row_count=7), rng=0)
    logs = {compile_with_nvrtc(nvrtc, source, architecture) for source in cuda_emulator.launched_sources}
    assert logs == {""}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_selectable_tile_compiles_with_nvrtc(emulated_gpu, dtype, monkeypatch):
    """This includes the limit of 48 KB of shared memory, which the emulator does not have."""
    nvrtc = load_nvrtc()
    lengths = [2**exponent for exponent in range(1, 15)]
    itemsize = np.dtype(dtype).itemsize
    tiles = {kernels.select_tile((m, n), k, itemsize) for m in lengths for n in lengths for k in lengths}
    matrix = dl.to_device(np.ones((2, 2), dtype))
    cuda_emulator.launched_sources.clear()
    for tile in tiles:
        monkeypatch.setattr(kernels, "select_tile", lambda *arguments, tile=tile: tile)
        dl.get_backend().matmul(matrix, matrix)
    assert len(cuda_emulator.launched_sources) == len(tiles)
    assert {compile_with_nvrtc(nvrtc, source, "sm_75") for source in cuda_emulator.launched_sources} == {""}
