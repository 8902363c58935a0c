from pathlib import Path

import numpy as np
import pytest
from small import OPTIONS, voxels

import dedis


@pytest.mark.parametrize("method", OPTIONS)
def test_models_of_format_1_still_give_their_images(method):
    folder = Path(__file__).parent / "format1"
    image = dedis.load(folder / f"{method}.h5").synthesize(folder / "t1.nii.gz")
    expected = np.load(folder / "slices.npz")[method]
    assert np.mean(abs(voxels(image)[:, :, 9] - expected) > 1e-3 * expected.max()) < 0.02


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stored_models_of_two_sources_still_give_their_images(version, tmp_path):
    stored, scans = Path(__file__).parent / f"format{version}" / "two-sources.h5", Path(__file__).parent / "format1"
    dedis.load(stored).save(tmp_path / "again.h5")
    expected = np.load(stored.with_suffix(".npy"))
    for path in (stored, tmp_path / "again.h5"):
        image = dedis.load(path).synthesize(scans / "t1.nii.gz", scans / "t2.nii.gz")
        np.testing.assert_allclose(voxels(image)[:, :, 9], expected, atol=1e-3 * expected.max())


def test_a_model_of_format_3_still_gives_its_error_bars():
    folder, scans = Path(__file__).parent / "format3", Path(__file__).parent / "format1"
    model, expected = dedis.load(folder / "two-sources.h5"), np.load(folder / "half-widths.npy")
    _, bars = model.synthesize(scans / "t1.nii.gz", scans / "t2.nii.gz", uncertainty=True)
    np.testing.assert_allclose(voxels(bars)[:, :, 9], expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("stored", ["format1/context.h5", "format2/two-sources.h5"])
def test_an_older_model_says_that_it_has_no_error_bars(stored):
    model, scans = dedis.load(Path(__file__).parent / stored), Path(__file__).parent / "format1"
    with pytest.raises(dedis.InputError, match="without error bars"):
        model.synthesize([scans / f"{source}.nii.gz" for source in model.sources], uncertainty=True)
