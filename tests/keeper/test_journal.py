"""A keeper's journal on a full disk."""

import os

import pytest

from barry.keeper.journal import Writer
from barry.protocol.transcript import Said


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
@pytest.mark.parametrize("is_closed", [False, True])
def test_what_is_held_is_written_once_there_is_room_unless_the_session_has_ended(tmp_path, is_closed):
    (path := tmp_path / "journal").symlink_to("/dev/full")
    writer = Writer(path)
    writer.append(Said("held"))
    if is_closed:
        writer.close()
    path.unlink()
    writer.append(Said("later"))
    writer.flush()
    assert not path.exists() if is_closed else len(path.read_text().splitlines()) == 2
