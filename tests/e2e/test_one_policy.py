"""A launch resolves its policy once, and the daemon enforces that value."""

import uuid

import pytest
from msgspec.structs import replace

from barry.harnesses import exec_adapter
from barry.ipc.client import Client
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, OpenSession, RenameSession, ResolveSession
from tests.support.mcp_session import mcp_session

EXEC = Launch(harness=exec_adapter.HARNESS, mode="exec")


def deny(world, program):
    world.identity(f"bounds: [{{careful: {{description: Leave it, shell: {{deny: [{program}]}}, sandbox: 'off'}}}}]")
    return Selection(identity="me", workspace=str(world.workspace), user_home=str(world.user_home))


async def test_an_edit_during_a_launch_does_not_change_what_its_gate_enforces(world):
    selection = deny(world, "rm")
    world.run("up")
    with await Client.connect(world.home) as client:
        spec = SessionSpec(selection=selection, granted=await client.call(ResolveSession(selection)), launch=EXEC)
        deny(world, "mv")
        keeper = Keeper(world.home, spec, None)
        async with keeper.open_session(client, world.environment):
            gate = (keeper.gate_command, keeper.environment)
            verdicts = [(await exec_adapter.authorize_command(line, *gate)).verdict for line in ("rm a", "mv a b")]
    assert verdicts == ["deny", "allow"]
    assert (world.verdict("--shell", "rm a"), world.verdict("--shell", "mv a b")) == ("allow", "deny")


async def test_a_session_cannot_open_a_child_with_a_policy_of_its_own_making(world, monkeypatch):
    selection = deny(world, "rm")
    async with mcp_session(world) as tools:
        monkeypatch.setenv("BARRY_SECRET", await tools.variable(world, "BARRY_SESSION_TOKEN"))
        with await Client.connect(world.home) as client:
            granted = await client.call(ResolveSession(selection))
            unbounded = replace(granted.resolved, policy=replace(granted.resolved.policy, bounds=()))
            for forged in (replace(granted, resolved=unbounded), replace(granted, starter=None)):
                with pytest.raises(Refusal, match="the policy changed"):
                    await client.call(OpenSession(str(uuid.uuid4()), selection, forged, EXEC))
            opened = await client.call(OpenSession(str(uuid.uuid4()), selection, granted, EXEC))
    assert "careful" in [bound.name for bound in opened.resolved.policy.bounds]


async def test_a_session_cannot_resume_a_stranger_by_taking_its_id_as_a_title(world, monkeypatch):
    selection = deny(world, "rm")
    world.run("exec", "--", "true")
    [stranger] = world.json("session", "list")
    async with mcp_session(world) as tools:
        with await Client.connect(world.home) as owner:
            granted = await owner.call(ResolveSession(selection, stranger["id"]))
        own_id = await tools.variable(world, "BARRY_SESSION")
        monkeypatch.setenv("BARRY_SECRET", await tools.variable(world, "BARRY_SESSION_TOKEN"))
        with await Client.connect(world.home) as client:
            await client.call(RenameSession(own_id, stranger["id"]))
            with pytest.raises(Refusal, match="resumed by its own id"):
                await client.call(OpenSession(stranger["id"], selection, granted, EXEC, resumes=True))
    assert stranger in world.json("session", "list")
