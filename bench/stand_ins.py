"""A session's requests to a TLS host that has a secret, beside the same client's with no Barry."""

import secrets
from collections.abc import Iterator

from barry.policy.hosts import parse_host
from barry.secrets.authority import issue, make_authority
from bench.measure import Contender, Row, Target, added, duel, race
from bench.rig import BARRY, ORIGIN, Rig, program

_ROUNDS = 9


def rows(rig: Rig) -> Iterator[Row]:
    authority, host, secret = make_authority("origin", [ORIGIN]), parse_host(ORIGIN), secrets.token_hex(20)
    assert host
    key = rig.write(rig.root / "origin-key", issue(authority, host).decode())
    variables = {
        "SSL_CERT_FILE": str(rig.write(rig.root / "origin.crt", authority.certificate.decode())),
        "KEY": secret,
    }
    port = int(rig.reply_of(rig.start(*program("tls_origin.py", ORIGIN, key), **variables)))
    rig.run(BARRY, "allow", "--secret", "KEY", "--host", ORIGIN)
    client = program("tls_client.py", ORIGIN, port)
    ours, bare = rig.start(BARRY, "exec", "--", *client, **variables), rig.start(*client, **variables)

    def doing(job: bytes, name: str) -> tuple[Contender, Contender]:
        return (
            Contender(name, lambda: [*map(float, rig.reply_of(ours, job).split())]),
            Contender("no proxy", lambda: [*map(float, rig.reply_of(bare, job).split())]),
        )

    swapped, direct = race(*doing(b"requests 200", "A swapped request, on a kept connection"), rounds=_ROUNDS)
    yield Row(swapped, direct)
    yield Row(added("What the swap adds", swapped, direct), None, Target("p50", 1000))
    downloads = doing(b"download 200", "A download that is searched for the secret")
    yield duel(*downloads, Target("times better", 1, enough=200), rounds=_ROUNDS, unit="MB/s")
