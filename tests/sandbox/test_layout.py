"""Layouts, and the Seatbelt profile as text. The end-to-end tests run bubblewrap's side."""

from barry.sandbox import seatbelt
from barry.sandbox.layout import MachineScan, Mount, Place, lay_out
from barry.sandbox.rights import Right

PLACES = {
    "/": Place(Right.READ, True),
    "/etc": Place(Right.READ, True),
    "/tmp/other": Place(Right.READ, True),
    "/tmp/w": Place(Right.WRITE, True, needed=True),
    '/tmp/w/api/".env': Place(Right.NONE, False),
}
LAYOUT = lay_out(MachineScan(PLACES, {"/tmp": "private"}), proxied=True)


def test_only_what_differs_is_mounted_and_a_masks_parents_are_pinned():
    shown = (Mount("/", "read"), Mount("/tmp", "private"), Mount("/tmp/w", "write"))
    assert LAYOUT.mounts == (*shown, Mount('/tmp/w/api/".env', "mask"))
    assert LAYOUT.pinned == ("/tmp/w/api",)


def test_a_profile_denies_after_it_allows_and_opens_only_the_proxy():
    rules = seatbelt.profile(LAYOUT, temporary="/t", sockets=(), ports=[3128]).splitlines()
    denial = r'(deny file-write* (subpath "/tmp/w/api/\".env"))'
    assert rules.index('(allow file-write* (subpath "/tmp/w"))') < rules.index(denial)
    assert [rule for rule in rules if "remote ip" in rule] == [
        '(deny network-outbound (remote ip "*:*"))',
        '(allow network-outbound (remote ip "localhost:3128"))',
    ]
