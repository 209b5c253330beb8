"""The vault as a child in the daemon's tree."""

import os
import subprocess
from pathlib import Path

import trio

from barry.actors.runtime.children import Ignore
from barry.actors.runtime.process import ProcessEnded, describe_exit, log_lines, open_process
from barry.home import Home
from barry.lifecycle import PYTHON
from barry.secrets.vault import SystemVault

NAME = "vault"


async def run_vault(home: Home, *, task_status: trio.TaskStatus[int]) -> None:
    if SystemVault.of(home):
        raise Ignore("the system runs it")
    program = Path(__file__).with_name("server.py")
    command = [*PYTHON, *map(str, (program, home.vault, home.vault_socket, os.getuid())), "--with-parent"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    async with open_process(command, **pipes) as process:
        assert process.stdout
        assert process.stderr
        if await process.stdout.receive_some():
            task_status.started(process.pid)
        await log_lines(process.stderr, NAME)
        raise ProcessEnded(f"its process {describe_exit(await process.wait())}")
