"""A session that starts in a part of a repository has the whole repository's files protected."""

import pytest

from tests.support.confined import shell, without_closing_line
from tests.support.world import write

pytestmark = pytest.mark.needs_mounts
POLICY = "bounds: {tables: {description: Private, bound: {files: {deny: ['*.csv']}}}}"
PRIVATE = {".env": "PORT=1\nAPI_KEY=canary1Ab2Cd3", "apps/api/.env": "API_KEY=canary4Ef5Gh6", "data/a.csv": "canary"}


@pytest.fixture(autouse=True)
def monorepo(world):
    tracked = {
        ".gitignore": ".env\n*.csv\ndist",
        ".barry-policy.yaml": POLICY,
        "apps/web/a": "",
        "test/a.pem": "public",
    }
    for name, text in (tracked | PRIVATE).items():
        write(world.workspace / name, text)
    shell(world, "git init -q; git add -A; git commit -qm first; git worktree add -q ../linked")


def inside(world, script, folder="."):
    done = world.run("exec", "sh", write(world.root / "steps.sh", script), cwd=world.workspace / folder, status=None)
    return done.stdout + without_closing_line(done.stderr)


@pytest.mark.parametrize("folder", ["apps/web", "../linked/apps/web"])
def test_a_script_gets_stand_ins_and_masks_anywhere_in_the_repository(world, folder):
    script = f"git status --short; cd '{world.workspace}'; cat test/a.pem {' '.join(PRIVATE)}"
    output = inside(world, script, folder)
    assert output.startswith("publicPORT=1\nAPI_KEY=")
    assert (output.count("API_KEY="), output.count("canary"), shell(world, script).count("canary")) == (2, 0, 3)


def test_a_build_can_delete_its_own_copy_of_an_env_file(world):
    assert inside(world, "mkdir dist; sleep 0.1; cp .env dist; cmp .env dist/.env && rm -r dist") == ""
    assert not (world.workspace / "dist").exists()


def test_a_named_secret_gets_a_stand_in_in_a_new_file_too(world):
    world.run("allow", "--secret", "DB", "--host", "api.example.com")
    output = inside(world, "echo DB=hunter > .env; sleep 0.1; cat .env", "apps/web")
    assert (output[:3], "hunter" in output) == ("DB=", False)


def test_a_copy_of_an_example_can_be_edited(world):
    write(world.workspace / "apps/web/.env.example", "API_KEY=your-key-here\n")
    script = "cp .env.example .env; sleep 0.1; env true; echo PORT=2 >> .env; cat .env"
    assert inside(world, script, "apps/web") == "API_KEY=your-key-here\nPORT=2\n"


def test_a_write_that_the_sandbox_stopped_is_explained_though_the_script_goes_on(world):
    assert "Denied by bound `workspace-only`" in inside(world, "touch ~/made; echo done")


@pytest.mark.parametrize("interpreter", ["sh", "bash"])
def test_a_stopped_write_is_not_blamed_on_the_script_or_the_program(world, interpreter):
    for write_to in ("echo 1 >", "/usr/bin/touch"):
        script = write(world.user_home / "bin/step.sh", f"{write_to} ~/made")
        assert f"writes `{world.user_home}/made`" in world.run("exec", interpreter, script, status=None).stderr


def test_the_user_is_told_that_edits_to_a_tracked_file_are_hidden(world):
    write(world.workspace / "test/a.pem", "canary")
    output = inside(world, "cat test/a.pem")
    assert output.startswith("public")
    assert "test/a.pem is shown as git has it, without your uncommitted edits" in output


def test_init_shows_a_projects_verdicts_even_from_the_home_folder(world):
    assert "deny: rm -rf ~/Documents" in world.run("init", cwd=world.user_home).stdout
