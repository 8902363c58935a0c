import shutil

import pytest
from small import OPTIONS, VOXEL

import dedis
from dedis import phantom
from dedis.cli import main


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return phantom.write_cohort(tmp_path_factory.mktemp("cohort"), 5, VOXEL)


@pytest.fixture(scope="session")
def unseen():
    return phantom.simulate(99, VOXEL)


@pytest.fixture(scope="session")
def models(cohort):
    return {name: dedis.train(cohort, "t1", "flair", name, options=options) for name, options in OPTIONS.items()}


@pytest.fixture(scope="session", params=OPTIONS)
def model(request, models):
    return models[request.param]


@pytest.fixture(scope="session")
def model_file(models, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.h5"
    models["context"].save(path)
    return path


@pytest.fixture
def run(capsys):
    """The command's status, output and errors."""

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def refused(run):
    """The one line with which the command fails."""

    def command(*arguments):
        status, _, errors = run(*arguments)
        assert status == 1 and errors.startswith("dedis: error: ") and errors.count("\n") == 1
        return errors

    return command


@pytest.fixture
def study(cohort, tmp_path):
    return shutil.copytree(cohort, tmp_path / "study")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Where converted DICOM series go."""
    monkeypatch.setenv("DEDIS_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder
