import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from small import like, voxels

import dedis


@pytest.mark.parametrize("contrast", ["t2", "flair", "dwi"])
def test_another_contrast_is_known_by_its_image(contrast, models, unseen):
    for model in (models["context"], dedis.load(Path(__file__).parent / "format1/context.h5")):
        with pytest.raises(dedis.InputError, match="unlike the t1 scans"):
            model.synthesize(unseen[contrast])


@pytest.mark.parametrize("name", ["s1_t1ce.nii", "sub-1_ce-gad_T1w.nii", "s1_flair.nii"])
def test_another_contrast_is_known_by_its_name(name, models, unseen, tmp_path):
    unseen["t1"].to_filename(tmp_path / name)
    with pytest.raises(dedis.InputError, match="by its name or sidecar, and the model takes t1"):
        models["context"].synthesize(tmp_path / name)
    assert voxels(models["context"].synthesize(tmp_path / name, any_contrast=True)).any()


def test_a_foreign_scan_is_marked_everywhere(model_file, unseen, tmp_path, run, rng):
    t1 = voxels(unseen["t1"]).astype(np.float32)
    other = (t1 / t1.max()) ** 2 * (1 + 0.1 * ndimage.gaussian_filter(rng.standard_normal(t1.shape), 0.3))
    unseen["t1"].to_filename(tmp_path / "s1_t1.nii")
    like(unseen["t1"], other).to_filename(tmp_path / "s2_t1.nii")
    for _ in range(2):
        status, printed, errors = run("synth", model_file, tmp_path, "-o", out := tmp_path / "out")
        assert status == 0 and "1 unlike the training scans" in printed and "foreign s2" in errors
        assert (out / "flair.html").read_text("utf-8").count("train on subjects of this scanner") == 1
    assert [json.loads((out / f"s{i}_synthetic_flair.json").read_text())["Foreign"] for i in (1, 2)] == [False, True]
    assert "unlike those of the training" in run("synth", model_file, tmp_path / "s2_t1.nii", "-o", out / "x.nii")[2]
    assert json.loads((out / "s2_uncertainty_flair.json").read_text())["Foreign"]
    names = ("x.nii", "s2_uncertainty_flair.nii.gz", "s1_synthetic_flair.nii.gz")
    assert [b"foreign" in nib.load(out / name).header["descrip"].item() for name in names] == [True, True, False]


def test_error_bars_are_not_mistaken_for_a_path_or_an_image(models, unseen):
    with pytest.raises(dedis.InputError, match="give True"):
        models["context"].synthesize(unseen["t1"], uncertainty="bars.nii")
    _, bars = models["context"].synthesize(unseen["t1"], uncertainty=True)
    with pytest.raises(dedis.InputError, match="map of error bars"):
        dedis.score(bars, unseen["flair"], unseen["t1"])
