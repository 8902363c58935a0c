import csv
import json
import shutil
from functools import partial

import nibabel as nib
import numpy as np
import pytest
from small import OPTIONS, VOXEL, flags, like, moved, voxels

import dedis
from dedis import phantom
from dedis.cohort import Subject
from dedis.methods.context import Context
from dedis.scans import prepare, volume
from dedis.workflows.fill.plan import Plan, wanted_contrasts

QUICK = {"options": OPTIONS["context"]}


def add(folder, name, seed, contrasts=("t1", "t2", "flair")):
    images = phantom.simulate(seed, VOXEL)
    (folder / name).mkdir(parents=True)
    for contrast in contrasts:
        images[contrast].to_filename(folder / name / f"{contrast}.nii.gz")
    return images


def rows(folder):
    return {row["subject"]: row for row in csv.DictReader((folder / "cohort.csv").read_text("utf-8").splitlines())}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def completed(tmp_path_factory):
    """Three people with all scans, and one who lacks FLAIR, and whose T2 and labels have moved."""
    study = tmp_path_factory.mktemp("filled") / "study"
    for seed in range(3):
        add(study, f"p{seed}", seed)
    hidden = add(study, "<b>p9", 9, ["t1"])
    for name in ("t2", "seg"):
        moved(hidden[name], (0, 0, 8), (10, 0, 0)).to_filename(study / f"<b>p9/{name}.nii")
    before, result = contents(study), dedis.fill(study, study.with_name("out"), **QUICK)
    assert contents(study) == before
    return study.parent, result, hidden


@pytest.fixture
def again(completed, tmp_path, monkeypatch):
    """A copy of the completed study, and what is then read and trained."""
    folder, calls, fit, read = shutil.copytree(completed[0], tmp_path / "copy"), [], Context.fit, prepare.mended
    monkeypatch.setattr(Context, "fit", lambda *arguments: calls.append("fit") or fit(*arguments))
    monkeypatch.setattr(prepare, "mended", lambda scan: calls.append(scan.name) or read(scan))
    return folder / "study", folder / "out", calls


def test_a_gap_is_filled_on_one_grid_with_the_acquired_scans(completed):
    folder, result, hidden = completed
    listed = rows(out := folder / "out")
    assert list(result.proofs) == ["flair from t1 and t2"] and list(result.written) == ["<b>p9"]
    assert [row["synthetic"] for row in listed.values()] == ["flair", "", "", ""]
    images = {contrast: nib.load(out / listed["<b>p9"][contrast]) for contrast in ("t1", "t2", "flair", "seg")}
    for contrast, image in images.items():
        np.testing.assert_allclose(image.affine, hidden["t1"].affine, atol=1e-4)
        assert np.corrcoef(voxels(image).ravel(), voxels(hidden[contrast]).ravel())[0, 1] > 0.98
    sidecar = json.loads((out / listed["<b>p9"]["flair"].replace(".nii.gz", ".json")).read_text())
    assert sidecar["Synthetic"] and sidecar["Motion"][0]["Millimetres"] == 0 and sidecar["Motion"][1]["Millimetres"] > 8
    true = dedis.score(images["flair"], hidden["flair"], hidden["t1"]).brain["MSE"]
    assert true < 1.5 * result.proofs["flair from t1 and t2"].values("context", "brain", "MSE").mean()
    assert not list(out.rglob(".*"))


def test_synthetic_scans_are_never_taken_for_acquired_ones(completed):
    for cohort in (completed[0] / "out/cohort.csv", completed[0] / "out/images"):
        assert [sorted(s.files) for s in dedis.find_subjects(cohort)] == [
            ["seg", "t1", "t2"],
            *[["flair", "t1", "t2"]] * 3,
        ]


def test_the_report_has_the_evidence_and_works_offline(completed):
    page = completed[1].report.read_text("utf-8")
    for text in ("&lt;b&gt;p9", "paired t-test", "spots invented", "doi:", dedis.__version__, "seed 0", 'type="range"'):
        assert text in page
    assert "<b>" not in page and "://" not in page and page.count("<img") == page.count('src="data:') == 3
    assert len(list(completed[1].report.parent.glob("figures/*"))) == 3


def test_each_scan_is_read_once_and_a_rerun_does_only_what_is_new(again):
    study, out, calls = again
    before = contents(out)
    assert list(dedis.fill(study, out, **QUICK).already_done) == ["<b>p9"] and not calls and contents(out) == before
    add(study, "p5", 5, ["t1", "t2"])
    assert list(dedis.fill(study, out, **QUICK).written) == ["p5"] and len(rows(out)) == 5
    assert calls == [str(study / f"p5/{contrast}.nii.gz") for contrast in ("t1", "t2")]
    calls.clear()
    add(study, "p6", 6, ["t1", "flair"])
    assert len(dedis.fill(study, out, force=True, **QUICK).written) == 3
    assert sorted(call for call in calls if call != "fit") == sorted(str(p) for p in study.glob("*/[tf]*"))


def test_damage_is_mended_and_an_edit_is_kept(again):
    study, out, calls = again
    image = out / rows(out)["<b>p9"]["flair"]
    whole = image.read_bytes()
    image.write_bytes(whole[:500])
    assert dedis.fill(study, out, **QUICK).written and image.read_bytes() == whole and "fit" not in calls
    like(nib.load(image), voxels(nib.load(image)) * 2).to_filename(image)
    edited = image.read_bytes()
    assert "--force" in dedis.fill(study, out, **QUICK).left_out["<b>p9"] and image.read_bytes() == edited


def test_fill_and_evaluate_leave_each_others_reports_alone(again):
    study, filled, _ = again
    evaluate = partial(dedis.evaluate, study, "t1", "flair", [], folds=2)
    evaluate(output=(evaluated := filled.with_name("evaluated")))
    for folder, other in ((filled, evaluate), (evaluated, partial(dedis.fill, study, **QUICK))):
        before = contents(folder)
        with pytest.raises(dedis.InputError, match="exists: choose another name"):
            other(output=folder)
        assert contents(folder) == before
    evaluate(output=filled, force=True)
    assert evaluate(output=filled) and not (filled / "dedis.json").exists()
    with pytest.raises(dedis.InputError, match="exists: choose another name"):
        dedis.fill(study, filled, **QUICK)


def test_a_scan_that_arrives_late_replaces_its_synthetic_one(again, completed):
    study, out, _ = again
    completed[2]["flair"].to_filename(study / "<b>p9/flair.nii.gz")
    dedis.fill(study, out, **QUICK)
    assert not rows(out)["<b>p9"]["synthetic"] and not list(out.glob("images/*/*synthetic*"))


def test_an_interrupted_run_goes_on_from_its_proof(again, monkeypatch):
    study, out, calls = again
    for folder in ("records", "images", "figures"):
        shutil.rmtree(out / folder)
    (out / "models/flair_from_t1_and_t2.h5").unlink()
    assert dedis.fill(study, out, **QUICK).written and calls.count("fit") == 1


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("brats", [f"images/p0/p0_{contrast}.nii.gz" for contrast in ("flair", "t1", "t2")]),
        ("nnunet", [f"imagesTs/p0_000{channel}.nii.gz" for channel in range(3)]),
    ],
)
def test_a_pipelines_folder_holds_only_complete_visits(layout, names, again):
    study, out, calls = again
    add(study, "p4", 4, ["t2"])["t2"].to_filename(study / "p4/t1.nii.gz")
    add(study, "p5", 5, ["dwi"])
    result = dedis.fill(study, out, layout=layout, **QUICK)
    root = names[0].split("/")[0]
    found = sorted(path.relative_to(out).as_posix() for path in (out / root).rglob("*") if path.is_file())
    assert [name for name in found if "p0" in name] == names and not any("p5" in n or "p4" in n for n in found)
    assert list(result.unfilled) == ["p5"] and list(result.left_out) == ["p4"] and "fit" not in calls
    assert volume.is_synthetic(out / rows(out)["<b>p9"]["flair"])


def test_new_visits_do_not_change_what_is_completed_and_a_new_person_is_listed(again, run):
    study, out, calls = again
    for seed in (5, 6, 7):
        add(study, f"p{seed}", seed, ["t1", "t2"])
    (listed := study.with_name("m.csv")).write_text(run("list", study)[1].replace("p1,p1", "p1,anna"))
    assert len(dedis.fill(listed, out, **QUICK).written) == 3 and "fit" not in calls
    assert all(row["flair"] for row in rows(out).values()) and rows(out)["p1"]["person"] == "anna"


def test_a_partial_scan_is_no_source_and_bad_extras_cost_nothing(again):
    study, out, _ = again
    new = add(study, "p5", 5, ["t1"])
    new["t2"].slicer[:, :, 17:].to_filename(study / "p5/t2.nii")
    (study / "p5/seg.nii").write_bytes(b"broken")
    for folder in study.iterdir():
        like(new["dwi"], np.stack([voxels(new["dwi"])] * 3, -1)).to_filename(folder / "dwi.nii")
    result = dedis.fill(study, out, **QUICK)
    assert "flair from t1" in result.proofs and list(result.dropped["p5"]) == ["seg"] and not result.left_out
    assert np.mean(voxels(nib.load(result.written["p5"]["flair"]))[voxels(new["mask"]) > 0] > 0) > 0.97


@pytest.mark.parametrize("name", ["models/*.h5", "records/*p9.json", "figures/*.jpg", "images/*/*synthetic*.json"])
def test_any_damaged_file_of_ours_is_made_again(name, again):
    study, out, _ = again
    whole = (path := next(out.glob(name))).read_bytes()
    if "records" in name:  # Its sidecars, which name the study's place, must be as this run would write them.
        dedis.fill(study, out, force=True, **QUICK)
    path.write_bytes(whole[:50])
    result = dedis.fill(study, out, **QUICK)
    assert result.written and not result.left_out and len(path.read_bytes()) > 0.9 * len(whole)


def test_a_visit_that_is_no_longer_listed_leaves_the_pipelines_folder(again):
    study, out, _ = again
    dedis.fill(study, out, layout="nnunet", **QUICK)
    (out / "dataset.json").write_text('{"labels": "mine"}')
    (study / "p1/t2.nii.gz").write_bytes(b"")
    assert list(dedis.fill(study, out, **QUICK).left_out) == ["p1"]
    assert not list(out.glob("imagesTs/p1*")) and len(list(out.glob("incomplete/imagesTs/p1*"))) == 3
    assert "mine" in (out / "dataset.json").read_text()


def test_bids_gives_a_derivative_in_worker_processes(tmp_path, run):
    for seed in range(3):
        images, anat = phantom.simulate(seed, VOXEL), tmp_path / f"sub-{seed}/anat"
        anat.mkdir(parents=True)
        for contrast, suffix in {"t1": "T1w", **({"flair": "FLAIR"} if seed else {})}.items():
            images[contrast].to_filename(anat / f"sub-{seed}_{suffix}.nii.gz")
    status, printed, _ = run("fill", tmp_path, "-o", out := tmp_path / "derivatives/x", "--jobs", 2, *flags("context"))
    assert status == 0 and printed.startswith("3 visits of 3 people") and "1 written" in printed
    assert rows(out)["sub-0"]["flair"] == "sub-0/anat/sub-0_desc-synthetic_FLAIR.nii.gz"
    assert (out / "sub-0/anat/sub-0_desc-uncertainty_FLAIR.nii.gz").exists()
    assert json.loads((out / "dataset_description.json").read_text())["DatasetType"] == "derivative"


def test_a_model_that_does_not_beat_the_baselines_writes_nothing(tmp_path, run):
    for seed in range(3):
        t1 = add(tmp_path / "study", f"p{seed}", seed, ["t1"])["t1"]
        if seed:
            t1.to_filename(tmp_path / f"study/p{seed}/pd.nii.gz")
    status, printed, _ = run("fill", tmp_path / "study", "-o", out := tmp_path / "out", *flags("context"))
    assert status == 1 and "no pd for p0: its model did not clearly beat the baseline 'source copied'" in printed
    assert rows(out)["p0"]["pd"] == "" and not [*out.rglob("*synthetic*"), *out.rglob("*.h5")]


def test_a_dry_run_writes_nothing_and_the_study_is_no_output(completed, tmp_path, run, refused):
    status, printed, _ = run("fill", study := completed[0] / "study", "-o", tmp_path / "out", "--dry-run")
    assert status == 0 and "flair from t1 and t2, learnt from 3 people" in printed and "Expected time" in printed
    assert not list(tmp_path.iterdir())
    assert "within the study" in refused("fill", study, "-o", study / "out")
    assert "no visit has a swi scan" in refused("fill", study, "-o", tmp_path, "--contrasts", "swi")


def visits(**counts):
    kinds = [kind.split("_") for kind, count in counts.items() for _ in range(count)]
    return [Subject(f"s{i}", f"s{i}", {contrast: [] for contrast in kind}) for i, kind in enumerate(kinds)]


@pytest.mark.parametrize(
    ("counts", "lesson", "teachers"),
    [
        ({"t1_t2_flair": 8, "t1_flair": 20}, "flair from t1 and t2", 8),
        ({"t1_t2_flair": 2, "t1_flair": 20}, "flair from t1", 22),
        ({"t1_t2_flair": 2, "t2_flair": 1}, "flair from t1 and t2", 2),
        ({"t1_t2_flair": 300}, "flair from t1 and t2", 30),
    ],
)
def test_the_plan_takes_fewer_sources_where_few_people_have_all(counts, lesson, teachers):
    plan = Plan.of(visits(t1_t2=1, **counts), ["flair"], True)
    assert {name: len(found.teachers) for name, found in plan.lessons.items()} == {lesson: teachers}


def test_one_person_cannot_teach_and_a_rare_contrast_is_not_wanted():
    subjects = visits(t1_t2=3, t1_t2_flair=1)
    assert wanted_contrasts(subjects, None) == ["t1", "t2"]
    assert "1 person has flair" in Plan.of(subjects, ["flair"], True).unteachable["s0"]["flair"]
