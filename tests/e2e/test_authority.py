"""What each credential opens, on the bus and over HTTP."""

import json
import re
import sqlite3
from contextlib import closing

import httpx
import msgspec
import pytest
from msgspec import inspect

from barry.actors.http.routes import API
from barry.ipc.client import Client
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import Refusal
from barry.protocol.vocabulary import REQUEST_KINDS
from tests.support.mcp_session import mcp_session
from tests.support.world import EXAMPLES, write

# Everything else is the owner's alone. A request that opens itself to others fails here until it is listed.
OPEN_TO = {
    "session": """
        GetStatus ChooseIdentity ListIdentities ShowIdentity ListBags Resolve ListDefinitions CheckCalls OpenSession
        ResolveSession ListSessions ListInstructions FindSession ReadTranscript SearchTranscripts FindResumable
        RenameSession StopSession SendTurn InterruptTurn PruneWorktrees ListActions StartRun BeginAction
        CompleteAction CancelRun AwaitRun ListRuns ReadLog ListSchedules ShowSchedule NextSlots RecordSpending
        CheckRepositoryPolicy
    """.split(),
    "read": """
        GetStatus ReadAudit ListWaiting ListSessions FindSession ReadTranscript SearchTranscripts AwaitRun ListRuns
        ReadLog ListSchedules ShowSchedule NextSlots ListWorkers ReadLatest ShowPolicy TryCall SignOut ReadSessionDiff
        ReadRunDiff ReadReport ReadTimeline ReadCost
    """.split(),
    "approve": ["ListWaiting", "Approve", "SignOut"],
    "steer": ["SendTurn", "InterruptTurn", "StopSession", "CancelRun", "SignOut", "UndoSession", "UndoRun"],
}


def example(kind):
    """The least value of a type."""
    match kind:
        case inspect.StructType(cls=cls, fields=fields):
            return cls(**{field.name: example(field.type) for field in fields if field.required})
        case inspect.UnionType(types=[first, *_]) | inspect.Metadata(type=first):
            return example(first)
        case inspect.LiteralType(values=[first, *_]):
            return first
    plain = {inspect.StrType: "x", inspect.IntType: 1, inspect.FloatType: 1.0, inspect.BoolType: False}
    empty = {inspect.BytesType: b"", inspect.DictType: {}, inspect.ListType: [], inspect.VarTupleType: ()}
    return (plain | empty)[type(kind)]


def get(world, path, method="GET", **headers):
    url = f"http://127.0.0.1:{world.home.last_port.read_text()}{re.sub('{.*?}', 'x', path)}"
    return httpx.request(method, url, headers=headers, verify=False, trust_env=False)


async def connect(world, monkeypatch, credential):
    monkeypatch.setenv("BARRY_SECRET", credential)
    return await Client.connect(world.home)


@pytest.mark.parametrize("holder", OPEN_TO)
async def test_a_narrow_credential_is_refused_for_every_other_request_and_route(world, monkeypatch, holder):
    world.run("up", *["--isolate"] * (holder == "session"))
    async with mcp_session(world) as tools:
        if holder == "session":
            token = await tools.variable(world, "BARRY_SESSION_TOKEN")
        else:
            token = world.json("token", "create", "t", "--scope", holder)["value"]
        admitted = set()
        with await connect(world, monkeypatch, token) as client:
            for kind in REQUEST_KINDS:
                try:
                    await client.call(example(inspect.type_info(kind)))
                except Refusal as error:
                    if "may not do this" in str(error):
                        continue
                admitted.add(kind.__name__)
        assert admitted == set(OPEN_TO[holder])
        for (method, path), kind in API.items():
            is_open = holder != "session" and kind.__name__ in OPEN_TO[holder]
            assert get(world, path, method, authorization=f"Bearer {token}").status_code in (
                (200, 400) if is_open else (403,)
            )
    assert {service["restarts"] for service in world.json("status")["services"]} == {0}


def test_every_route_wants_a_credential_even_on_loopback(world):
    secret = world.run("secret", "show").stdout.strip()
    for path in (*(path for _, path in API), "/api/scopes", "/mcp", "/api/unknown"):
        for headers in ({}, {"authorization": "Bearer wrong"}, {"x-barry-secret": ""}, {"authorization": secret}):
            assert get(world, path, **headers).status_code == 401
    assert get(world, "/api/status", authorization=f"Bearer {secret}").json() | {"problems": []} == world.json("status")
    with_secret = {"x-barry-secret": secret}
    assert get(world, "/api/sessions?limit=5", **with_secret).json() == []
    assert get(world, "/api/sessions?limit=many", **with_secret).status_code == 400
    assert get(world, "/api/unknown", **with_secret).status_code == 404


async def test_a_rotation_counts_from_the_next_request_and_spares_live_sessions(world, monkeypatch):
    world.run("up")
    old = world.home.secret()
    async with mcp_session(world) as tools:
        with await connect(world, monkeypatch, old) as client:
            await client.call(GetStatus())
            world.run("secret", "rotate")
            with pytest.raises(Refusal, match="no longer valid"):
                await client.call(GetStatus())
        assert get(world, "/api/status", authorization=f"Bearer {old}").status_code == 401
        assert get(world, "/api/status", authorization=f"Bearer {world.home.secret()}").status_code == 200
        assert not (await tools.call("bash", command="true")).failed


async def test_an_open_connection_ends_with_its_token(world, either_layout, monkeypatch):
    token = world.json("token", "create", "t", "--scope", "read")["value"]
    assert world.files_holding(token) == []
    async with mcp_session(world) as tools:
        of_session = await connect(world, monkeypatch, await tools.variable(world, "BARRY_SESSION_TOKEN"))
        of_token = await connect(world, monkeypatch, token)
    world.run("token", "revoke", "t")
    for client in (of_session, of_token):
        with client, pytest.raises(Refusal, match="no longer valid"):
            await client.call(GetStatus())
    assert world.json("token", "list") == []


async def test_a_child_session_gets_no_more_than_its_parent(world):
    world.run("install", EXAMPLES / "octo")
    world.run("identity", "create", "other")
    world.identity("bags: [octo]\ntraits: [octo]")
    write(world.workspace / ".env", "hunter2")
    calls = [("read", {"path": ".env"}), ("list_issues", {}), ("bash", {"command": "echo fine"})]
    requests = [
        {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        for id, (name, arguments) in enumerate(calls)
    ]
    write(world.workspace / "calls.jsonl", "".join(json.dumps(request) + "\n" for request in requests))
    world.run("mcp")

    async with mcp_session(
        world, "--no-traits", "--traits", "coding", "--bound", "no-secrets", "--sandbox", "off"
    ) as tools:

        async def barry(arguments):
            return (await tools.call("bash", command=f"{world.barry} {arguments} < calls.jsonl")).text

        assert "only as its own identity" in await barry("mcp --name other")
        assert "only in its own workspace" in await barry("mcp --cwd /")
        assert "grants more than this session has" in await barry("mcp --traits octo")
        answers = map(msgspec.json.decode, (await barry("mcp 2>/dev/null")).splitlines())
        assert {it["id"]: it["result"]["isError"] for it in answers} == {0: True, 1: True, 2: False}
        child, parent = json.loads(await barry("session list --json"))
        assert (child["parent"], child["bounds"]) == (parent["id"], parent["bounds"])
    assert len(world.json("session", "list")) == 3


async def test_a_crash_just_after_a_sessions_end_is_stored_still_revokes_its_token(world, monkeypatch, either_layout):
    keeper = world.start("exec", "--sandbox", "off", "--", "sh", "-c", "echo $BARRY_SESSION_TOKEN; read word")
    with await connect(world, monkeypatch, keeper.stdout.readline().strip()) as client:
        world.run("service", "stop", "sessions.api")
        keeper.communicate("go\n")
        with closing(sqlite3.connect(world.home.stores / "sessions.db")) as store, store:
            store.execute("UPDATE sessions SET status = 'succeeded', ended = started, token_hash = NULL")
        [outcome] = world.home.run.glob("*.outcome")
        await client.call(GetStatus())

        world.run("service", "start", "sessions.api")
        assert world.json("session", "list")[0]["status"] == "succeeded"
        with pytest.raises(Refusal, match="no longer valid"):
            await client.call(GetStatus())
        assert not outcome.exists()
