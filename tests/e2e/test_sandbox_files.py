"""What a script can do to files in a real sandbox, beside what it does without one."""

import pytest

from tests.support import file_cases
from tests.support.confined import attempts_script, by_exec, worked
from tests.support.mcp_session import mcp_session
from tests.support.world import write

pytestmark = pytest.mark.usefixtures("sandbox")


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


@pytest.fixture
def check_case(world, pytestconfig):
    def check_case(make_case, run, **options):
        bounds, refused, permitted, left = make_case(world)
        if pytestconfig.getoption("--no-user-namespaces"):
            refused, permitted = [it for it in refused if it not in left], [*left, *permitted]
        check(world, run, "--bound", bounds, refused=refused, permitted=permitted, **options)

    return check_case


def test_a_script_is_held_to_the_file_rules_and_kept_from_barry(check_case, in_session):
    check_case(file_cases.secrets_and_workspace, in_session)


def test_a_program_that_passes_for_read_only_still_cannot_write(world, check_case, in_session):
    check_case(file_cases.read_only, in_session, command="nl README.md", script=world.bin / "nl")


@pytest.mark.needs_mounts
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


def test_links_exceptions_and_certificate_bundles(check_case, by_exec_only):
    check_case(file_cases.links_exceptions_and_bundles, by_exec_only)


def test_a_writable_folder_that_is_missing_is_made(world, by_exec_only):
    world.identity("bounds: [docs-only: {description: Docs, files: {writable: [docs/**]}}]")
    check(world, by_exec_only, refused=["write other.md"], permitted=["write docs/new.md"])


@pytest.mark.needs_mounts
def test_root_cannot_take_a_mask_off(world):
    write(world.workspace / ".env", "hunter2")
    write(world.workspace / "try.sh", "umount .env; unshare -Urm umount .env; cat .env")
    assert "hunter2" not in by_exec(world, "--bound", "no-secrets", commands=["sh try.sh"])[0]
    assert "hunter2" in by_exec(world, commands=["sh try.sh"])[0]
