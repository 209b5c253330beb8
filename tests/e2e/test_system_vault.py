"""`setup --system`, with real users. A mount namespace keeps the machine's own accounts as they are."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.world import PROJECT, program

# An ordinary user must be able to reach Barry's installation, even if it is under a private folder.
SCRIPT = """
set -eu
mount -t tmpfs scratch /mnt
for folder in /etc /var/lib /var/log /usr/local/lib; do
    mkdir -p /mnt/upper$folder /mnt/work$folder
    mount -t overlay overlay -o lowerdir=$folder,upperdir=/mnt/upper$folder,workdir=/mnt/work$folder $folder
done
for folder in {private}; do
    mkdir -p /mnt/upper$folder /mnt/work$folder
    mount -t overlay overlay -o lowerdir=$folder,upperdir=/mnt/upper$folder,workdir=/mnt/work$folder $folder
done
mount -t tmpfs scratch /run
cd /mnt
useradd --create-home --home-dir /mnt/ada ada
useradd eve
ada() {{ setpriv --reuid ada --regid ada --clear-groups env -i HOME=/mnt/ada BARRY_BIN=/mnt/ada/bin PATH=$PATH "$@"; }}
report() {{ printf '%s: ' "$1"; shift; "$@" 2>&1 || true; }}
store=/var/lib/barry-vault/$(id -u ada)

ada {barry} identity create work
ada {barry} --name work vault create
echo before | ada {barry} --name work vault set old
report "without root" ada {barry} setup --system
SUDO_UID=$(id -u ada) {barry} setup --system
SUDO_UID=$(id -u ada) {barry} setup --system

echo after | ada {barry} --name work vault set new
report "old item" ada {barry} --name work vault get old
report "new item" ada {barry} --name work vault get new
report "runs as" stat -c %U /proc/$(ada {barry} status | awk '$1 == "vault" {{print $3}}')
report "reading the store" ada cat $store/vault.db
report "removing the store" ada rm -f $store/vault.db
report "changing the code" ada touch /usr/local/lib/barry-vault/$(id -u ada)/server.py
report "left in the home" ls -m /mnt/ada/.barry/vault
report "owned by root" echo $(find /mnt/ada -user root)
ask="import socket; s = socket.socket(socket.AF_UNIX); s.connect('$store/vault.sock')
s.send(b'{{\\"op\\": \\"ping\\"}}\\\\n'); print(s.recv(9).decode() or 'nothing')"
report "its owner gets" ada {python} -c "$ask"
report "another user gets" setpriv --reuid eve --regid eve --clear-groups {python} -c "$ask"
report "unit" systemd-analyze verify /etc/systemd/system/barry-vault-*.service
"""


def test_the_vault_moves_to_its_own_user_with_its_items(world):
    if sys.platform != "linux" or os.geteuid():
        pytest.skip("needs root on Linux, to make users in a private mount namespace")
    program("systemd-analyze", "apt install systemd")
    folders = {folder for path in (PROJECT, type(PROJECT)(sys.base_prefix)) for folder in (path, *path.parents)}
    private = shlex.join(str(folder) for folder in sorted(folders) if not folder.stat().st_mode & 0o001)
    script = SCRIPT.format(barry=shlex.quote(world.barry), python=shlex.quote(sys.executable), private=private)
    done = subprocess.run(
        ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "bash", "-c", script],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    seen = dict(line.split(": ", 1) for line in done.stdout.splitlines() if ": " in line)
    assert "needs root" in seen["without root"]
    assert (seen["old item"], seen["new item"], seen["runs as"]) == ("before", "after", "barry-vault")
    for attempt in ("reading the store", "removing the store", "changing the code"):
        assert "Permission denied" in seen[attempt]
    assert "vault.db" not in seen["left in the home"]
    assert seen["owned by root"] == seen["unit"] == ""
    assert seen["its owner gets"] == '{"result"'
    assert "result" not in seen["another user gets"]
