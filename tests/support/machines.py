"""Network namespaces that stand in for machines: a hub, with a cable to each of the others."""

import os
import shlex
import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.world import BARRY, eventually, program, write


class Machine:
    def __init__(self, stack, *creator):
        holder = stack.enter_context(subprocess.Popen([*creator, "cat"], stdin=subprocess.PIPE))
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]
        eventually(lambda: os.path.basename(os.readlink(f"/proc/{self.pid}/exe")) == "cat")
        self.ip("link set lo up")

    def ip(self, *commands):
        for command in commands:
            subprocess.run([*self.enter, program("ip", "install iproute2"), *command.split()], check=True)

    def barry(self, folder):
        """A command that runs `barry` there."""
        path = write(folder / f"barry-{self.pid}", f'#!/bin/sh\nexec {shlex.join([*self.enter, BARRY])} "$@"\n')
        path.chmod(0o755)
        return path


@contextmanager
def network(count):
    """On cable `n` the hub is 10.0.n.1, and its end is named `cable{n}`."""
    with ExitStack() as stack:
        hub = Machine(stack, program("unshare", "install util-linux"), "--user", "--map-root-user", "--net")
        others = [Machine(stack, *hub.enter, "unshare", "--net") for _ in range(count)]
        for n, other in enumerate(others):
            hub.ip(f"link add name cable{n} type veth peer name eth0 netns {other.pid}")
            hub.ip(f"address add 10.0.{n}.1/24 dev cable{n}", f"link set cable{n} up")
            other.ip(f"address add 10.0.{n}.2/24 dev eth0", "link set eth0 up")
        yield hub, others
