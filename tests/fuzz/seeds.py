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
    "manifests": [path.read_bytes() for path in _MANIFESTS],
}
SEEDS = {name: [it.encode() if isinstance(it, str) else it for it in seeds] for name, seeds in _SEEDS.items()}
