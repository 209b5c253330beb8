"""Where each target's search starts."""

from pathlib import Path

import msgspec

from barry.protocol import bus
from barry.protocol.framing import encode, frame
from barry.protocol.resolver import CheckCalls, Probe, Selection

ROOT = Path(__file__).resolve().parents[2]

_REQUEST = CheckCalls(Selection(identity="base", workspace="/work", user_home="/home/me"), [Probe(shell="ls")], False)
_ANSWER = "\u200bHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
_CHUNKS = "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nTrailer: 1\r\n\r\n"
_MANIFESTS = sorted(path for top in ("bags", "examples") for path in (ROOT / top).rglob("*.yaml"))

_SEEDS = {
    "frames": [
        frame(bus.Hello(1, "credential")) + frame(bus.Ask(1, msgspec.Raw(encode(_REQUEST)))),
        frame(bus.Failure(1, "refused", "no")) + frame(bus.Publish(msgspec.Raw(encode({"type": "x"})))),
        '{"id": 1}\n\n{"id"',
    ],
    "shell": [
        *(ROOT / "tests/policy/cases/one-liners.txt").read_text().splitlines(),
        "f() { local a=(1 \"$@\"); cat <<-E >&2\n\t${a[@]:1} $((1 << 2)) `id`\n\tE\n}; trap f EXIT; f $'\\x2e\\u00e9'",
        'find . -name "$2" -exec grep -Hn "$3" {} +',
        "case ${x:-a} in a|b) cd ../other;; *) [[ -f .env && $x =~ a ]] || exit;; esac; echo {a,b}{01..3} <(ls ~/*)",
    ],
    "shell_rules": ["git push --force\norigin", "sudo rm -rf ~/\nx", "curl -X 'DELETE'\n$url", "uv run pytest\n-k x"],
    "patterns": [
        "*.{pem,key}\ncerts/a.pem",
        "**/.ssh/**\n../home/.ssh",
        "${workspace}/src/[!a-c]?.py\nsrc/db.py",
        "~/.ssh\n../home/.ssh",
        "/etc/[[:alpha:]]\\*x\n/etc/a",
        "./café/\ncafe\u0301",
        "keys/../docs\ndocs/loop",
    ],
    "hosts": [
        "*.example.com:443\nhttps://u:p%40@A.example.com./x?y#z",
        "bücher.example\n//\uff42ücher。example",
        "192.0.2.0/24\nhttp://0xc0.0.01002",
        "[2001:db8::1]:22\ngit+ssh://[::ffff:192.0.2.1%25a]:22",
        "localhost\n0:80",
        "*\nfile://host/a%20b",
    ],
    "patches": [
        "*** Begin Patch\n*** Update File: src/app.py\n*** Move to: ~/b\r\n@@\n-a\n+b\n*** End Patch",
        "\n  *** Delete File: file:///notes.txt\n*** Add File: docs/outside/../x\u00a0\n+x",
    ],
    "proxy": [
        "GET http://a.example/x?y HTTP/1.1\r\nHost: b\r\nConnection: te, x\r\n\r\n" * 2 + _ANSWER,
        f"POST http://[2001:db8::1]:81 HTTP/1.1\r\nHost: b\r\nContent-Length: 1\r\n{_CHUNKS}{_ANSWER}",
        f"HEAD http://a.example HTTP/1.0\r\n\r\n\u200bHTTP/1.1 100 Go on\r\n\r\nHTTP/1.1 200 OK\r\n{_CHUNKS}",
        "PUT http://a HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nUpgrade: x\r\nContent-Length: 1\r\n\r\nx\u200b"
        "HTTP/1.1 101 Switching\r\n\r\n",
        "CONNECT a.example:443 HTTP/1.1\r\nHost: a\r\n\r\nearly",
        "CONNECT denied:1 HTTP/1.0\r\n\r\n",
        "\5\1\0\5\1\0\3\11a.example\0Pearly",
        b"\5\2\2\0\5\1\0\1\xc0\0\2\1\0P",
    ],
    "env_files": [
        "it's \\ \"new\"\r\n\ufeff# note\r\nexport KEY = 'a\\'b' # c\r\n\r\nOTHER=\"x\\n\ny\"",
        "v\nOTHER=plain ${X}\nbroken 'line\nKEY",
    ],
    "schedules": [
        "every: 1.5h",
        "every: 90",
        "at: login",
        "github: push",
        "at: 2027-03-14T02:30\ntimezone: America/New_York",
        "cron: '*/15 2-4,23 * jan-mar *'\ntimezone: Australia/Lord_Howe",
        "cron: 0 0 L * *",
        "cron: '@daily'",
        "cron: 0 9 * * fri#2",
        "cron: 5/10 0 15W 2 ?",
    ],
    "manifests": [
        *(path.read_bytes() for path in _MANIFESTS),
        "bounds:\n  a:\n    description: A\n    bound: {shell: {deny: [x], except: [x y]}}\nfrom: ../b#" + "a" * 40,
    ],
    "requests": [
        "DELETE api.example/repos/**\nhttps://api.example/repos/a%2Fb/../c;x?y",
        "GET,HEAD *.example:8443/v{1,2}/*.json\nhttp://a.example:8443//v1/./é.json",
    ],
    "secret_files": [
        ".env\n\ufeffexport A_KEY='k\\'1' # OLD_KEY=sk_live_1234567890abcdef\r\nURL=\"pg://u:p%40@h/${A}\n\"\nPORT=1",
        ".bashrc\nexport A_KEY='abcdef' B=\"pg://u:p@h\"; set -gx C_TOKEN a\\x2dbcdef\nalias a=ghp_a1b2c3d4e5f6g7h8i9",
        ".aws/config\n[default]\n# aws_session_token = 'a'\naws_secret_access_key = b",
        ".npmrc\n//r.example/:_authToken=${T}\n//r.example/:_auth=dTpw\n; note\nregistry=https://u:p@r.example",
        "gh/hosts.yml\ngithub.com:\n    users:\n        a:\n            oauth_token: gho_abcdef123456\n",
        '.netrc\nmachine a.example login u password "p \\"q" # c\ndefault password p\nmacdef x\n',
        ".git-credentials\nhttps://u:p%2F@a.example\n",
        ".pypirc\n[pypi]\nusername = __token__\npassword = pypi-abc\n",
        '.cargo/credentials.toml\n[registry]\ntoken = "abc"\n',
        '.docker/config.json\n{"auths": {"a.example": {"auth": "dTpw", "x": [1, "\\u00e9"]}}}',
        ".pgpass\nh:1:d:u:p\\:q\n",
        ".m2/settings.xml\n<a><password>p</password><!-- token=abc --></a>",
        ".kube/config\nusers:\n- user:\n    token: |\n      abc\n",
        ".vault-token\nhvs.abc\n",
    ],
    "git_logins": [
        '[remote "a"]\n\turl = https://me:pw@a.example/x\r\n# url = https://ghp_a1b2c3d4e5@a.example\n',
        '[http "https://a.example/"]\nextraheader = "Authorization: Basic bWU6YWJj" ; c\nproxy = http://a:b@c:1',
    ],
    "secret_values": [
        "DATABASE_URL\npostgres://u:p@h:1/d?password=x&a=b",
        'CONFIG\n{"api_key": "abc", "n": {"token": "d\\"e"}}',
        "FLAGS\nServer=h;Password=p; --token=abc -----BEGIN PRIVATE KEY-----",
    ],
    "swaps": [
        "/a?k=sk_live_07Rd%2F3v%2BBn9QsE6jLa\nBearer sk_live_07Rd/3v+Bn9QsE6jLa",
        "/sk_live_07Rd/3v+Bn9QsE6jLa sk_live_51\nBasic dTpza19saXZlXzA3UmQvM3YrQm45UXNFNmpMYQ==",
    ],
    "git_settings": ['\ufeff[remote "a\\"b"] url = "x\\n" y\\\r\n z ; c\n[user.old]\n\tname\n# [core]'],
    "mount_tables": ["home/a b\nmnt/c\\d", "\nmnt/wslg/distro"],
    "sql": ["DELETE FROM a -- where\n; select ';', $x$ ; $x$ /* ; */; with b as (delete from c) select \"d\""],
    "failures": [
        "touch: cannot touch '/a b': Read-only file system\nError: EACCES: permission denied, open 'c'",
        "PermissionError: [Errno 13] Permission denied: '.env'\nsh: 1: cannot create d: Read-only file system",
    ],
    "harness_rules": ["git push *", "./src/**/[!a]*.{a,b}", '{"a": {"b": [1]}}', "[a]\nb = 1", "*.example.com"],
    "imports": [
        '{"mcpServers": {"a b": {"command": "npx -y x", "args": [1, "${TOKEN:-y}"], "env": {"K": "{env:TOKEN}"}},}}',
        '//\n{"mcp": {"a": {"type": "sse", "url": "https://u:p@a.example?key=k", "headers": {"A": "b//c"}}} /* */}',
    ],
    "schemas": [
        '{"type": "object", "properties": {"a": {"type": "string", "pattern": "^\\\\p{L}+$", "x-mcp-header": "A"}}}\n'
        '{"a": " é"}',
        '{"$defs": {"n": {"items": {"$ref": "#/$defs/n"}}}, "properties": {"a": {"$ref": "#/$defs/n"}}}\n{"a": [[1]]}',
    ],
}
SEEDS = {name: [it.encode() if isinstance(it, str) else it for it in seeds] for name, seeds in _SEEDS.items()}
