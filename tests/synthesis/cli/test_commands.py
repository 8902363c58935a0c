import h5py
import nibabel as nib
import numpy as np
import pytest
from small import TASK, flags, voxels

import dedis
import dltoolbox as dl


def test_train_synth_and_score(cohort, models, tmp_path, run, refused):
    model, image = tmp_path / "m.h5", tmp_path / "flair.nii.gz"
    t1, flair = (cohort / f"phantom01/phantom01_{contrast}.nii.gz" for contrast in ("t1", "flair"))
    training = ("train", cohort, "--source", "T1w", "--target", "FLAIR", "--method", "mp", *flags("mp"), "-o", model)
    assert "contains its training scans" in run(*training)[2]
    assert run("synth", model, t1, "-o", image)[0] == 0
    np.testing.assert_array_equal(voxels(nib.load(image)), voxels(models["mp"].synthesize(t1)))
    assert run("score", image, flair, "--source", t1)[1] == f"{dedis.score(image, flair, t1)}\n"
    assert "--force" in refused(*training)
    assert "--force" in refused("synth", model, t1, "-o", image)
    assert "is an input" in refused("synth", model, t1, "-o", t1, "--force")
    assert run("synth", model, t1, "-o", image, "--force")[0] == 0


def test_the_demo(tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, _ = run("demo")
    assert status == 0 and "simulated" in printed and printed.count("paper protocol") == 3
    assert printed.count("correlates with the hidden one at 0.9") == 2
    assert (tmp_path / "dedis-demo/demo.png").stat().st_size > 50_000


def test_bad_model_files(model_file, cohort, tmp_path, refused):
    def message():
        return refused("synth", path, cohort / "phantom01/phantom01_t1.nii.gz", "-o", tmp_path / "out.nii")

    path = tmp_path / "m.h5"
    assert "no such file" in message()
    path.write_bytes(model_file.read_bytes()[:5000])
    assert "damaged" in message()
    h5py.File(path, "w").close()
    assert "no saved model" in message()
    dl.save(dl.nnsetup([2, 2]), path)
    assert "'dedis train' wrote" in message()
    dl.save(dl.load(model_file) | {"dedis": 99}, path)
    assert "format 99" in message()


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--method", "contxt"], "did you mean 'context'"),
        (["--option", "epoch=3"], "did you mean 'epochs'"),
        (["--option", "epochs=many"], "a value like 1"),
        (["--method", "mp", "--option", "patch=4"], "odd"),
        (["--method", "mp", "--source", "t1", "t2"], "takes one source"),
        (["--target", "swi"], "dedis list"),
        (["--method", "dedis", *flags("dedis"), "--option", "rate=50", "--option", "final_rate=50"], "lower the rate"),
    ],
)
def test_bad_settings(arguments, cure, cohort, tmp_path, refused):
    assert cure in refused("train", cohort, *TASK, *arguments, "-o", tmp_path / "m.h5")
    assert not list(tmp_path.iterdir())
