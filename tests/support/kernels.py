"""Imitates other Linux machines. Run as a script, it runs its arguments with user namespaces refused."""

import ctypes
import os
import shlex
import shutil
import struct
import sys
from pathlib import Path

from barry.sandbox import system_calls

WITHOUT_USER_NAMESPACES = [sys.executable, "-I", str(Path(__file__).resolve())]


def refuse_user_namespaces():
    """For this process and all that it starts, as Docker's default seccomp profile does."""
    instructions = system_calls.seccomp_filter(system_calls.USER_NAMESPACES)
    libc, rules = ctypes.CDLL(None), ctypes.create_string_buffer(instructions)
    program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(rules))
    assert libc.prctl(38, 1, 0, 0, 0) == 0 == libc.prctl(22, 2, program)


def with_mounts(**sources):
    """Goes before a command, which then sees each source at its path too. A daemon that it starts keeps them."""
    binds = "".join(f"mount --rbind {shlex.join([str(source), path])}; " for path, source in sources.items())
    as_root = ["--map-root-user"] if os.geteuid() else []
    return [shutil.which("unshare"), *as_root, "--mount", "sh", "-ec", f'{binds}exec "$@"', "sh"]


if __name__ == "__main__":
    refuse_user_namespaces()
    os.execv(sys.argv[1], sys.argv[1:])
