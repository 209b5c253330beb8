"""Starting a sandbox among the files and sockets of other programs."""

import os
import shutil
import subprocess

import pytest
import trio

from barry.ipc.client import Client
from barry.ipc.wire import listen
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, ResolveSession
from barry.sandbox import start
from tests.support.world import write

pytestmark = pytest.mark.needs_mounts
NOBODY = 65534


async def output_in_a_sandbox(world, command, request):
    selection = Selection(identity="me", workspace=str(world.workspace), user_home=str(world.user_home))
    with await Client.connect(world.home) as client:
        granted, launch = await client.call(ResolveSession(selection)), Launch(harness="exec", mode="exec")
        keeper = Keeper(world.home, SessionSpec(selection=selection, granted=granted, launch=launch), None)
        async with keeper.open_session(client, world.environment, request):
            options = {"env": keeper.environment, "cwd": world.workspace, "stderr": subprocess.DEVNULL}
            return (await trio.run_process(keeper.wrap_in_sandbox(command), capture_stdout=True, **options)).stdout


async def test_a_folder_that_vanishes_after_the_scan_does_not_stop_the_launch(world, sandbox, monkeypatch):
    world.identity("bounds: [no-secrets]")
    world.run("up")
    write(world.workspace / ".env", "KEY=kept")
    scan_machine = start.scan_machine

    def scan_and_then_remove(*arguments, **options):
        scan = scan_machine(*arguments, **options)
        shutil.rmtree(world.workspace / "build", ignore_errors=True)
        return scan

    async def read_the_secret():
        write(world.workspace / "build/.env", "KEY=temporary")
        return await output_in_a_sandbox(world, ["sh", "-c", "grep kept .env; echo ran"], start.SandboxRequest())

    monkeypatch.setattr(start, "scan_machine", scan_and_then_remove)
    assert await read_the_secret() == b"ran\n"
    monkeypatch.setattr(start, "_STARTS", 1)
    with pytest.RaisesGroup(pytest.RaisesExc(Refusal, match="could not start"), flatten_subgroups=True):
        await read_the_secret()


async def test_a_socket_in_another_users_private_folder_neither_stops_the_launch_nor_is_reached(world, sandbox):
    world.identity("bounds: [no-secrets]")
    world.run("up")
    (private := world.root / "other/run").mkdir(parents=True)
    with listen(private / "s"):
        if os.geteuid():
            private.parent.chmod(0)
        else:
            private.parent.chmod(0o700)
            os.chown(private.parent, NOBODY, NOBODY)
        command = ["sh", "-c", 'test -e "$0" || echo hidden', str(private / "s")]
        output = await output_in_a_sandbox(world, command, start.SandboxRequest(nests=True))
        private.parent.chmod(0o700)
    assert output == b"hidden\n"
