"""Small standalone programs: a harness's ways to its session's sockets, the sandbox's helpers, and `overwrite.py`.

They run as `python -IS <file> …`, so each is one file that uses only the standard library.
"""

import os
import sys


def client_command(program: str) -> list[str]:
    return [sys.executable, "-IS", os.path.join(os.path.dirname(__file__), program)]
