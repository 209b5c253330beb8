"""How a session that another session starts may run."""

import pytest
from msgspec.structs import replace

from barry.launch.children import child_launch
from barry.protocol.messages import Refusal
from barry.protocol.sessions import Launch

PARENT = Launch(harness="codex", mode="instrumented")


@pytest.mark.parametrize("looser", [{"mode": "guest"}, {"allow_unenforced": True}, {"endpoint": "http://127.0.0.1:1"}])
def test_a_child_is_looser_only_where_its_parent_is(looser):
    child = replace(PARENT, **looser)
    with pytest.raises(Refusal):
        child_launch(child, PARENT)
    assert child_launch(child, child) == child
