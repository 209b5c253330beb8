"""Layouts, and the other paths that lead to a file."""

import pytest

from barry.policy.second_paths import ON_MACOS, SecondPaths, parse_mountinfo
from barry.sandbox import landlock
from barry.sandbox.layout import Layout, MachineScan, Mount, Place, lay_out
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


MOUNTS = b"""\
20 1 8:32 / / rw - ext4 /dev/sdc rw
21 20 8:32 / /mnt/wslg/distro ro - ext4 /dev/sdc rw
22 20 8:32 /home/zo\xc3\xab/.ssh /srv/my\\040keys rw - ext4 /dev/sdc rw
23 21 0:40 / /mnt/wslg/distro/opt rw - tmpfs none rw
24 20 0:41 /@data /data rw - btrfs /dev/sdd rw
25 20 0:41 /@other /other rw - btrfs /dev/sdd rw
"""


@pytest.mark.parametrize(
    ("path", "others"),
    [
        ("/", ["/mnt/wslg/distro"]),
        ("/home/zoë/.ssh/id", ["/mnt/wslg/distro/home/zoë/.ssh/id", "/srv/my keys/id"]),
        ("/srv/my keys", ["/home/zoë/.ssh", "/mnt/wslg/distro/home/zoë/.ssh"]),
        ("/home/zoë/.sshd", ["/mnt/wslg/distro/home/zoë/.sshd"]),
        ("/opt/covered-there", []),
        ("/data/another-subvolume", []),
    ],
)
def test_a_second_mount_gives_a_second_path(path, others):
    assert SecondPaths(parse_mountinfo(MOUNTS)).of(path) == others


def test_so_does_the_data_volume_on_macos():
    assert SecondPaths(ON_MACOS).of("/Users/x/.ssh") == ["/System/Volumes/Data/Users/x/.ssh"]


def test_under_landlock_a_mask_in_a_protected_folder_does_not_close_the_workspace_to_new_files():
    kinds = {"/": "read", "/work": "write", "/work/.claude": "read", "/work/.claude/.env": "mask"}
    layout = Layout(tuple(Mount(*it) for it in kinds.items()), pinned=(), proxied=False)
    assert [mount.path for mount in landlock.held_part(layout, ["/work"], ["/home/me"]).mounts] == ["/", "/work"]
