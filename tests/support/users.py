"""Scripts that need real users. They run in private namespaces, so the machine's own accounts stay as they are."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.world import BARRY, PROJECT

_PREAMBLE = """
set -eu
mount -t tmpfs scratch /mnt
for folder in /etc /var/lib /var/log /usr/local/lib "$@"; do
    mkdir -p "/mnt/upper$folder" "/mnt/work$folder"
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=/mnt/upper$folder,workdir=/mnt/work$folder" "$folder"
done
mount -t tmpfs scratch /run
cd /mnt
useradd --create-home --home-dir /mnt/ada ada
ada() { setpriv --reuid ada --regid ada --clear-groups env -i HOME=/mnt/ada BARRY_BIN=/mnt/ada/bin PATH=$PATH "$@"; }
report() { printf '%s: ' "$1"; shift; "$@" 2>&1 || true; }
"""


def with_an_ordinary_user(script):
    """The script runs as root, with `ada COMMAND` to act as her. Returns what each `report NAME COMMAND` printed."""
    if sys.platform != "linux" or os.geteuid():
        pytest.skip("needs root on Linux, to make users in a private mount namespace")
    # She must be able to reach Barry's installation, even if it is under a private folder.
    folders = {folder for path in (PROJECT, Path(sys.base_prefix)) for folder in (path, *path.parents)}
    private = [folder for folder in sorted(folders) if not folder.stat().st_mode & 0o001]
    filled = script.format(barry=shlex.quote(BARRY), python=shlex.quote(sys.executable))
    namespaces = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    done = subprocess.run(
        [*namespaces, "bash", "-c", _PREAMBLE + filled, "script", *private],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return dict(line.split(": ", 1) for line in done.stdout.splitlines() if ": " in line)
