"""Each method trains and synthesizes through the generated kernels and graphs, on a tiny phantom."""

import cuda_emulator
import nibabel as nib
import numpy as np
import pytest
from small import TASK, voxels

TINY_OPTIONS = {
    "context": ["voxel=12", "samples=1500", "width=10"],
    "dedis": ["pixel=24", "epochs=2", "rbm_epochs=1", "top_epochs=1"],
    "mp": ["pixel=24", "window=3", "k=1", "cell=4", "alphas=0"],
}


@pytest.mark.parametrize("method", TINY_OPTIONS)
def test_a_model_trained_on_the_emulator_gives_the_same_image_on_both_backends(
    emulated_gpu, method, cohort, tmp_path, run
):
    model_path = tmp_path / "model.h5"
    options = [word for option in TINY_OPTIONS[method] for word in ("--option", option)]
    assert run("train", cohort, *TASK, "--method", method, *options, "--backend", "cupy", "-o", model_path)[0] == 0
    assert bool(cuda_emulator.captured_graphs) == (method != "mp")
    images = []
    for backend_name in ("cupy", "numpy"):
        path = tmp_path / f"{backend_name}.nii"
        run("synth", model_path, cohort / "phantom01/phantom01_t1.nii.gz", "--backend", backend_name, "-o", path)
        images.append(voxels(nib.load(path)))
    np.testing.assert_allclose(*images, rtol=0, atol=1e-4 * images[1].max())
