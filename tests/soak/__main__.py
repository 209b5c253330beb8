"""`python -m tests.soak`: sessions and schedules under crashes, kills and a full disk. A violation exits with 1."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# The soak gets a network, a disk and a process table of its own, so no fault can reach the machine, and nothing
# outlives it. An address on loopback brings its whole range with it. The shell stays, to reap orphans.
_PREPARE = """
set -e
ip link set lo up
ip address add 10.0.0.1/8 dev lo
mkdir "$1/disk"
mount -t tmpfs -o size=192m,nr_inodes=16k,mode=700 soak "$1/disk"
"$0" -m tests.soak.course "$@"
exit
"""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--sessions", type=int, default=50, help="how many last throughout (50)")
    parser.add_argument("--seconds", type=float, default=600, help="of traffic, apart from waits for recovery (600)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the calls and the faults (1)")
    parser.add_argument("--isolate", action="store_true", help="give each actor a process of its own")
    parser.add_argument("--victims", type=int, metavar="N", help="kill only that many kinds of child process (all)")
    parser.add_argument("--logs", type=os.path.abspath, metavar="FOLDER", help="keep the daemon's logs there")
    options = parser.parse_args()
    if options.sessions < 1 or options.seconds <= 0 or (options.victims or 0) < 0:
        parser.error("it needs a session and some time, and no count may be negative")
    user = ["--map-root-user"] if os.getuid() else []
    apart = ["unshare", *user, "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
    with tempfile.TemporaryDirectory(prefix="barry-soak-") as root:
        command = [*apart, "sh", "-c", _PREPARE, sys.executable, os.path.realpath(root), json.dumps(vars(options))]
        return subprocess.run(command, cwd=Path(__file__).parents[2]).returncode


if __name__ == "__main__":
    sys.exit(main())
