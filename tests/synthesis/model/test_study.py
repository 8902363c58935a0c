"""One bad visit neither stops a study nor teaches the model."""

import nibabel as nib
import pytest
from small import OPTIONS, VOXEL, error, moved

import dedis
from dedis import phantom

FAULTS = {
    "truncated": lambda t1, flair: t1.write_bytes(t1.read_bytes()[:999]),
    "t1 scan is unlike the others": lambda t1, flair: phantom.simulate(2, VOXEL)["t2"].to_filename(t1),
    "flair scan is unlike the others": lambda t1, flair: flair.write_bytes(t1.read_bytes()),
    "whole head among brains": lambda t1, flair: phantom.simulate(2, VOXEL, head=True)["t1"].to_filename(t1),
    "slab": lambda t1, flair: phantom.simulate(2, VOXEL)["t1"].slicer[:, :, 18:21].to_filename(t1),
    "same brain": lambda t1, flair: phantom.simulate(77, VOXEL)["flair"].to_filename(flair),
}


def spoil(study, name, cause):
    FAULTS[cause](*(study / f"{name}/{name}_{contrast}.nii.gz" for contrast in ("t1", "flair")))


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_visit_is_left_out_and_the_checks_stay_on(cause, study, unseen, caplog):
    spoil(study, "phantom03", cause)
    model = dedis.train(study, "t1", "flair", "mp", options=OPTIONS["mp"])
    assert len(model.profile.scales) == 4 and "leaving out phantom03" in caplog.text and cause in caplog.text
    for scan in (unseen["t2"], unseen["flair"], unseen["dwi"], phantom.simulate(9, VOXEL, head=True)["t1"]):
        with pytest.raises(dedis.InputError):
            model.synthesize(scan)


def test_evaluate_lists_a_bad_visit_and_more_than_a_quarter_are_an_error(study, tmp_path):
    spoil(study, "phantom03", "truncated")
    results = dedis.evaluate(study, "t1", "flair", ["mp"], folds=2, options=OPTIONS["mp"], output=tmp_path / "out")
    assert list(results.left_out) == ["phantom03"] and "truncated" in (tmp_path / "out/report.html").read_text("utf-8")
    spoil(study, "phantom01", "slab")
    with pytest.raises(dedis.InputError, match=r"2 of 5 visits are bad.*phantom01: .*slab.*phantom03: .*truncated"):
        dedis.train(study, "t1", "flair")


def test_targets_that_moved_between_scans_teach_as_well(study, models, unseen):
    for path in study.glob("*/*_flair.nii.gz"):
        moved(nib.load(path), (0, 0, 15), (0, 20, 0)).to_filename(path)
    trained = dedis.train(study, "t1", "flair", options=OPTIONS["context"])
    assert error(trained, unseen) < 1.3 * error(models["context"], unseen)
