"""`credential_helper.py SOCKET OPERATION`: git's credential helper in a sandbox, which asks the session's keeper.

Only `get` is passed on, so a session can neither store a credential nor erase one.
"""

import os
import socket
import sys

if __name__ == "__main__" and sys.argv[2:] == ["get"]:
    os.chdir(os.path.dirname(sys.argv[1]))  # the whole path may be too long for a socket
    with socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect(os.path.basename(sys.argv[1]))
        keeper.sendall(sys.stdin.buffer.read())
        keeper.shutdown(socket.SHUT_WR)
        sys.stdout.buffer.write(keeper.makefile("rb").read())
