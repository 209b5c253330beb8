"""The process that serves a bag's Python tools must end by itself, since a daemon that is killed can't end it."""

import signal
import socket
import subprocess
from contextlib import contextmanager

import msgspec
import pytest

from barry import BagTester
from barry.lifecycle import PYTHON
from barry.protocol import jsonrpc
from barry.protocol.policy import PackedBag
from tests.support.world import write

STUCK = '''
    import time
    from barry import Context, tool

    @tool
    async def dawdle(context: Context) -> None:
        """Never returns, nor can it be cancelled."""
        context.progress(0)
        time.sleep(1000)
'''
STOPPED_AS_ITS_LOOP_STARTS = """
    import os, signal, sys, threading, time

    def stop(*_):
        sys.setprofile(None)
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.2)

    threading.setprofile(stop)
"""


@contextmanager
def host_of(folder, tools):
    write(folder / "tools.py", tools)
    command = [*PYTHON, "-m", "barry.bags.host", msgspec.json.encode(PackedBag("it", "it", str(folder), "tools.py"))]
    daemon, its_end = socket.socketpair()
    with daemon, its_end, subprocess.Popen(command, stdin=its_end, stdout=its_end) as host:
        try:
            yield host, daemon
        finally:
            host.kill()


def test_it_ends_with_a_daemon_that_had_not_read_everything(tmp_path):
    meta = {"barry/session": None, "barry/identity": "me", "barry/workspace": "/"}
    with host_of(tmp_path, STUCK) as (host, daemon):
        daemon.sendall(jsonrpc.request(1, "tools/call", {"name": "dawdle", "arguments": {}, "_meta": meta}))
        assert b"progress" in daemon.recv(1000, socket.MSG_PEEK)  # left unread, so closing is a reset
        daemon.close()
        assert host.wait(20) == 0


@pytest.mark.parametrize(
    ("top", "inside", "library"),
    [
        ("import asyncio  # not import trio", "", "asyncio"),
        ("import trio.abc", "", "trio"),
        ("from trio import sleep", "", "trio"),
        ("", "import trio", "trio"),
    ],
)
def test_an_async_tool_runs_on_trio_if_its_file_imports_that(tmp_path, top, inside, library):
    tools = f"""
        import sniffio
        from barry import tool
        {top}

        @tool
        async def library() -> str:
            {inside}
            return sniffio.current_async_library()
    """
    write(tmp_path / "tools.py", tools)
    write(tmp_path / "bag.yaml", "name: it\ntools: tools.py")
    assert BagTester(tmp_path, workspace=tmp_path).call("library") == library


def test_it_can_be_stopped_while_it_starts(tmp_path):
    with host_of(tmp_path, STOPPED_AS_ITS_LOOP_STARTS) as (host, _):
        assert host.wait(20) == -signal.SIGTERM
