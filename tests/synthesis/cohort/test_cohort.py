import os

import pytest
from small import OPTIONS, VOXEL

import dedis
from dedis import phantom
from dedis.cohort import complete
from dedis.workflows.folds import split

LAYOUTS = {  # The paths of subject N: T1, FLAIR, and files to be taken for neither.
    "BraTS 2018": [f"HGG/Brats18_CBICA_N_1/Brats18_CBICA_N_1_{c}.nii.gz" for c in ("t1", "flair", "t1ce", "t2", "seg")],
    "BraTS 2023": [f"BraTS-GLI-0000N-000/BraTS-GLI-0000N-000-{c}.nii.gz" for c in ("t1n", "t2f", "t1c", "t2w", "seg")],
    "ISLES 2015": [
        f"N/VSD.Brain.XX.O.{c}.7N{i}/VSD.Brain.XX.O.{c}.7N{i}.nii" for i, c in enumerate(("MR_T1", "MR_Flair", "OT"))
    ],
    "BIDS": [
        *(f"sub-0N/ses-post/anat/sub-0N_ses-post_{c}.nii.gz" for c in ("T1w", "acq-3d_FLAIR", "ce-gad_T1w")),
        "derivatives/x/sub-0N/ses-post/anat/sub-0N_ses-post_T1w.nii.gz",
    ],
    "a folder for each contrast": ["T1/pN.nii", "FLAIR/pN.nii", "masks/pN.nii"],
    "a folder for each contrast, named twice": ["t1/pN_t1.nii", "flair/pN_flair.nii"],
    "a folder for each contrast, named as in BIDS": ["T1w/sub-N_T1w.nii", "flair/sub-N_brain.nii"],
    "flat": ["PN_T1.nii", "PN_T2_FLAIR.nii", "PN_T1_MASK.nii", "PN_T1_post.nii", "._PN_T1.nii"],
    "contrast first": ["T1_caseN.hdr", "flair_caseN.mgz", "T1_caseN.img"],
    "accents": ["étude 1/Zoë N/T1w.nii", "étude 1/Zoë N/Ax FLAIR.nii", "étude 1/Zoë N/notes.txt"],
    "a contrast's word in the ID": ["PD_0N_t1.nii", "PD_0N_flair.nii"],
    "the number last": ["brain_t1_0N.nii", "brain_flair_0N.nii"],
    "sequence details": ["sN/3D_T1_1mm.nii", "sN/2D_t2_flair_3mm.nii", "sN/t1+c.nii", "sN/T1_KM.nii", "sN/T1_map.nii"],
    "one subfolder": ["scans/sN_t1.nii", "scans/sN_flair.nii"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(layout, tree, tmp_path):
    paths = [[name.replace("N", n) for name in LAYOUTS[layout]] for n in "12"]
    subjects = dedis.find_subjects(tree(paths[0] + paths[1]))
    assert [[s.file("t1"), s.file("flair")] for s in subjects] == [[tmp_path / p for p in own[:2]] for own in paths]
    assert len({s.person for s in subjects}) == 2


def test_isles_2015_from_the_folder_to_table_2(tmp_path):
    for seed in range(2):
        images = phantom.simulate(seed, VOXEL)
        for i, (contrast, word) in enumerate({"dwi": "MR_DWI", "t2": "MR_T2", "seg": "OT"}.items()):
            name = f"VSD.Brain.XX.O.{word}.706{seed}{i}"
            (folder := tmp_path / str(seed + 1) / name).mkdir(parents=True)
            images[contrast].to_filename(folder / f"{name}.nii")
    results = dedis.evaluate(tmp_path, "dwi", "t2", ["mp"], folds=2, options=OPTIONS["mp"])
    assert len(results.values("mp", "brain", "lesion MSE")) == 2


@pytest.mark.parametrize(
    "pattern",
    [
        "sub-{0}/ses-{1}/anat/sub-{0}_ses-{1}_T1w.nii",
        "BraTS-GLI-0000{0}-00{1}/x-t1n.nii",
        "p{0}/visit{1}/t1.nii",
        "OAS1_000{0}_MR{1}/t1.nii",
    ],
)
def test_a_persons_sessions_share_a_fold(pattern, tree):
    subjects = dedis.find_subjects(tree([pattern.format(p, s) for p in "12" for s in "12"]))
    assert split(subjects, 2) == [subjects[:2], subjects[2:]]
    with pytest.raises(dedis.InputError, match="2 people are too few for 3 folds"):
        split(subjects, 3)


def test_aligned_copies_beside_a_subject_are_no_second_subject(tree, tmp_path):
    tree(["a/t1.nii", "a/aligned/t1.nii.gz", "a/aligned/box.json", "b/t1.nii.gz", "b/box.json"])
    assert [subject.name for subject in dedis.find_subjects(tmp_path)] == ["a", "b"]


def test_rivals_are_listed_and_the_incomplete_left_out(tree, caplog):
    names = ["a/t1.nii", "a/flair.nii", "b/t1.nii", "c/t1.nii", "c/t1.nii.gz", "c/flair.nii"]
    subjects = dedis.find_subjects(tree(names))
    assert complete(subjects[:2], ["t1", "flair"]) == subjects[:1]
    assert "b (no flair)" in caplog.text
    with pytest.raises(dedis.InputError, match=r"several t1 scans .*t1.nii, .*t1.nii.gz"):
        complete(subjects, ["t1", "flair"])[1].file("t1")


def test_a_completed_study_within_the_study_is_passed_over(tree):
    root = tree(["a/t1.nii", "done/cohort.csv", "done/dedis.sha256", "done/a_registered_t2.nii.gz"])
    assert [subject.name for subject in dedis.find_subjects(root)] == ["a"]


def test_what_cannot_be_entered_is_named_and_stops_nothing(tree, monkeypatch, caplog):
    root, scandir = tree(["a/t1.nii", "lost+found/x"]), os.scandir
    (root / "b").symlink_to(root / "gone")
    (root / "a/loop").symlink_to(root)

    def guarded(path):  # Permissions do not stop root.
        if path.name == "lost+found":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        assert [subject.name for subject in dedis.find_subjects(root)] == ["a"]
    assert "lost+found (Permission denied)" in caplog.text and "b (a dangling link)" in caplog.text


def test_an_ambiguous_name_is_said(tree, caplog):
    dedis.find_subjects(tree(["a/t1.nii", "a/flair.nii"]))
    assert not caplog.text
    dedis.find_subjects(tree(["b/t2_tirm_tra.nii"]))
    assert "t2_tirm_tra.nii as flair" in caplog.text and "dedis list" in caplog.text


def test_a_sidecar_outranks_the_name(tree):
    root = tree(["a/t1_2.nii", "a/t1_7.nii", "a/t2_3.nii", "a/series_4.nii"])
    (root / "a/t1_7.json").write_text('{"ContrastBolusAgent": "Dotarem"}')
    (root / "a/t2_3.json").write_text('{"RepetitionTime": 9, "EchoTime": 0.1, "InversionTime": 2.5}')
    (root / "a/series_4.json").write_text('{"RepetitionTime": 4, "EchoTime": 0.1}')
    (subject,) = dedis.find_subjects(root)
    names = {contrast: subject.file(contrast).stem for contrast in subject.files}
    assert names == {"t1": "t1_2", "t1ce": "t1_7", "flair": "t2_3", "t2": "series_4"}


def test_any_word_can_be_a_contrast(tree):
    root = tree([f"{name}/{name}_{word}.nii" for name in ("p1", "p2") for word in ("t1", "stir", "mine")])
    assert [list(s.files) for s in dedis.find_subjects(root, ["STIR", "mine"])] == [["mine", "stir", "t1"]] * 2
