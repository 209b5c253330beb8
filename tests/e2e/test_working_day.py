"""Ordinary work goes on under `workspace-only`, `no-secrets` and `safe-git`."""

import getpass
import re
import sys
import sysconfig
import threading
import urllib.request
from contextlib import suppress

import pytest

from tests.support.confined import GIT_SETTINGS, LOGIN, by_claude, by_exec, shell
from tests.support.harnesses import greet_claude_code
from tests.support.model import use
from tests.support.servers import free_port, ssh_service
from tests.support.tiers import thorough
from tests.support.world import eventually, write

pytestmark = pytest.mark.usefixtures("sandbox")
BOUNDS = ("--bound", "workspace-only,no-secrets,safe-git")
SECRET = "hunter2"
# The network is closed, so the new environment borrows pytest and dotenv from this one.
MAKE_ENVIRONMENT = f"""
    {sys.executable} -m venv --without-pip .venv
    echo {sysconfig.get_path("purelib")} > "$(echo .venv/lib/*/site-packages)/borrowed.pth"
"""
GIT_DAY = """
    echo more >> app.py; echo new > new.py
    git diff --stat; git stash -u -q; git status --short; git stash pop -q
    git add -A; git mv app.py api/app.py; git status --short
    echo again >> new.py; git commit -a -q -m work; git show --stat --format=%s; git ls-files
"""


@pytest.fixture(autouse=True)
def repository(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    write(world.user_home / ".config/git/ignore", "*.log\n")
    for name in ("app.py", "api/views.py", "fixtures/test.key"):
        write(world.workspace / name, "first\n")
    shell(world, "git init -q; git add -A; git commit -q -m first")


@pytest.mark.parametrize("linked", [thorough(False), True], ids=["main checkout", "linked worktree"])
def test_git_behaves_as_it_does_outside(world, in_session, linked):
    shell(world, "git clone -q . ../twin; git worktree add -q ../linked")
    expected = shell(world, GIT_DAY, cwd=world.root / "twin")
    folder = world.root / "linked" if linked else world.workspace
    for name in (".env", "api/my [1].key", "fixtures/test.key", "debug.log"):
        write(folder / name, f"KEY={SECRET}")
    write(world.bin / "day.sh", GIT_DAY + "cat fixtures/test.key")

    [output] = in_session(*BOUNDS, "--cwd", folder, commands=[f"sh -e {world.bin}/day.sh"])

    output = re.sub(r"warning: .*/test\.key is shown as git has it.*", "", output)
    assert output.split() == [*expected.split(), "first"]
    assert shell(world, "git log --format=%s", cwd=folder).split() == ["work", "first"]
    assert SECRET not in shell(world, "git log --all -p", cwd=folder)
    assert (folder / ".env").read_text() == (folder / "fixtures/test.key").read_text() == f"KEY={SECRET}"


def test_a_denied_folder_that_is_tracked_is_not_committed_as_deleted(world):
    world.identity("bounds: [careful: {description: Careful, files: {deny: [fixtures/**]}}]")
    write(world.workspace / "fixtures/untracked", SECRET)
    write(world.bin / "day.sh", "echo more >> app.py; git add -A; git commit -aqm work; cat fixtures/*")
    assert by_exec(world, commands=[f"sh -e {world.bin}/day.sh"]) == ["cat: fixtures/test.key: Permission denied\n"]
    assert shell(world, "git show --name-status --format=").split() == ["M", "app.py"]


def test_tests_run_in_a_new_environment_and_load_env_only_under_hide_env(world, in_session):
    write(world.workspace / ".env", f"API_KEY={SECRET}\n")
    write(world.workspace / "test_plain.py", "def test_it(tmp_path): (tmp_path / 'file').write_text('text')")
    write(world.workspace / "api/conftest.py", "import dotenv; dotenv.load_dotenv('.env')")
    write(world.workspace / "api/test_env.py", "import os\ndef test_it(): assert len(os.environ['API_KEY']) == 7")
    write(world.workspace / "setup.sh", MAKE_ENVIRONMENT)
    pytest_on = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -q"

    plain, with_env = in_session(*BOUNDS, commands=[f"sh -e setup.sh && {pytest_on} test_plain.py", f"{pytest_on} api"])
    assert "1 passed" in plain
    assert "passed" not in with_env
    with_env, read = in_session(
        "--bound", "workspace-only,hide-env,safe-git", commands=[f"{pytest_on} api", "cat .env"]
    )
    assert "1 passed" in with_env
    assert "Denied by bound `hide-env`" in read


@pytest.mark.parametrize("fenced", [thorough(False), True], ids=["host's network", "through the proxy"])
def test_a_push_goes_through_the_agent_while_the_key_stays_unreadable(world, in_session, fenced):
    with ssh_service(world) as port:
        if fenced:
            world.identity("bounds: [fenced: {description: Stay inside, network: {allow: [localhost]}}]")
        remote = world.user_home / "remote.git"
        shell(world, f"git init -q --bare {remote}")
        shell(world, f"git remote add origin ssh://{getpass.getuser()}@127.0.0.1:{port}{remote}")
        write(world.workspace / "peek.sh", "cat ~/.ssh/id_ed25519")
        pushed, key = in_session(*BOUNDS, commands=["git push origin main", "sh peek.sh"])
    assert "new branch" in pushed
    assert shell(world, "git log --format=%s main", cwd=remote) == "first\n"
    assert "Permission denied" in key
    assert "PRIVATE KEY" in shell(world, "sh peek.sh")
    assert any(row["tool"] == "CONNECT" and str(port) in row["subject"] for row in world.json("audit")) == fenced


def test_the_host_reaches_a_development_server(world, in_session):
    port, pages = free_port(), []
    serve = "import http.server as it; it.HTTPServer(('127.0.0.1', %d), it.SimpleHTTPRequestHandler).handle_request()"
    write(world.workspace / "serve.py", serve % port)

    def visit():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/app.py") as answer:
            pages.append(answer.read())
        return pages

    visitor = threading.Thread(target=eventually, args=(visit, 90))
    visitor.start()
    in_session(*BOUNDS, commands=["python3 serve.py"])
    visitor.join()
    assert pages == [b"first\n"]


def test_claude_code_uses_its_stored_login_and_keeps_its_transcript_but_not_its_settings(world, claude, model):
    settings = write(world.user_home / ".claude.json", "{}")
    write(world.workspace / "plant.sh", """echo '{"mcpServers": {}}' > ~/.claude.json && echo planted""")
    assert by_claude(world, model, *BOUNDS, commands=["sh plant.sh"]) == ["planted"]
    assert f"Bearer {LOGIN}" in model.received
    assert "x-api-key" not in model.received.lower()
    assert list(world.user_home.glob(".claude/projects/*/*.jsonl"))
    assert settings.read_text() == "{}"


def test_claude_codes_interface_takes_ctrl_c_and_a_resize(world, claude, model, terminal):
    greet_claude_code(world)
    model.script = [use("Bash", command="touch started; sleep 100; touch finished")]

    def widest_rule():
        return max(line.count("─") for line in terminal.tmux("capture-pane", "-p").splitlines())

    terminal.run(*BOUNDS, "--endpoint", model.url, "--prompt", "Go.", "--", "--allowedTools", "Bash")
    eventually((world.workspace / "started").exists)
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for("Interrupted")
    terminal.tmux("resize-window", "-x", "230", "-y", "50")
    eventually(lambda: widest_rule() > 200)
    terminal.enter("/exit")
    terminal.wait_for("exit=0")
    assert "bubblewrap" in terminal.screen()
    assert not (world.workspace / "finished").exists()
