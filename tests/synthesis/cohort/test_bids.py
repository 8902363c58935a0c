import json
from pathlib import Path

import pytest

import dedis
from dedis.cohort import Subject
from dedis.cohort.derivatives import grid_keys, is_bids, output_path, write_description


def names(subject):
    return {contrast: subject.file(contrast).name for contrast in subject.files}


def anat(*endings, folder=""):
    return [f"{folder}sub-1/anat/sub-1_{ending}.nii" for ending in endings]


def test_what_is_ignored_is_not_read(tree):
    root = tree(["dataset_description.json", *anat("T1w", "acq-bad_FLAIR"), "sub-2/anat/sub-2_T1w.nii"])
    (root / ".bidsignore").write_text("# Motion\n*_acq-bad_*\nsub-2/\n")
    assert [names(subject) for subject in dedis.find_subjects(root)] == [{"t1": "sub-1_T1w.nii"}]


def test_the_last_run_is_taken_and_named(tree, caplog):
    (subject,) = dedis.find_subjects(tree(anat("run-2_T1w", "run-10_T1w", "rec-x_run-11_T1w")))
    assert names(subject) == {"t1": "sub-1_run-10_T1w.nii"} and "sub-1_run-10_T1w.nii" in caplog.text


def test_the_run_on_which_lesions_were_drawn_comes_first(tree):
    root = tree(anat("run-1_T1w", "run-2_T1w") + anat("run-1_desc-lesion_mask", folder="derivatives/x/"))
    assert names(*dedis.find_subjects(root)) == {"t1": "sub-1_run-1_T1w.nii", "seg": "sub-1_run-1_desc-lesion_mask.nii"}


def test_a_visit_is_taken_in_one_space(tree):
    root = tree(anat("T1w", "desc-brain_mask", "space-MNI_T1w", "space-MNI_FLAIR", "space-MNI_desc-brain_mask"))
    found = names(*dedis.find_subjects(root))
    assert len(found) == 3 and all("space-MNI" in name for name in found.values())


def test_an_agent_in_the_sidecar(tree):
    root = tree(anat("run-1_T1w", "run-2_T1w"))
    (root / "sub-1/anat/sub-1_run-2_T1w.json").write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    assert names(*dedis.find_subjects(root)) == {"t1": "sub-1_run-1_T1w.nii", "t1ce": "sub-1_run-2_T1w.nii"}


SOURCE = Path("sub-a+2_ses-1_acq-fast_ce-none_run-2_echo-1_space-MNI152Lin_desc-preproc_T1w.nii")
SUBJECT = Subject("sub-a+2_ses-1", "a", {"t1": [SOURCE], "t2": [Path("sub-a+2_ses-1_acq-tse_T2w.nii")]})


@pytest.mark.parametrize(
    ("contrast", "desc", "expected"),
    [
        ("flair", "synthetic", "anat/{}_acq-fast_run-2_echo-1_space-MNI152Lin_desc-synthetic_FLAIR"),
        ("t1ce", "uncertainty", "anat/{}_acq-fast_ce-gad_run-2_echo-1_space-MNI152Lin_desc-uncertainty_T1w"),
        ("adc", "synthetic", "dwi/{}_acq-fast_run-2_space-MNI152Lin_desc-synthetic_ADC"),
        ("dwi", "synthetic", "dwi/{}_acq-fast_run-2_space-MNI152Lin_desc-synthetic_trace"),
        ("t2", "registered", "anat/{}_acq-tse_space-MNI152Lin_desc-registered_T2w"),
    ],
)
def test_outputs_keep_their_sources_entities(contrast, desc, expected):
    path = output_path(SUBJECT, "t1", contrast, is_bids([SUBJECT]), desc)
    assert path.as_posix() == f"sub-a+2/ses-1/{expected.format(SUBJECT.name)}.nii.gz"
    assert list(grid_keys(path, SOURCE)) == ["SpatialReference"]


def test_contrasts_that_bids_lacks_are_ignored_run_after_run(tmp_path):
    write_description(tmp_path, ["*.html"], ["flair"])
    write_description(tmp_path, ["*.html"], ["swi"])
    assert (tmp_path / ".bidsignore").read_text() == "*.html\n*_swi.*\n"
    assert json.loads((tmp_path / "dataset_description.json").read_text())["DatasetType"] == "derivative"
