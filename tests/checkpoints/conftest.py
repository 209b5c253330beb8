import pytest

from tests.support.workspaces import Workspace


@pytest.fixture
def folder(tmp_path):
    """A workspace that is no repository."""
    return Workspace(tmp_path.resolve())


@pytest.fixture
def repository(folder):
    folder.shell("git init -q; echo one > a.txt; echo '*.log' > .gitignore; git add -A; git commit -qm first")
    return folder
