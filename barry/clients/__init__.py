"""The programs through which a harness reaches its session's sockets, those that run its sandbox, and the one
that overwrites a file.

They run as `python -IS <file> …`, so each is one file that uses only the standard library.
"""

import os
import sys


def client_command(program: str) -> list[str]:
    return [sys.executable, "-IS", os.path.join(os.path.dirname(__file__), program)]
