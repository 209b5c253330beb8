"""`setup --system`, with real users."""

from tests.support.users import with_an_ordinary_user
from tests.support.world import program

SCRIPT = """
useradd eve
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


def test_the_vault_moves_to_its_own_user_with_its_items():
    program("systemd-analyze", "apt install systemd")
    seen = with_an_ordinary_user(SCRIPT)
    assert "needs root" in seen["without root"]
    assert (seen["old item"], seen["new item"], seen["runs as"]) == ("before", "after", "barry-vault")
    for attempt in ("reading the store", "removing the store", "changing the code"):
        assert "Permission denied" in seen[attempt]
    assert "vault.db" not in seen["left in the home"]
    assert seen["owned by root"] == seen["unit"] == ""
    assert seen["its owner gets"] == '{"result"'
    assert "result" not in seen["another user gets"]
