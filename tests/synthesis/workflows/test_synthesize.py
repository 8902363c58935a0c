"""Whole cohorts: resuming, failing, and running elsewhere."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from distributed import LocalCluster
from small import OPTIONS, TASK, flags, voxels

import dedis
from dedis.workflows import delivery


def images(folder):
    return {path.name: voxels(nib.load(path)) for path in folder.rglob("[!.]*synthetic*.nii.gz")}


def test_a_bad_subject_stops_no_other_and_done_work_is_kept(study, model_file, run):
    broken, out = study / "phantom02/phantom02_t1.nii.gz", study / "out"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:999])
    status, printed, errors = run("synth", model_file, study, "-o", out)
    assert status == 1 and "4 written" in printed and "failed phantom02" in errors
    sheet = (out / "flair.html").read_text()
    assert sheet.count("<img") == 4 and "truncated" in sheet
    sidecar = json.loads((out / "phantom01_synthetic_flair.json").read_text())
    assert sidecar["Synthetic"] and sidecar["Version"] == dedis.__version__ and sidecar["Model"]["Method"] == "context"
    assert sidecar["SourceFiles"] == [str(study / "phantom01/phantom01_t1.nii.gz")]

    broken.write_bytes(whole)
    status, printed, _ = run("synth", model_file, study, "-o", out)
    assert status == 0 and "1 written, 4 already done, 0 skipped" in printed  # Outputs are not taken for scans.


def test_another_models_outputs_are_replaced_only_by_force(study, models, model_file, tmp_path):
    dedis.synthesize_cohort(model_file, study, tmp_path / "out")
    models["mp"].save(tmp_path / "mp.h5")
    assert len(dedis.synthesize_cohort(tmp_path / "mp.h5", study, tmp_path / "out").failed) == 5
    assert len(dedis.synthesize_cohort(tmp_path / "mp.h5", study, tmp_path / "out", force=True).written) == 5


def test_an_old_image_never_passes_for_the_new_models(study, models, model_file, tmp_path, monkeypatch):
    def interrupted(scratch, path):
        if path.name == "phantom01_synthetic_flair.nii.gz":
            raise KeyboardInterrupt
        os.replace(scratch, path)

    dedis.synthesize_cohort(model_file, study, tmp_path / "out")
    models["mp"].save(tmp_path / "mp.h5")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(tmp_path), "replace", interrupted)
        dedis.synthesize_cohort(tmp_path / "mp.h5", study, tmp_path / "out", force=True)
    assert len(dedis.synthesize_cohort(tmp_path / "mp.h5", study, tmp_path / "out", force=True).written) == 5
    moved = study.rename(tmp_path / "moved")
    assert len(dedis.synthesize_cohort(tmp_path / "mp.h5", moved, tmp_path / "out").already_done) == 5


def test_missing_only_and_a_mask(study, model_file, tmp_path):
    (study / "phantom03/phantom03_flair.nii.gz").unlink()
    scan = nib.load(study / "phantom03/phantom03_t1.nii.gz")
    mask = (voxels(scan) > 0) & (np.arange(scan.shape[2]) > 8)
    nib.Nifti1Image(mask.astype(np.uint8), scan.affine).to_filename(study / "phantom03/phantom03_t1_mask.nii")
    written = dedis.synthesize_cohort(model_file, study, tmp_path / "out", missing_only=True).written
    assert list(written) == ["phantom03"]
    assert not voxels(nib.load(written["phantom03"]))[~mask].any()


def test_bids_gives_a_derivative(unseen, model_file, tmp_path):
    (anat := tmp_path / "sub-01/ses-a/anat").mkdir(parents=True)
    unseen["t1"].to_filename(anat / "sub-01_ses-a_T1w.nii")
    dedis.synthesize_cohort(model_file, tmp_path, out := tmp_path / "derivatives/dedis")
    name = "sub-01_ses-a_desc-synthetic_FLAIR"
    assert sorted(p.name for p in (out / "sub-01/ses-a/anat").iterdir()) == [
        f"{n}{suffix}" for n in (name, name.replace("synthetic", "uncertainty")) for suffix in (".json", ".nii.gz")
    ]
    assert json.loads((out / "dataset_description.json").read_text())["DatasetType"] == "derivative"


def test_processes_and_any_executor_give_the_same_images(cohort, model_file, tmp_path, run):
    dedis.synthesize_cohort(model_file, cohort, tmp_path / "here")
    assert run("synth", model_file, cohort, "-o", tmp_path / "jobs", "--jobs", 2)[0] == 0
    with ThreadPoolExecutor(2) as threads:
        dedis.synthesize_cohort(model_file, cohort, tmp_path / "threads", executor=threads)
    for other in ("jobs", "threads"):
        for name, data in images(tmp_path / "here").items():
            np.testing.assert_allclose(images(tmp_path / other)[name], data, rtol=1e-4)


def many(cohort, folder, count=40):
    rows = (f"s{i},{cohort}/phantom01/phantom01_t1.nii.gz\n" for i in range(count))
    (folder / "many.csv").write_text("subject,t1\n" + "".join(rows))
    return folder / "many.csv"


def wait_for_an_image(folder):
    deadline = time.monotonic() + 120
    while not list(folder.glob("[!.]*.nii.gz")):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_dask_cluster_survives_a_killed_worker(cohort, model_file, tmp_path, run):
    out = tmp_path / "out"
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**local) as cluster, ThreadPoolExecutor(1) as thread:
        with cluster.get_client() as client:
            victim = next(iter(client.run(os.getpid).values()))

        def kill():
            wait_for_an_image(out)
            os.kill(victim, signal.SIGKILL)
            return len(list(out.glob("[!.]*.nii.gz")))

        done_at_kill, dask = thread.submit(kill), ("--dask", cluster.scheduler_address)
        assert run("synth", model_file, many(cohort, tmp_path), "-o", out, *dask)[0] == 0
        assert done_at_kill.result() < 40 == len(images(out))
        folds = ("--methods", "mp", *flags("mp"), "--folds", 2, "-o", tmp_path / "folds")
        _, printed, _ = run("evaluate", cohort, *TASK, *folds, *dask)
    here = dedis.evaluate(cohort, "t1", "flair", ["mp"], folds=2, options=OPTIONS["mp"])
    assert str(here.tables()[0]) in printed


def test_the_model_is_read_once(cohort, model_file, tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(delivery, "load", lambda path: reads.append(path) or dedis.load(path))
    delivery.stored_model.cache_clear()
    dedis.synthesize_cohort(model_file, cohort, tmp_path)
    assert len(reads) == 1


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_ends_cleanly(cohort, model_file, tmp_path, jobs):
    out, manifest = tmp_path / "out", many(cohort, tmp_path)
    command = [sys.executable, "-m", "dedis", "synth", model_file, manifest, "-o", out, "--jobs", jobs]
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        wait_for_an_image(out)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130 and errors.startswith("dedis: interrupted") and errors.count("\n") == 1
    assert not list(out.rglob(".*"))
    outcome = dedis.synthesize_cohort(model_file, manifest, out)
    assert outcome.already_done and outcome.written and len(images(out)) == 40


@pytest.mark.parametrize("placed", range(4))
def test_a_run_cut_off_between_a_subjects_files_resumes(cohort, model_file, tmp_path, monkeypatch, placed):
    subjects, out, replace, seen = dedis.find_subjects(cohort)[:1], tmp_path / "out", Path.replace, []

    def cut_off(scratch, path):
        if path.name.startswith(subjects[0].name) and path.parent == out:
            if len(seen) == placed:
                raise KeyboardInterrupt
            seen.append(path)
        return replace(scratch, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", cut_off)
        dedis.synthesize_cohort(model_file, subjects, out)
    assert not images(out)
    outcome = dedis.synthesize_cohort(model_file, subjects, out)
    assert outcome.written and not outcome.failed and len(list(out.glob(f"{subjects[0].name}*"))) == 4


def test_a_full_disk_damages_nothing(cohort, models, model_file, tmp_path, refused, run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    run("synth", model_file, cohort, "-o", tmp_path)
    models["mp"].save(tmp_path / "m.h5")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    monkeypatch.setattr(os, "fsync", full)
    assert "disk is full" in refused("synth", tmp_path / "m.h5", cohort, "-o", tmp_path, "--force")
    assert "disk is full" in refused("train", cohort, *TASK, *flags("context"), "-o", tmp_path / "m.h5", "--force")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
