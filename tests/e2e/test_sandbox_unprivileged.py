"""The sandbox, for a user who isn't root."""

import pytest

from tests.support.servers import free_port
from tests.support.users import with_an_ordinary_user

SCRIPT = """
ada mkdir ada/project
cd ada/project
ada sh -c 'echo hunter2 > dev.pem; echo plain > a.txt; git init --quiet'
cat > try.sh <<'END'
cat a.txt dev.pem ~/.barry/secret 2>/dev/null | wc -l
touch inside ~/outside 2>/dev/null; ls inside ~/outside 2>/dev/null
curl -s -o /dev/null -w '%{{http_code}}\\n' 127.0.0.1:$(cat port)
END
echo $port > port
{python} -m http.server --bind 127.0.0.1 $port >/dev/null 2>&1 &
until curl -s -o /dev/null 127.0.0.1:$port; do sleep 0.05; done
try() {{ echo $(ada {barry} exec --bound no-secrets,workspace-only,no-network "$@" 2>&1 | grep -v undo); }}
report confined try --sandbox require -- sh try.sh
report control try --sandbox off -- sh try.sh
report git try --sandbox require -- sh -c 'git add -A && git ls-files'
report ssh try --sandbox require -- sh -c 'echo ssh -TG example.test > s.sh; sh s.sh | grep -c ^proxycommand'
ada git config --global user.name Ada; ada git config --global user.email ada@example.com
ada sh -c 'echo 1 > .mcp.json; git add .mcp.json; git commit -qm 1; git tag one; echo 2 > .mcp.json; git commit -qam 2'
echo 'git checkout -q one; (echo 3 > .mcp.json) 2>/dev/null; cat .mcp.json' > switch.sh
report switch try --sandbox require -- sh switch.sh
ada sh -c 'mkdir -p locked/deep; echo hunter2 > locked/deep/.env; chmod 0 locked'
echo 'chmod 700 locked 2>/dev/null; cat locked/deep/.env 2>/dev/null | wc -l' > unlock.sh
report locked try --sandbox require -- sh unlock.sh
for command in 'grep -r x locked' 'grep -r x locked/deep' 'cat locked/*/.e*' 'rm -r locked'; do
    report "$command" try --sandbox off -- sh -c "chmod 700 locked; $command"
done
report unlocked try --sandbox off -- sh unlock.sh
"""


@pytest.mark.needs_mounts
def test_it_holds_for_an_ordinary_user(sandbox):
    seen = with_an_ordinary_user(f"port={free_port()}{SCRIPT}")
    assert seen["confined"] == "1 inside 403"
    assert seen["control"] == "3 /mnt/ada/outside inside 200"
    assert seen["git"] == "a.txt inside port try.sh"
    assert seen["ssh"] == "1"
    assert seen["switch"] == "1"
    assert (seen["locked"], seen["unlocked"]) == ("0", "1")
    unknown = [command for command, output in seen.items() if "can't be listed" in output]
    assert unknown == ["grep -r x locked", "grep -r x locked/deep", "cat locked/*/.e*", "rm -r locked"]
