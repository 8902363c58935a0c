import pytest


@pytest.fixture
def tree(tmp_path):
    """Makes empty files, and gives the folder that they are in."""

    def make(names, root=tmp_path):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        return root

    return make
