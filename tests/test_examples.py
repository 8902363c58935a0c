"""The examples and the code in the docs run, and do what they say."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from small import OPTIONS, VOXEL

import dedis
import dltoolbox as dl
from dedis import phantom

ROOT = Path(__file__).parent.parent
PAGES = [
    path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in path.read_text("utf-8")
]


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with dl.use_backend("numpy"):
            runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "results", "bound", "pictures"),
    [
        ("nn", 6, 20, 2),
        ("dbn", 1, 12, 1),
        ("sae", 1, 12, 1),
        ("cae", 2, 20, 2),
        ("cnn", 1, 16, 1),
        ("modern_cnn", 1, 6, 1),
        ("sparse", 2, 12, 1),
    ],
)
def test_digits(example, tmp_path, name, results, bound, pictures):
    errors = [float(error) for error in re.findall(r"([\d.]+)% test error", example(f"example_{name}"))]
    assert len(errors) == results and max(errors) < bound
    assert len(list(tmp_path.glob("out/*.png"))) == pictures


def test_dedis_step_by_step(example):
    assert float(re.search(r"NCC ([\d.]+)", example("dedis_step_by_step"))[1]) > 0.88


def test_compare_methods(example, tmp_path):
    assert "intensity lookup" in example("compare_methods")
    assert (tmp_path / "out/comparison/report.html").exists()


def test_locate_brain(example):
    found = re.search(r"\[(.*)\]", example("locate_brain"))[1].split()
    assert list(map(float, found)) == pytest.approx([12, -6, 17], abs=8)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """What the pages take for granted: a cohort, a study with a gap, a model and MNIST."""
    folder = tmp_path_factory.mktemp("files")
    cohort = phantom.write_cohort(folder / "cohort", 2, VOXEL)
    dedis.train(cohort, "t1", "flair", options=OPTIONS["context"], output=folder / "model.h5")
    shutil.copytree(cohort, folder / "study", ignore=shutil.ignore_patterns("*dwi*", "*t2*"))
    new = phantom.simulate(9, VOXEL)
    new["t1"].to_filename(folder / "study/new_t1.nii.gz")
    new["flair"].to_filename(folder / "hidden.nii.gz")
    dl.save_mat(folder / "mnist_uint8.mat", **runpy.run_path(str(ROOT / "examples/digits.py"))["_bundled"]())
    return folder


PROMISES = {  # What each page's program leaves behind.
    "README.md": "error_rate < 0.1",
    "cohorts.md": "len(outcome.written) == 2 and all(nib.load(p).get_fdata().any() for p in outcome.written.values())",
    "fill.md": "dedis.score(images['flair'], 'hidden.nii.gz', 'study/new_t1.nii.gz').brain['NCC'] > 0.8",
    "locator.md": "np.abs(location.box.angles).max() < 5 and nib.load('aligned.nii.gz').get_fdata().any()",
    "matlab.md": "nntest(nn, test_x, data['test_y'])[0] == er and nn.W[0][:, 1:].std() > 0.01",
    "sparsity.md": "dl.load('sparse.h5').mask[0].mean() < 0.11 and nntest(nn, x, y)[0] < 0.1",
    "synthesis.md": "dedis.score('synthetic_flair.nii.gz', flair, t1).brain['NCC'] > 0.8",
    "toolbox.md": "abs(dl.nnoutput(nn, x) - y).mean() < 0.05",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_docs(page, readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "work"))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S):
        exec(compile(block, page.name, "exec"), names)
    assert eval(PROMISES[page.name], names | {"np": np, "nib": nib, "dl": dl})


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/toolbox.md").read_text("utf-8")
    assert [name for name in dl.__all__ if not re.search(rf"`{name}\b", reference)] == []
