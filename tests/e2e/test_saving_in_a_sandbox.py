"""Inside a sandbox, `edit` and `write` keep what they keep outside it."""

import os

from tests.support.mcp_session import mcp_session


async def test_links_modes_and_owners_are_kept(world, sandbox):
    names = ["linked", "others", "plain", "twin"]
    linked, others, plain, twin = (world.workspace / name for name in names)
    for path in (linked, others, plain):
        path.write_bytes(b"one\r\ntwo\r\n")
        path.chmod(0o767)
    os.link(linked, twin)
    if not os.geteuid():  # the sandbox has no number for this user, so no draft can be given to them
        os.chown(others, 123, 456)
    owner = others.stat().st_uid
    async with mcp_session(world, "--bound", "workspace-only", "--bound", "no-secrets") as tools:
        for name in names[:3]:
            assert not (await tools.call("edit", path=name, old_string="two", new_string="2\n3")).failed
    for path in (linked, others, plain, twin):
        assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"one\r\n2\r\n3\r\n", 0o767)
    assert (others.stat().st_uid, sorted(os.listdir(world.workspace))) == (owner, names)
