"""Barry in a real terminal, under tmux."""

from tests.support.harnesses import greet_claude_code
from tests.support.model import use
from tests.support.world import eventually, write


def test_claude_codes_own_interface_is_gated_and_asks_with_the_bounds_reason(world, claude, model, terminal):
    greet_claude_code(world)
    write(world.workspace / ".env", "hunter2")
    world.identity("bounds: [no-secrets, {careful: {description: Think twice, shell: {ask: [touch]}}}]")
    model.script = [use("Bash", command="cat .env"), use("Bash", command="touch made"), "All finished."]

    terminal.run("--endpoint", model.url, "--prompt", "Go.", "--", "--permission-mode", "default")
    terminal.wait_for("Think twice")
    assert not (world.workspace / "made").exists()
    eventually(lambda: terminal.enter() or (world.workspace / "made").exists())
    terminal.wait_for("All finished.")
    terminal.enter("/exit")
    terminal.wait_for("exit=0")

    assert "no-secrets" in model.results[0].text
    assert "hunter2" not in model.received
    assert world.json("session", "list")[0]["status"] == "succeeded"


def test_bare_use_offers_a_choice(world, terminal):
    world.run("identity", "create", "work")
    terminal.run("use")
    terminal.wait_for("(base, work)")
    terminal.enter("work")
    terminal.wait_for("exit=0")
    assert world.json("identity", "show")["name"] == "work"


def test_delete_asks_first(world, terminal):
    world.run("identity", "create", "work")
    terminal.run("identity", "delete", "work")
    terminal.wait_for("Delete the identity `work`?")
    terminal.enter("n")
    terminal.wait_for("exit=1")
    assert world.json("identity", "show", "work")["name"] == "work"


def test_a_table_shows_markup_as_text(world, terminal):
    world.run("identity", "create", "[bold]Loud[/bold]")
    terminal.run("identity", "list")
    terminal.wait_for("exit=0")
    assert "DISPLAY NAME" in terminal.screen()
    assert "[bold]Loud[/bold]" in terminal.screen()
