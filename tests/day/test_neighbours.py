"""A script reaches the env files above a project and in the projects beside it, and gets stand-ins there too."""

import pytest

from tests.support.confined import shell, without_closing_line
from tests.support.world import write

pytestmark = pytest.mark.needs_mounts


@pytest.fixture(autouse=True)
def projects(world):
    for name, text in {"../api/cert.pem": "public", "../api/.env.test": "API_KEY=shared1Ab2Cd3"}.items():
        write(world.workspace / name, text)
    shell(world, "git init -q; cd ../api; git init -q; git add -A; git commit -qm first")
    write(world.workspace / "../api/.env", "PORT=1\nAPI_KEY=canary4Ef5Gh6\n")


def inside(world, script):
    done = world.run("exec", "sh", write(world.root / "steps.sh", script), status=None)
    return done.stdout + without_closing_line(done.stderr)


@pytest.mark.parametrize("folder", ["..", "../api", "../notes on café"])
def test_a_script_gets_stand_ins_and_no_keys(world, folder):
    write(world.workspace / folder / ".env.local", "PORT=1\nAPI_KEY=canary1Ab2Cd3\n")
    write(world.workspace / folder / "deploy.pem", "canary")
    script = f"cd '{folder}'; cat .env.local deploy.pem"
    output = inside(world, script)
    assert output.startswith("PORT=1\nAPI_KEY=")
    assert (output.count("canary"), shell(world, script).count("canary")) == (0, 2)


def test_what_another_project_has_committed_stays_as_it_is(world):
    script = "cd ../api; cat cert.pem .env.test; git --no-optional-locks status --short -uno"
    assert inside(world, script) == shell(world, script) == "publicAPI_KEY=shared1Ab2Cd3"


def test_another_projects_files_are_not_brought_up_unasked(world):
    write(world.workspace / "../api/.env.broken", "API_KEY='canary1Ab2Cd3")
    assert inside(world, "echo 401 Unauthorized >&2; exit 1") == "401 Unauthorized\n"
    assert "canary" not in inside(world, "cat ../api/.env.broken")


def test_a_certificate_beside_the_project_can_be_read(world):
    write(world.workspace / "../certs/ca.pem", "-----BEGIN CERTIFICATE-----")
    assert inside(world, "cat ../certs/ca.pem") == "-----BEGIN CERTIFICATE-----"
