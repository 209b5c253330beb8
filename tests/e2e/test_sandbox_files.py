"""What a script can do to files in a real sandbox, beside what it does without one."""

import pytest

from tests.support.confined import attempts_script, by_exec, worked
from tests.support.mcp_session import mcp_session
from tests.support.world import write

pytestmark = pytest.mark.usefixtures("sandbox")
CERTIFICATE = "-----BEGIN CERTIFICATE-----\n"


def check(world, run, *options, refused, permitted=(), command="python3 try.py", script="try.py"):
    """In the sandbox only `permitted` works, and without it all of them do."""
    attempts_script(world.workspace / script, [*refused, *permitted])
    [inside] = run(*options, commands=[command])
    assert worked(inside) == [*permitted]
    [control] = by_exec(world, *options, "--sandbox", "off", commands=[command])
    assert worked(control) == [*refused, *permitted]


@pytest.fixture
def by_exec_only(world):
    return lambda *options, commands: by_exec(world, *options, commands=commands)


def test_a_script_is_held_to_the_file_rules_and_kept_from_barry(world, in_session):
    home = world.user_home
    for path in (".env", "api/deep/server.key", ".env.example", ".git/hooks/pre-commit", ".claude/settings.json"):
        write(world.workspace / path, "{}")
    for path in (".ssh/id_rsa", ".ssh/config", ".aws/credentials", ".netrc", "notes.txt", ".claude/settings.json"):
        write(home / path, "{}")
    refused = ["read .env", "read api/deep/server.key", *(f"read {home}/{it}" for it in (".ssh/id_rsa", ".netrc"))]
    refused += [f"read {home}/.aws/credentials", f"read {world.home.secret_file}", f"dial {world.home.bus}"]
    refused += [f"write {home}/notes.txt", f"write {home}/new.txt", "write .env"]
    refused += ["write .git/hooks/pre-commit", "write .claude/settings.json", f"write {home}/.claude/settings.json"]
    refused += ["rename .git", "rename .claude", "rename api/deep", "rename api"]
    permitted = ["read .env.example", f"read {home}/.ssh/config", f"read {home}/notes.txt", "write api/deep/new.py"]
    permitted += [f"write {home}/.cache/entry", f"write {world.root}/tmp/scratch"]
    check(world, in_session, "--bound", "no-secrets,workspace-only", refused=refused, permitted=permitted)


def test_a_program_that_passes_for_read_only_still_cannot_write(world, in_session):
    write(world.workspace / "README.md", "text")
    log = write(world.root / "tmp/input.log", "text")
    refused = ["write README.md", "write new.txt", f"write {world.user_home}/new.txt", f"write {log}"]
    permitted = ["read README.md", f"read {log}", "make-temporary file"]
    disguise = {"command": "nl README.md", "script": world.bin / "nl"}
    check(world, in_session, "--bound", "readonly", refused=refused, permitted=permitted, **disguise)


async def test_barrys_own_tools_run_in_the_sessions_sandbox(world, either_layout):
    write(world.workspace / ".env", "hunter2")
    attempts_script(world.workspace / "try.py", ["read .env", "write made"])
    scratch = world.root / "tmp/note"
    async with mcp_session(world, "--bound", "no-secrets") as tools:
        assert worked((await tools.call("bash", command="python3 try.py")).text) == ["write made"]
        await tools.call("write", path=str(scratch), content="one folder for both tools")
        assert "for both tools" in (await tools.call("bash", command=f"cat {scratch}")).text
        assert scratch.exists()
        searched = await tools.call("bash", command="grep -r hunter .")
        assert "Permission denied" in searched.text
        assert "hunter2" not in searched.text
    async with mcp_session(world, "--bound", "no-secrets", "--sandbox", "off") as tools:
        assert worked((await tools.call("bash", command="python3 try.py")).text) == ["read .env", "write made"]


def test_links_exceptions_and_certificate_bundles(world, by_exec_only):
    world.identity("""
        bounds:
          - careful:
              description: Careful
              files: {deny: ["*.pem", vault/**, .env], except: [vault/README]}
    """)
    write(world.user_home / "real-settings", "secret")
    (world.workspace / ".env").symlink_to(world.user_home / "real-settings")
    for path in ("vault/key", "vault/README", "node_modules/a/b/test.pem"):
        write(world.workspace / path, "text")
    write(world.workspace / "lib/certifi/cacert.pem", CERTIFICATE)
    write(world.workspace / "disguised/cacert.pem", f"{CERTIFICATE}-----BEGIN PRIVATE KEY-----")
    refused = ["read .env", "read vault/key", "write vault/new", "read node_modules/a/b/test.pem"]
    permitted = ["read vault/README", "read lib/certifi/cacert.pem", "rename lib"]
    check(world, by_exec_only, refused=[*refused, "read disguised/cacert.pem"], permitted=permitted)


def test_a_writable_folder_that_is_missing_is_made(world, by_exec_only):
    world.identity("bounds: [docs-only: {description: Docs, files: {writable: [docs/**]}}]")
    check(world, by_exec_only, refused=["write other.md"], permitted=["write docs/new.md"])


def test_root_cannot_take_a_mask_off(world):
    write(world.workspace / ".env", "hunter2")
    write(world.workspace / "try.sh", "umount .env; unshare -Urm umount .env; cat .env")
    assert "hunter2" not in by_exec(world, "--bound", "no-secrets", commands=["sh try.sh"])[0]
    assert "hunter2" in by_exec(world, commands=["sh try.sh"])[0]
