"""A launch reads git's settings once, and tells the user's from the repository's."""

import os
import subprocess

import pytest

from barry.sandbox.git.user_settings import GitSettings
from tests.support.world import write


@pytest.fixture
def settings(tmp_path):
    """Takes the text of each scope's file."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_SYSTEM": str(tmp_path / "system")}
    subprocess.run(["git", "init", "-q", tmp_path / "my café"], env=environment, check=True)

    def read(system="", user="", repository=""):
        for name, text in {"system": system, ".gitconfig": user, "my café/.git/config": repository}.items():
            write(tmp_path / name, text)
        return GitSettings(tmp_path / "my café", environment)

    return read


@pytest.mark.parametrize(
    ("scopes", "expected"),
    [
        ({"system": "company.crt"}, "my café/company.crt"),
        ({"system": "company.crt", "user": "~/mine.crt"}, "mine.crt"),
        ({"user": "~/mine.crt", "repository": "planted.crt"}, "mine.crt"),
        ({"repository": "planted.crt"}, None),
        ({"system": "company.crt", "user": ""}, None),
    ],
)
def test_a_path_comes_from_the_last_scope_that_a_session_can_not_write(settings, tmp_path, scopes, expected):
    read = settings(**{scope: f"[http]\nsslCAInfo = {value}" for scope, value in scopes.items()})
    assert read.users_path("http.sslCAInfo") == (expected and tmp_path / expected)


def test_a_key_with_no_value_is_true(settings):
    read = settings(user="[credential]\nuseHttpPath\n[user]\nname = Me", repository="[credential]\nhelper = own")
    assert read.starting_with("credential.") == [
        ("credential.usehttppath", "true", False),
        ("credential.helper", "own", True),
    ]
