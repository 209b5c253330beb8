"""The temporary folders are the host's, but the sockets that outside programs keep there are out of reach."""

import struct
import sys
import tempfile
from pathlib import Path

import pytest

from barry.ipc.wire import listen
from barry.sandbox import landlock
from tests.support.confined import attempts_script, by_exec, worked
from tests.support.world import BARRY, eventually, write

pytestmark = pytest.mark.usefixtures("sandbox")
OWN_SERVER = """
    import os, socket, sys
    server = socket.socket(socket.AF_UNIX)
    server.bind(sys.argv[1])
    server.listen()
    socket.socket(socket.AF_UNIX).connect(sys.argv[1])
    print("connected")
"""
# Runs a command as on a kernel without Landlock: a seccomp filter answers `landlock_create_ruleset` with ENOSYS.
_FILTER = b"".join(
    struct.pack("HBBI", *it) for it in ((0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000))
)
WITHOUT_LANDLOCK = f"""
import ctypes, os, struct, sys
libc, rules = ctypes.CDLL(None), ctypes.create_string_buffer({_FILTER!r})
assert libc.prctl(38, 1, 0, 0, 0) == 0 == libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(rules)))
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(params=["/tmp", "/var/tmp"])
def shared(request):
    with tempfile.TemporaryDirectory(dir=request.param) as folder:
        yield Path(folder)


@pytest.mark.parametrize("bounds", ["no-secrets", "no-secrets,workspace-only"])
def test_files_there_are_shared_both_ways_and_the_sessions_own_sockets_work(world, shared, bounds):
    write(shared / "input.log", "from the user")
    write(world.workspace / "serve.py", OWN_SERVER)
    command = f"cat {shared}/input.log; echo report > {shared}/report.md; python3 serve.py {shared}/own.sock"
    assert by_exec(world, "--bound", bounds, commands=[command]) == ["from the userconnected\n"]
    assert (shared / "report.md").read_text() == "report\n"


def test_a_file_can_be_renamed_and_linked_into_the_workspace(world):
    write(world.root / "tmp/draft", "text")
    script = f"import os; os.link('{world.root}/tmp/draft', 'linked'); os.rename('{world.root}/tmp/draft', 'moved')"
    world.run("exec", "--bound", "no-secrets", "--", "python3", write(world.bin / "move.py", script))
    assert (world.workspace / "moved").samefile(world.workspace / "linked")


@pytest.mark.parametrize(
    "wrapper",
    [
        pytest.param([], id="this kernel"),
        pytest.param([sys.executable, "-c", WITHOUT_LANDLOCK], id="no Landlock", marks=pytest.mark.needs_mounts),
    ],
)
def test_outside_sockets_are_out_of_reach(world, shared, wrapper):
    paths = (world.user_home / "engine.sock", shared / "server.sock", world.workspace / "own.sock")
    attempts = [f"dial {path}" for path in paths]
    attempts_script(world.workspace / "try.py", attempts)
    world.run("up")

    def dialled(*options):
        program, *words = [*wrapper, BARRY, "exec", "--bound", "no-secrets", *options, "--", "./try.py"]
        return worked(world.run(*words, command=program).stdout)

    with listen(paths[0]), listen(paths[1]), listen(paths[2]):
        assert dialled() == attempts[2:]
        assert dialled("--sandbox", "off") == attempts


@pytest.mark.parametrize(("sandbox_option", "is_reached"), [("auto", not landlock.can_hold_sockets()), ("off", True)])
def test_a_socket_that_is_opened_after_launch_is_out_of_reach_under_landlock(world, sandbox_option, is_reached):
    late = world.root / "tmp/late.sock"
    attempts_script(world.workspace / "try.py", [f"dial {late}"])
    script = write(world.bin / "wait.sh", "touch started; read line; ./try.py")
    session = world.start("exec", "--bound", "no-secrets", "--sandbox", sandbox_option, "--", "sh", script)
    eventually((world.workspace / "started").exists)
    with listen(late):
        session.stdin.write("\n")
        session.stdin.flush()
        assert bool(worked(session.stdout.readline())) == is_reached
