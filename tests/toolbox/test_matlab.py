import shutil
import subprocess

import hdf5storage
import matio
import numpy as np
import pytest
from recorded import FOLDER, replay, same
from recorded import cases as recorded_cases
from scipy.io import loadmat, savemat
from scipy.sparse import csc_array

import dltoolbox as dl


def one_case(family, name, version, tmp_path):
    """A recorded case as Octave saved it, or as another library converts it to v7.3."""
    path = FOLDER / f"{family}.mat"
    if version == "7.3":
        case = loadmat(path, mat_dtype=True, variable_names=[name])[name]
        path = tmp_path / "case.mat"
        hdf5storage.savemat(str(path), {name: as_dicts(case)}, store_python_metadata=False)
    return dl.load_mat(path, name)


def as_dicts(a):
    if a.dtype.names:
        return {name: as_dicts(a[0, 0][name]) for name in a.dtype.names if not name.endswith("draws")}
    if a.dtype == object:
        cells = np.empty(a.shape, object)
        for index, item in np.ndenumerate(a):
            cells[index] = as_dicts(item)
        return cells
    return str(a[0]) if a.dtype.kind == "U" else a


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_the_originals_structs_predict_and_train_on(version, tmp_path):
    c = one_case("nn", "tanh_opt_softmax_all", version, tmp_path)
    same(dl.nnoutput(c["trained"], c["val_x"]), c["outputs"])

    c = one_case("dbn", "one_momentum6", version, tmp_path)
    with replay(recorded_cases("dbn")["one_momentum6"]["train_draws"]) as rng:
        same(dl.dbntrain(c["setup"], c["x"], c["opts"], rng=rng).rbm[0].W, c["trained"].rbm[0].W)

    c = one_case("sae", "denoising", version, tmp_path)
    assert dl.saefeatures(c["trained"], c["x"]).shape == (12, 4)

    c = one_case("cnn", "two_stage", version, tmp_path)
    same(dl.cnnoutput(c["setup"], c["x"].transpose(2, 0, 1)).T, recorded_cases("cnn")["two_stage"]["step"]["o"])


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_mnist_style_data(version, tmp_path, rng):
    pixels = rng.integers(256, size=(5, 784), dtype=np.uint8)
    hdf5storage.savemat(str(tmp_path / "d.mat"), {"train_x": pixels}, format=version, store_python_metadata=False)
    np.testing.assert_array_equal(dl.load_mat(tmp_path / "d.mat")["train_x"], pixels, strict=True)


def cells(*items):
    a = np.empty((1, len(items)), object)
    for i, item in enumerate(items):
        a[0, i] = item
    return a


AWKWARD = {
    "sparse": csc_array(np.diag([0, 2.0, 0, 0])[:, :3]),
    "logical_sparse": csc_array(np.eye(2, 3, dtype=bool)),
    "all_zero_sparse": csc_array((4, 3)),
    "characters": np.array(["abc", "dé "]),
    "no_text": np.array([], "U1"),
    "structs": np.array(
        [[(np.eye(2), np.array(["a"])), (np.ones((1, 3)), np.array(["bc"]))]], [("w", "O"), ("n", "O")]
    ),
    "no_rows": np.zeros((0, 5), np.float32),
    "logical": np.eye(2, 3, dtype=bool),
    "nested": cells(cells(), np.zeros((3, 0)), csc_array(np.eye(2))),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_both_versions_read_alike(name, tmp_path):
    savemat(tmp_path / "7.mat", {"a": AWKWARD[name]})
    matio.save_to_mat(str(tmp_path / "7.3.mat"), {"a": AWKWARD[name]}, version="v7.3")
    old, new = (dl.load_mat(tmp_path / f"{version}.mat", "a") for version in ("7", "7.3"))
    assert repr(new) == repr(old)
    assert not isinstance(new, np.ndarray) or new.shape == AWKWARD[name].shape


def test_a_damaged_or_complex_v73_file_is_refused(tmp_path):
    path = tmp_path / "a.mat"
    hdf5storage.savemat(str(path), {"a": np.eye(40) * 1j}, store_python_metadata=False)
    with pytest.raises(ValueError, match="complex"):
        dl.load_mat(path)
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(ValueError, match="damaged"):
        dl.load_mat(path)


def layout(a):
    if a.dtype.names:
        return {name: layout(a[0, 0][name]) for name in a.dtype.names}
    return [layout(item) for item in a.ravel()] if a.dtype == object else (a.shape, a.dtype.kind.replace("b", "f"))


@pytest.mark.parametrize(
    ("family", "name"),
    [("nn", "sigm_sigm_plain"), ("dbn", "two_momentum0"), ("sae", "denoising"), ("cnn", "two_stage")],
)
def test_saved_structs_have_the_originals_fields_and_shapes(family, name, tmp_path):
    dl.save_mat(tmp_path / "m.mat", m=dl.load_mat(FOLDER / f"{family}.mat", name)["setup"])
    ours = layout(loadmat(tmp_path / "m.mat", mat_dtype=True)["m"])
    ours.pop("rL", None)
    assert ours == layout(loadmat(FOLDER / f"{family}.mat", mat_dtype=True)[name][0, 0]["setup"])


@pytest.mark.skipif(not shutil.which("octave"), reason="no Octave")
def test_octave_reads_a_saved_net(tmp_path):
    dl.save_mat(tmp_path / "m.mat", nn=dl.nnsetup([5, 4, 2]))
    script = "load m.mat; printf('%d ', nn.n, size(nn.W{1}), size(nn.p{2})); disp(nn.output)"
    printed = subprocess.run(["octave", "-qf", "--eval", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert printed.strip() == "3 4 6 1 4 sigm"
