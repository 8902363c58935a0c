"""What holds for every family: arguments, precision, seeds, placement and storage."""

import pickle
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import standin

import dltoolbox as dl
from dltoolbox.structs import map_arrays

LAYERS = [{"type": "i"}, {"type": "c", "outputmaps": 3, "kernelsize": 3}, {"type": "s", "scale": 2}]
OPTS = {"numepochs": 2, "batchsize": 7, "alpha": 0.1, "momentum": 0.5}
NOISY = {
    "dropoutFraction": np.float64(0.2),
    "inputZeroMaskedFraction": 0.1,
    "weightPenaltyL2": np.float64(1e-3),
}


def square(x):
    return x.reshape(-1, 6, 6)


FAMILIES = {  # Set-up, training and prediction.
    "nn": (lambda x, y: replace(dl.nnsetup([36, 9, 3], rng=0), **NOISY), dl.nntrain, dl.nnoutput),
    "dbn": (
        lambda x, y: dl.dbnsetup([9, 4], x, OPTS),
        lambda m, x, y, *a, **k: dl.dbntrain(m, x, *a, **k),
        dl.dbnfeatures,
    ),
    "sae": (
        lambda x, y: dl.saesetup([36, 9, 4], rng=0),
        lambda m, x, y, *a, **k: dl.saetrain(m, x, *a, **k),
        dl.saefeatures,
    ),
    "cnn": (
        lambda x, y: dl.cnnsetup(LAYERS, square(x), y, rng=0),
        lambda m, x, *a, **k: dl.cnntrain(m, square(x), *a, **k),
        lambda m, x: dl.cnnoutput(m, square(x)),
    ),
    "scae": (
        lambda x, y: dl.scaesetup(
            [{"outputmaps": 3, "inputkernel": 3, "scale": 2, "noise": 0.1}] * 2, square(x), rng=0
        ),
        lambda m, x, y, *a, **k: dl.scaetrain(m, square(x), *a, **k),
        lambda m, x: dl.scaefeatures(m, square(x)),
    ),
    "modern": (
        lambda x, y: replace(dl.nnsetup([36, 9, 3], rng=0), activation_function="softplus", output="linear"),
        dl.nntrain,
        dl.nnoutput,
    ),
}
each_family = pytest.mark.parametrize(("setup", "train", "predict"), FAMILIES.values(), ids=FAMILIES)


def data(rows=30, dtype=np.float64):
    rng = np.random.default_rng(1)
    return rng.random((rows, 36)).astype(dtype), np.eye(3, dtype=bool)[rng.integers(3, size=rows)]


def arrays(model):
    found = []
    map_arrays(found.append, model)
    return found


@each_family
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arguments_stay_and_precision_follows_the_data(backend, setup, train, predict, dtype, capsys):
    x, y = data(dtype=dtype)
    model = setup(x, y)
    before = pickle.dumps((model, x, y))
    trained = train(model, x, y, OPTS, rng=0)
    output = predict(trained, x)
    assert pickle.dumps((model, x, y)) == before
    assert isinstance(output, np.ndarray) and output.dtype == dtype
    assert {a.dtype for a in arrays(trained) if a.ndim > 1} == {np.dtype(dtype)}
    assert not np.allclose(output, predict(model, x))
    assert not capsys.readouterr().out


@each_family
def test_the_seed_decides_whatever_the_memory_order(backend, setup, train, predict):
    x, y = data()
    model = setup(x, y)
    first = predict(train(model, x, y, OPTS, rng=3), x)
    fortran = map_arrays(np.asfortranarray, [model, x, y])
    np.testing.assert_array_equal(predict(train(*fortran, OPTS, rng=3), x), first)
    assert not np.array_equal(predict(train(model, x, y, OPTS, rng=4), x), first)


@each_family
@pytest.mark.parametrize("fixture_name", ["fake_gpu", "emulated_gpu"])
def test_transfers_do_not_grow_with_the_batches(request, fixture_name, setup, train, predict):
    transfers = request.getfixturevalue(fixture_name)
    counts = []
    for rows in (14, 70):
        x, y = data(rows)
        model = setup(x, y)
        transfers.clear()
        train(model, x, y, OPTS, rng=0)
        counts.append(dict(transfers))
    assert counts[0] == counts[1] != {}


@each_family
def test_device_arrays_stay_on_the_device(fake_gpu, setup, train, predict):
    x, y = data()
    model, x = dl.to_device([setup(x, y), x])
    fake_gpu.clear()
    assert isinstance(predict(model, x), standin.ndarray)
    assert fake_gpu["to host"] == fake_gpu["to device"] == 0


@each_family
@pytest.mark.parametrize("is_model_on_device", [False, True])
def test_a_trained_model_is_on_the_side_of_the_given_model(backend, setup, train, predict, is_model_on_device):
    x, y = data()
    model = dl.to_device(setup(x, y)) if is_model_on_device else setup(x, y)
    trained = train(train(model, dl.to_device(x), y, OPTS, rng=0), x, y, OPTS, rng=1)
    expected_type = backend.xp.ndarray if is_model_on_device else np.ndarray
    assert {type(a) for a in arrays(trained) if a.ndim > 1} == {expected_type}


@each_family
def test_a_callback_can_end_the_training(setup, train, predict):
    x, y = data()
    seen = []
    stopped = train(setup(x, y), x, y, OPTS | {"numepochs": 9}, rng=0, callback=lambda e, _: seen.append(e) or e == 2)
    assert set(seen) == {1, 2}
    np.testing.assert_array_equal(predict(stopped, x), predict(train(setup(x, y), x, y, OPTS, rng=0), x))


@each_family
def test_a_saved_model_trains_on_as_before(tmp_path, setup, train, predict):
    x, y = data(dtype=np.float32)
    model = train(setup(x, y), x, y, OPTS, rng=0)
    dl.save(model, tmp_path / "model.h5")
    loaded = dl.load(tmp_path / "model.h5")
    assert repr(loaded) == repr(model).replace("np.float64", "")
    np.testing.assert_array_equal(*(predict(train(m, x, y, OPTS, rng=1), x) for m in (model, loaded)))


@pytest.mark.parametrize("family", ["nn", "dbn", "sae", "cnn"])
def test_matlab_files_round_trip(tmp_path, family):
    setup, train, predict = FAMILIES[family]
    x, y = data()
    model = train(setup(x, y), x, y, OPTS, rng=0)
    dl.save_mat(tmp_path / "model.mat", model=model, opts=dl.Opts(**OPTS))
    loaded = dl.load_mat(tmp_path / "model.mat")
    again = train(loaded["model"], x, y, loaded["opts"], rng=1)
    np.testing.assert_array_equal(predict(again, x), predict(train(model, x, y, OPTS, rng=1), x))


def test_tuples_move_too(fake_gpu):
    moved = dl.to_device(data(), np.float32)
    assert isinstance(moved, tuple) and all(isinstance(a, standin.ndarray) for a in moved)
    assert all(isinstance(a, np.ndarray) for a in dl.to_host(moved))


def test_models_of_format_1_train_on_as_they_did():
    saved = dl.load(Path(__file__).parent / "format1/models.h5")
    x, y, opts, models, outputs = saved.values()
    for name, family in (("nn", "nn"), ("linear", "nn"), ("cnn", "cnn")):
        _, train, predict = FAMILIES[family]
        np.testing.assert_allclose(predict(train(models[name], x, y, opts, rng=1), x), outputs[name], atol=1e-12)
    np.testing.assert_allclose(dl.dbnfeatures(models["dbn"], x), outputs["dbn"], atol=1e-12)


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "model.h5"
    dl.save(dl.nnsetup([200, 200, 2], rng=0), path)
    whole = path.read_bytes()
    weight = whole.index(dl.load(path).W[0][5].tobytes())
    for content in (whole[: len(whole) // 2], b"", whole[:weight] + b"flip" + whole[weight + 4 :]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            dl.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(ValueError, match="upgrade"):
        dl.load(path)
    h5py.File(path, "w").close()
    with pytest.raises(ValueError, match="no saved model"):
        dl.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    dl.save({"a": 1}, tmp_path / "m.h5")
    with pytest.raises(TypeError, match="cannot save"):
        dl.save({"a": object()}, tmp_path / "m.h5")
    assert dl.load(tmp_path / "m.h5") == {"a": 1}
    assert len(list(tmp_path.iterdir())) == 1
