"""Hooks, services, dependencies, deferred tools, instructions and skills."""

import json
import re
import zipfile

import psutil
import pytest

from tests.support.mcp_session import mcp_session
from tests.support.model import use
from tests.support.world import eventually, write

HOOKS = """
    hooks:
      - {event: session-start, run: log.py}
      - {event: before-tool, tools: [Bash], run: no touching.sh}
      - {event: after-tool, run: log.py}
      - {event: session-end, run: log.py}
"""


@pytest.fixture
def hooked(world):
    folder = world.bag("hooked", HOOKS)
    write(
        folder / "log.py",
        "import os, sys\nprint(sys.stdin.read(), file=open(os.environ['BARRY_WORKSPACE'] + '/log', 'a'))",
    )
    write(folder / "no touching.sh", "if grep -q touch; then echo Hands off >&2; exit 1; fi")
    world.identity("bags: [hooked]")

    def events():
        lines = eventually(lambda: "session-end" in (text := (world.workspace / "log").read_text()) and text)
        return [json.loads(line) for line in lines.splitlines()]

    return events


async def test_a_hook_can_deny_and_never_grant(world, hooked):
    async with mcp_session(world, "--bound", "safe-git") as tools:
        assert "Hands off" in (await tools.call("bash", command="touch made")).text
        assert "safe-git" in (await tools.call("bash", command="git reset --hard")).text
        assert not (await tools.call("write", path="other", content="touch")).failed
    assert not (world.workspace / "made").exists()
    start, after, end = hooked()
    assert (start["identity"], after["tool"], after["arguments"]["content"], end["status"]) == (
        "me",
        "write",
        "touch",
        "succeeded",
    )
    assert [row["verdict"] for row in world.json("audit")] == ["deny", "deny", "allow"]


async def test_a_hook_that_a_shell_would_misread_denies_and_says_why(world):
    hook = write(world.bag("strict", "hooks: [{event: before-tool, run: check.sh}]") / "check.sh", "grep -qv DROP\n")
    world.identity("bags: [strict]")
    async with mcp_session(world) as tools:
        assert not (await tools.call("write", path="plain", content="fine")).failed
        hook.write_bytes(b"grep -qv DROP\r\n")
        assert "Windows line endings" in (await tools.call("write", path="made", content="DROP")).text
    assert not (world.workspace / "made").exists()


def test_hooks_cover_claude_codes_own_tools(world, hooked, claude, model):
    model.script = [use("Bash", command="touch made"), use("Bash", command="echo hello")]
    world.run("--endpoint", model.url, "--prompt", "Go.", "--no-ui")
    assert "Hands off" in model.results[0].text
    assert not (world.workspace / "made").exists()
    assert [event["result"]["stdout"] for event in hooked() if event["event"] == "after-tool"] == ["hello"]


@pytest.mark.parametrize(("run", "cause"), [("sleep 30", "did not finish within 1 s"), ("gone.sh", "can't be run")])
async def test_a_hook_that_hangs_or_is_missing_denies(world, run, cause):
    folder = world.bag("hooked", f"hooks: [{{event: before-tool, run: {run}, timeout: 1}}]")
    world.identity("bags: [hooked]")
    async with mcp_session(world) as tools:
        assert cause in (await tools.call("write", path="made", content="")).text
    assert not (world.workspace / "made").exists()
    write(folder / "bag.yaml", f"name: hooked\nhooks: [{{event: session-start, run: {run}, timeout: 1}}]")
    assert cause in world.error("mcp")


def test_a_service_runs_while_its_bag_is_packed(world):
    folder = world.bag(
        "index", "secrets: [KEY]\nservices: {worker: {run: work.py}, broken: {run: sh -c 'echo oops; exit 4'}}"
    )
    write(
        folder / "work.py", "import os, time\nprint('key', os.environ['KEY'], os.environ.get('OTHER'))\ntime.sleep(100)"
    )
    path = world.identity("secrets: {KEY: {in: .env}, OTHER: {in: .env}}")
    write(path.with_name(".env"), "KEY=the-key-value\nOTHER=another-value")

    def worker(but=None):
        found = eventually(
            lambda: [
                it["pid"]
                for it in world.json("service")
                if it["name"] == "index.worker" and it["pid"] not in (None, but)
            ]
        )
        return psutil.Process(found[0])

    def ends(process):
        return eventually(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)

    world.run("pack", "index")
    first = worker()
    eventually(lambda: "key [secret:KEY] None" in world.run("service", "logs", "index.worker").stdout)
    eventually(lambda: "status 4: oops" in world.service("index.broken")["last_failure"])
    first.kill()
    second = worker(but=first.pid)
    world.kill_daemon()
    assert ends(second)
    third = worker()
    world.run("unpack", "index")
    assert ends(third)
    assert not [it for it in world.json("service") if it["name"].startswith("index")]


@pytest.mark.thorough
async def test_dependencies_go_in_the_bags_own_environment(world):
    wheels = world.root / "wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "shout-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shout.py", "WORD = 'HEY'")
        wheel.writestr("shout-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n")
        wheel.writestr("shout-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("shout-1.0.dist-info/RECORD", "")
    world.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    code = 'from barry import tool\n@tool\ndef %s():\n    "Shout."\n    import shout\n    return shout.WORD'
    folder = world.bag("loud", "dependencies: [shout]", code % "loud")
    write(folder / "logging.py", "raise SystemExit('this is not the logging of Python')")
    world.run("install", folder)
    world.bag("quiet", tools=code % "quiet")
    world.identity("bags: [loud, quiet]\ntraits: [loud, quiet]")
    async with mcp_session(world) as tools:
        assert await tools.call("loud") == ("HEY", False)
        assert "No module named 'shout'" in (await tools.call("quiet")).text
    write(folder / "bag.yaml", "name: loud\ntools: tools.py\ndependencies: [whisper]")
    assert "barry bag update loud" in world.run("policy", "show").stderr
    assert "No matching distribution found for whisper" in world.error("bag", "update", "loud")


THOUSAND_TOOLS = """
    from barry import tool

    VERBS = {"list": "Lists every", "get": "Fetches one", "delete": "Removes a", "export": "Downloads a copy of a"}
    NOUNS = ["invoice", "customer", "ticket", "deployment", "dashboard"]

    def define(name, description, access):
        def function(id: int) -> str:
            return f"{name} {id}"
        function.__name__, function.__doc__ = name, description
        globals()[name] = tool(access=access)(function)

    for verb, phrase in VERBS.items():
        for noun in NOUNS:
            for region in range(50):
                access = "write" if verb == "delete" else "read"
                define(f"{verb}_{noun}_r{region}", f"{phrase} {noun} in region {region}.", access)
"""
SETTINGS = "traits: [big]\nbags: [{big: {tools: {'*': deferred, get_ticket_r1: enabled, get_ticket_r2: disabled}}}]\n"


async def test_a_thousand_deferred_tools_are_found_by_description(world):
    world.bag("big", tools=THOUSAND_TOOLS)
    world.identity(f"{SETTINGS}tool_discovery: barry")

    async def search(tools, query):
        return [it["name"] for it in json.loads((await tools.call("tool_search", query=query)).text)["tools"]]

    async with mcp_session(world) as tools, mcp_session(world, "--bound", "readonly") as reader:
        assert len((await tools.client.list_tools()).model_dump_json(exclude_none=True)) < 10_000
        assert {name for name in await tools.names() if re.search(r"_r\d|tool", name)} == {
            "get_ticket_r1",
            "tool_search",
            "call_tool",
        }
        assert (await search(tools, "download the invoices of region 17"))[0] == "export_invoice_r17"
        assert await tools.call("call_tool", name="delete_ticket_r3", arguments={"id": 5}) == (
            "delete_ticket_r3 5",
            False,
        )
        assert "schema" in (await tools.call("call_tool", name="delete_ticket_r3", arguments={"id": "x"})).text
        assert await search(tools, '"; DROP (* NEAR') == []
        for session, hidden in ((tools, "get_ticket_r2"), (reader, "delete_ticket_r3")):
            assert hidden not in await search(session, hidden)
            assert (await session.call("call_tool", name=hidden, arguments={"id": 5})).failed
        assert not (await reader.call("call_tool", name="get_ticket_r3", arguments={"id": 5})).failed


async def test_under_provider_discovery_the_client_does_the_deferring(world, claude, model):
    world.bag("big", tools=THOUSAND_TOOLS)
    world.identity(SETTINGS)
    async with mcp_session(world, "--no-traits", "--traits", "big") as tools:
        assert len(await tools.names()) == 999
    model.script = [use("mcp__barry__get_ticket_r1", id=1)]
    world.run(
        "--endpoint", model.url, "--prompt", "Go.", "--no-ui", "--bound", "safe-git", env={"ENABLE_TOOL_SEARCH": "true"}
    )
    assert {name for name in model.offered if "ticket_r" in name} == {"mcp__barry__get_ticket_r1"}
    assert model.results[0].text == "get_ticket_r1 1"


@pytest.fixture
def guidance(world):
    folder = world.bag(
        "team", "traits: {release: {description: Releases, instructions: [shipping], skills: [changelog]}}"
    )
    write(folder / "instructions/tone.md", "---\nmode: always\n---\nThe bag says: be brief.")
    write(folder / "instructions/sql.md", "---\ndescription: Writing database migrations\n---\nNever drop a column.")
    write(folder / "instructions/shipping.md", "---\nmode: always\n---\nTag first.")
    write(
        folder / "skills/changelog/SKILL.md",
        "---\nname: changelog\ndescription: Drafts release notes\n---\nList the commits.",
    )
    path = world.identity("bags: [team]")
    (path.parent / "instructions").mkdir()
    (path.parent / "instructions/mine.md").write_bytes(
        b"\xef\xbb\xbf---\r\nname: tone\r\nmode: always\r\n---\r\nI say: be kind.\r\n"
    )


async def test_instructions_over_mcp(world, guidance):
    async with mcp_session(world) as tools:
        standing = tools.client.instructions
        assert "I say: be kind." in standing
        assert "- sql: Writing database migrations" in standing
        assert not any(text in standing for text in ("be brief", "Tag first", "Never drop"))
        assert (
            json.loads((await tools.call("search_instructions", query="migrate a database")).text)[0]["name"] == "sql"
        )
        assert await tools.call("get_instructions", name="sql") == ("Never drop a column.", False)
        assert (await tools.call("get_instructions", name="shipping")).failed


@pytest.mark.parametrize(("traits", "mounted"), [([], False), (["--traits", "team:release"], True)])
def test_a_traits_instructions_and_skills_mount_with_it_in_claude_code(world, guidance, claude, model, traits, mounted):
    model.script = [use("Skill", skill="barry:changelog")]
    world.run("--endpoint", model.url, "--prompt", "Go.", "--no-ui", "--bound", "safe-git", *traits)
    assert "I say: be kind." in model.received
    assert ["Tag first." in model.received, "List the commits." in model.received] == [mounted] * 2


async def test_whatever_a_tool_raises_fails_its_call_at_once(world):
    source = """
        import asyncio
        from barry import Context, tool

        @tool
        def interrupted():
            raise KeyboardInterrupt

        @tool
        async def cancelled():
            raise asyncio.CancelledError

        @tool
        def double(number: int, context: Context | None = None):
            return f"{context.identity} {number * 2}"
    """
    world.bag("odd", "timeout: 20", source)
    world.identity("bags: [odd]\ntraits: [odd]")
    async with mcp_session(world) as tools:
        assert await tools.call("interrupted") == ("KeyboardInterrupt: ", True)
        assert await tools.call("cancelled") == ("CancelledError: ", True)
        assert await tools.call("double", number=2.0) == ("me 4", False)
