"""The sandbox, for a user who isn't root."""

from tests.support.servers import free_port
from tests.support.users import with_an_ordinary_user

SCRIPT = """
ada mkdir ada/project
cd ada/project
ada sh -c 'echo hunter2 > .env; echo plain > a.txt; git init --quiet'
cat > try.sh <<'END'
cat a.txt .env ~/.barry/secret 2>/dev/null | wc -l
touch inside ~/outside 2>/dev/null; ls inside ~/outside 2>/dev/null
curl -s -o /dev/null -w '%{{http_code}}\\n' 127.0.0.1:$(cat port)
END
echo $port > port
{python} -m http.server --bind 127.0.0.1 $port >/dev/null 2>&1 &
until curl -s -o /dev/null 127.0.0.1:$port; do sleep 0.05; done
try() {{ echo $(ada {barry} exec --bound no-secrets --bound workspace-only --bound no-network "$@" 2>&1); }}
report confined try --sandbox require -- sh try.sh
report control try --sandbox off -- sh try.sh
report git try --sandbox require -- sh -c 'git add -A && git ls-files'
report ssh try --sandbox require -- sh -c 'echo ssh -TG example.test > s.sh; sh s.sh | grep -c ^proxycommand'
"""


def test_it_holds_for_an_ordinary_user(sandbox):
    seen = with_an_ordinary_user(f"port={free_port()}{SCRIPT}")
    assert seen["confined"] == "1 inside 403"
    assert seen["control"] == "3 /mnt/ada/outside inside 200"
    assert seen["git"] == "a.txt inside port try.sh"
    assert seen["ssh"] == "1"
