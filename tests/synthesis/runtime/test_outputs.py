"""No command loses a user's work, whatever happens to the disk or to the process."""

import os
import re
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
from small import TASK, flags

import dedis
from dedis.methods.propagation import Propagation
from dedis.runtime import checkpoint

MP = ("--method", "mp", *flags("mp"))
FOLDS = (*TASK, "--methods", "mp", *flags("mp"), "--folds", 2)
HOLD = """import sys; from dedis.runtime.outputs import claim
with claim(sys.argv[1], [], True, sys.argv[2] == "True"): print(flush=True); input()"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="cp1252", **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_full_disk_is_one_line_or_an_oserror(cohort, tmp_path):
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)), "cwd": tmp_path}
    done = python("-m", "dedis", "train", cohort, *TASK, *MP, "-o", "m.h5", **full)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "disk is full" in done.stderr
    saving = "import dltoolbox as dl\ntry: dl.save(dl.nnsetup([300, 300]), 'm.h5')\nexcept OSError: print('caught')"
    done = python("-c", saving, **full)
    assert (done.returncode, done.stdout, done.stderr) == (0, "caught\n", "")
    assert not list(tmp_path.iterdir())


def test_no_input_is_ever_an_output(cohort, study, unseen, model_file, run, refused):
    t1, mask = study / "a.nii.gz", study / "m.nii.gz"
    unseen["mask"].to_filename(mask)
    os.link(study / "phantom01/phantom01_t1.nii.gz", t1)
    (study / "link.nii.gz").symlink_to(t1)
    (study / "scores.csv").write_text(run("list", cohort)[1])
    before = contents(study)
    for command in (
        ("synth", model_file, t1, "--mask", mask, "-o", mask),
        ("synth", model_file, study / "link.nii.gz", "-o", study / "phantom01/../a.nii.gz"),
        ("train", study / "scores.csv", *TASK, "-o", study / "scores.csv"),
        ("train", study, *TASK, "-o", study / "phantom02/phantom02_dwi.nii.gz"),
        ("locate", "train", study, "--source", "t1", "-o", t1),
        ("evaluate", study / "scores.csv", *FOLDS, "-o", study),
    ):
        assert "is an input" in refused(*command, "--force")
    assert contents(study) == before


@pytest.mark.parametrize("name", ["scores.csv", "report.html"])
def test_evaluate_replaces_only_what_it_wrote(name, cohort, tmp_path, run, refused):
    command = ("evaluate", cohort, *FOLDS, "-o", tmp_path)
    assert run(*command)[0] == run(*command)[0] == 0
    (tmp_path / name).write_text("mine")
    assert name in refused(*command) and (tmp_path / name).read_text() == "mine"
    assert run(*command, "--force")[0] == 0 and (tmp_path / name).read_text("utf-8") != "mine"


@pytest.mark.parametrize("kind", ["train", "scan", "cohort", "evaluate"])
def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(kind, cohort, model_file, tmp_path, run, refused):
    out = tmp_path / ("out.nii" if kind == "scan" else "out")
    command = {
        "train": ("train", cohort, *TASK, *MP),
        "scan": ("synth", model_file, cohort / "phantom01/phantom01_t1.nii.gz"),
        "cohort": ("synth", model_file, cohort),
        "evaluate": ("evaluate", cohort, *FOLDS),
    }[kind]
    holder = [sys.executable, "-c", HOLD, out, str(kind in ("cohort", "evaluate"))]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert "another run" in refused(*command, "-o", out, "--force")
        first.kill()
    assert run(*command, "-o", out)[0] == 0
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("kept", [0, 500])
def test_damage_is_noticed_and_force_computes_again(kept, cohort, model_file, tmp_path):
    image = dedis.synthesize_cohort(model_file, cohort, tmp_path).written["phantom02"]
    whole = image.read_bytes()
    image.write_bytes(whole[:kept])
    assert list(dedis.synthesize_cohort(model_file, cohort, tmp_path).written) == ["phantom02"]
    assert image.read_bytes() == whole
    assert len(dedis.synthesize_cohort(model_file, cohort, tmp_path, force=True).written) == 5


def test_folds_are_computed_again_if_damaged_or_forced(cohort, tmp_path, run, monkeypatch):
    fits, fit, command = [], Propagation.fit, ("evaluate", cohort, *FOLDS, "-o", tmp_path)
    run(*command)
    monkeypatch.setattr(Propagation, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    (tmp_path / "folds/mp-2.h5").write_bytes(b"")
    assert run(*command)[0] == 0 and len(fits) == 1
    assert run(*command, "--force")[0] == 0 and len(fits) == 3


@pytest.mark.parametrize(
    "command", [("train", "--method"), ("evaluate", "--folds", 2, "--methods")], ids=lambda c: c[0]
)
@pytest.mark.parametrize("rate", ["rate=50", "final_rate=500", "rbm_rate=50"])
def test_the_advice_after_a_divergence_works_as_typed(command, rate, cohort, tmp_path, run, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    command = (*command, "dedis", *flags("dedis"), "--option", rate, *TASK, "-o", tmp_path / "out", cohort)
    status, _, errors = run(*command)
    assert status == 1 and rate.partition("=")[0] in errors
    assert run(*command, *re.search("add (--.*)", errors)[1].split())[0] == 0


def test_a_place_that_cannot_be_written_is_noticed_first(cohort, tmp_path, refused, monkeypatch):
    monkeypatch.delattr(Propagation, "fit")
    (tmp_path / "file").touch()
    assert "cannot write" in refused("train", cohort, *TASK, *MP, "-o", tmp_path / "file/m.h5")
    assert "cannot write" in refused("evaluate", cohort, *FOLDS, "-o", tmp_path / "file")


def test_workers_end_with_a_killed_parent(cohort, model_file, tmp_path):
    rows = (f"s{i},{cohort}/phantom01/phantom01_t1.nii.gz\n" for i in range(200))
    (tmp_path / "m.csv").write_text("subject,t1\n" + "".join(rows))
    command = [
        sys.executable,
        "-m",
        "dedis",
        "synth",
        model_file,
        tmp_path / "m.csv",
        "-o",
        tmp_path / "out",
        "--jobs=2",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        until(lambda: list(tmp_path.glob("out/s*.nii.gz")))
        workers = psutil.Process(parent.pid).children()
        parent.send_signal(signal.SIGKILL)
    assert len(workers) >= 2
    until(lambda: all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in workers))


def test_a_pipe_of_few_letters_takes_what_we_print(cohort, tmp_path):
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = python("-m", "dedis", "train", cohort, *TASK, *MP, "-o", tmp_path / "模型.h5", env=narrow)
    assert done.returncode == 0 and "t1 -> flair" in done.stdout
