import csv
import shutil
from dataclasses import replace

import nibabel as nib
import pytest
from small import OPTIONS, TASK, VOXEL, error, moved

import dedis
from dedis import phantom
from dedis.methods.propagation import Propagation


def test_evaluate_writes_a_report_in_which_names_stay_text(cohort, tmp_path, run, refused):
    study, out = shutil.copytree(cohort, tmp_path / "study"), tmp_path / "out"
    (study / "phantom01").rename(study / "=<b>$x^&")
    options = [f"--option={method}.{name}={value}" for method, own in OPTIONS.items() for name, value in own.items()]
    status, printed, _ = run("evaluate", study, *TASK, "--folds", 2, *options, "-o", out)
    assert status == 0
    for label in (
        "dedis, net's own output, training",
        "source copied",
        "mean target",
        "intensity lookup",
        "lesion MSE",
    ):
        assert label in printed
    assert "mp, training" not in printed
    page = (out / "report.html").read_text()
    assert "=&lt;b&gt;$x^&amp;" in page and "<b>" not in page and "://" not in page
    assert page.count("<img") == page.count('src="data:image/png') == 6
    rows = list(csv.DictReader((out / "scores.csv").read_text("utf-8-sig").splitlines()))
    tested = [row["subject"] for row in rows if (row["method"], row["split"]) == ("mp", "test")]
    assert sorted(tested) == ["'=<b>$x^&", "phantom02", "phantom03", "phantom04", "phantom05"]
    assert "too few" in refused("evaluate", study, *TASK, "-o", out)
    assert "other scans or settings" in refused("evaluate", study, *TASK, "--folds", 2, "-o", out)


def test_evaluate_resumes_and_never_trains_on_a_test_subject(cohort, tmp_path, monkeypatch):
    trained_on, fit = [], Propagation.fit

    def interrupted_once(pairs, *rest):
        trained_on.append({pair.brain.name for pair in pairs})
        if len(trained_on) == 2:
            raise KeyboardInterrupt
        return fit(pairs, *rest)

    monkeypatch.setattr(Propagation, "fit", interrupted_once)
    arguments = {"methods": ["mp"], "folds": 3, "options": OPTIONS["mp"], "output": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        dedis.evaluate(cohort, "t1", "flair", **arguments)
    results = dedis.evaluate(cohort, "t1", "flair", **arguments)
    assert len(trained_on) == 4
    for fold, names in zip((f for f in results.folds if f.method == "mp"), [trained_on[0], *trained_on[2:]]):
        assert len(names) + len(fold.rows) == 5
        assert not any(row["subject"] in name for row in fold.rows for name in names)


def test_a_stored_model_is_scored_on_another_cohort(models, model_file, tmp_path, run, refused):
    other = phantom.write_cohort(tmp_path / "other", 3, VOXEL, seed=20)
    status, printed, _ = run("evaluate", other, "--model", model_file, "-o", out := tmp_path / "out")
    assert status == 0 and "3 test subjects" in printed and "paired t-test" in (out / "report.html").read_text("utf-8")
    row = next(csv.DictReader((out / "scores.csv").read_text("utf-8-sig").splitlines()))
    assert float(row["brain MSE"]) == pytest.approx(error(models["context"], phantom.simulate(20, VOXEL)), abs=1e-6)
    assert "either it or those" in refused("evaluate", other, "--model", model_file, *TASK, "-o", out)


def test_two_visits_of_one_head_share_a_fold_whatever_their_names(study):
    (study / "phantom06").mkdir()
    for contrast in ("t1", "flair"):
        moved(nib.load(study / f"phantom01/phantom01_{contrast}.nii.gz"), (4, 0, 6), (9, 0, 5)).to_filename(
            study / f"phantom06/{contrast}.nii"
        )
    results = dedis.evaluate(study, "t1", "flair", ["mp"], folds=2, options=OPTIONS["mp"])
    assert [row["subject"] for row in results.folds[0].rows] == ["phantom01", "phantom03", "phantom05", "phantom06"]


def test_a_stored_model_is_not_scored_on_another_contrast(cohort, model_file):
    swapped = [replace(s, files=s.files | {"t1": s.files["t2"]}) for s in dedis.find_subjects(cohort)]
    with pytest.raises(dedis.InputError, match="takes none"):
        dedis.evaluate(swapped, model=model_file)
