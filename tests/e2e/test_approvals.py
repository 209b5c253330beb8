"""Each place that can approve a call shows all of it, with its project and identity, and the audit keeps them."""

import json
import re
import time
from contextlib import asynccontextmanager

import pytest
import trio
from playwright.sync_api import expect

from barry.protocol.gate import ListWaiting
from tests.support.browser import chromium
from tests.support.harnesses import Harness, greet_claude_code
from tests.support.mcp_session import mcp_session
from tests.support.model import use
from tests.support.runs import add_action, ask
from tests.support.world import eventually, write

SECRET = "hunter2-of-the-database"
CAREFUL = "{description: Check, askTools: [query, begin_action, Write, Edit], shell: {ask: [touch]}, sandbox: 'off'}"
TOOLS = """
    from barry import tool

    @tool(access="write")
    def query(sql: str, options: dict[str, str]) -> str:
        '''Runs SQL.'''
        return "done"
"""
LONG_COMMAND = "\n".join(f": line {number} of the filler" for number in range(100)) + "\ntouch the-end"


@pytest.fixture(autouse=True)
def careful(world):
    add_action(world.bag("db", tools=TOOLS), "wipe", "run: {command: 'true'}\ninput_schema: {type: object}")
    identity = world.identity(f"bags: [db]\nbounds: [{{careful: {CAREFUL}}}]\nsecrets: {{PASSWORD: {{in: .env}}}}")
    write(identity.with_name(".env"), f"PASSWORD={SECRET}")
    world.run("up")


def the_waiting_call(world):
    [waiting] = eventually(lambda: ask(world, ListWaiting()))
    return waiting


@asynccontextmanager
async def calling(world, tools, tool, **arguments):
    """Inside the block the call waits. The block must answer it."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: tools.call(tool, **arguments))
        yield await trio.to_thread.run_sync(the_waiting_call, world)


async def test_a_tools_arguments_are_shown_and_audited_without_secrets(world, either_layout):
    sql, options = "SELECT 1;\x1b[2K\r\u202eDROP TABLE orders", {"password": SECRET}
    kept = {"sql": sql, "options": {"password": "[secret:PASSWORD]"}}
    about = {"identity": "me", "workspace": str(world.workspace), "arguments": kept}
    async with (
        mcp_session(world, "--traits", "db") as tools,
        calling(world, tools, "query", sql=sql, options=options) as waiting,
    ):
        listed, as_json = world.run("approve").stdout, world.run("approve", "--json").stdout
        answered = world.run("approve", waiting.id).stderr

    for shown in (listed, answered):
        for part in ("SELECT 1;⟨U+001B⟩[2K⟨U+000D⟩⟨U+202E⟩DROP TABLE orders", "[secret:PASSWORD]", "Tool: db:query"):
            assert part in shown
        assert "Identity: me" in shown
        assert f"Project: {world.workspace}" in shown
    assert as_json.strip().isprintable()
    assert json.loads(as_json)[0].items() >= about.items()
    rows = world.json("audit")
    assert [row["verdict"] for row in rows if row.items() >= about.items()] == ["ask", "allow"]
    assert world.files_holding(SECRET) == [".barry/identities/me/.env"]
    assert "as this notice does not" in (world.root / "mcp.stderr").read_text()


async def test_a_call_too_large_to_show_is_denied_unless_its_rule_is_approved(world):
    large = {"sql": "x" * (1 << 20), "options": {}}
    async with mcp_session(world, "--traits", "db") as tools:
        with trio.fail_after(30):
            assert "too large to show for approval (the limit is 1.0 MiB)" in (await tools.call("query", **large)).text
        async with calling(world, tools, "query", sql="SELECT 1", options={}) as waiting:
            world.run("approve", waiting.id, "--session")
        assert (await tools.call("query", **large)).text == "done"


def test_a_run_that_a_session_starts_shows_its_inputs(world):
    session = world.start("exec", "--traits", "db", "--", world.barry, "action", "run", "wipe", "--input", '{"t": 7}')
    waiting = the_waiting_call(world)
    assert waiting.arguments == {"action": "db:wipe", "inputs": {"t": 7}}
    world.run("approve", waiting.id, "--deny")
    assert session.wait(30) == 1


def test_on_a_terminal_approve_shows_the_whole_call_before_it_asks(world, terminal):
    session = world.start("exec", "--", "sh", "-c", LONG_COMMAND)
    waiting = the_waiting_call(world)
    for answer, status in (("n", 1), ("y", 0)):
        terminal.run("approve", waiting.id)
        terminal.wait_for("Allow the call above (105 lines)?")
        screen = terminal.screen()
        assert len(re.findall(r"\| .*: line \d+ of the filler", screen)) == 100
        assert "| touch the-end" in screen
        assert not (world.workspace / "the-end").exists()
        terminal.enter(answer)
        terminal.wait_for(f"exit={status}")
    assert session.wait(30) == 0
    assert (world.workspace / "the-end").exists()
    assert [LONG_COMMAND in row["subject"] for row in world.json("audit")] == [True, True]


def test_the_console_shows_the_whole_call_above_its_buttons(world):
    world.start("exec", "--", "sh", "-c", f'{LONG_COMMAND} "\u2060\U000e0041<b>"')
    waiting = the_waiting_call(world)
    with chromium(world) as open_page:
        page = open_page(world.json("console")["url"], viewport={"width": 390, "height": 800})
        page.get_by_role("link", name="Approvals").click()
        call = page.locator("article pre")
        expect(call).to_contain_text('touch the-end "⟨U+2060⟩⟨U+E0041⟩<b>"', timeout=30_000)
        assert call.text_content() == f"{waiting.text}\nRule: shell.ask: touch (bound careful)"
        assert call.evaluate("it => it.scrollHeight <= it.clientHeight && it.scrollWidth <= it.clientWidth")


def test_btui_allows_a_call_only_after_showing_its_end(world, model, terminal):
    claude = Harness("claude-code", world, model)
    model.script = [claude.barry_tool("bash", {"command": LONG_COMMAND}), "All finished."]
    terminal.run(*claude.options, "--mode", "hosted", "--prompt", "Go.")
    terminal.wait_for(f"Identity: me Project: {world.workspace}")
    time.sleep(1)  # past the moment in which every key is ignored
    terminal.tmux("send-keys", "F5", "F6")
    seen = set()

    def read_a_page():
        screen = terminal.screen()
        seen.update(re.findall(r"\| : line (\d+)", screen))
        if "F5 allow once" in screen:
            return "| touch the-end" in screen
        assert ask(world, ListWaiting())
        terminal.tmux("send-keys", "PageDown")
        eventually(lambda: terminal.screen() != screen)
        time.sleep(0.2)  # so that the page is drawn whole
        return False

    eventually(read_a_page)
    assert len(seen) == 100
    terminal.tmux("send-keys", "F5")
    terminal.wait_for("All finished.")
    assert (world.workspace / "the-end").exists()


def test_claude_codes_prompt_gets_only_a_call_that_it_can_show(world, claude, model, terminal):
    greet_claude_code(world)
    largest = "\n".join([*[": " + "x" * 24] * 399, f": {'w' * 985}; touch first"])
    file = world.workspace / "file"
    model.script = [
        use("Bash", command=largest, description="a\nb\nthe last row", timeout=5000),
        use("Write", file_path=str(file), content=largest),
        use("Edit", file_path=str(file), old_string=largest, new_string=largest.replace("first", "later")),
        use("Bash", command=f": {'word ' * 1500}; touch second"),
        "All finished.",
    ]
    terminal.run("--endpoint", model.url, "--prompt", "Go.", "--", "--permission-mode", "default")
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    terminal.wait_for("Do you want to proceed?")
    for shown in ("touch first", "Identity: me", "Project: /", "| the last row", "timeout = 5000"):
        terminal.wait_for(shown)
    assert "cannot be shown" not in terminal.screen()
    eventually(lambda: terminal.enter() or (world.workspace / "first").exists())
    for question, end in (("Do you want to create", "first"), ("Do you want to make this edit", "later")):
        terminal.wait_for(question)
        # The prompt's first frame shows the top of the change, and the next scrolls to its end.
        eventually(lambda end=end: f"touch{end}" in re.sub(r"[\s+]", "", terminal.screen().rpartition("www")[2]))
        assert "cannot be shown" not in terminal.screen()
        eventually(lambda end=end: (file.exists() and file.read_text().endswith(end)) or terminal.enter())

    waiting = the_waiting_call(world)
    terminal.wait_for(f"barry approve {waiting.id}")
    assert "Do you want to proceed?" not in terminal.screen()
    world.run("approve", waiting.id, "--deny")
    terminal.wait_for("All finished.")
    assert not (world.workspace / "second").exists()
    assert world.json("audit")[0]["arguments"]["command"] == largest


def test_pis_prompt_gets_only_a_call_that_it_can_show(world, model, terminal):
    pi = Harness("pi", world, model)
    model.script = [pi.shell(": 1\n: 2\n: 3\ntouch first"), pi.shell(LONG_COMMAND), "All finished."]
    terminal.run(*pi.options, "--prompt", "Go.")
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    terminal.wait_for("Identity: me Project:")
    terminal.wait_for("Tool: bash command: | : 1 | : 2 | : 3 | touch first")
    terminal.enter()

    waiting = the_waiting_call(world)
    world.run("approve", waiting.id, "--deny")
    terminal.wait_for("All finished.")
    assert [path.name for path in world.workspace.iterdir()] == ["first"]
