"""Seeing and steering: the web console in real Chromium, and `btui` in tmux, on a real hosted session."""

import json

import pytest
from playwright.sync_api import expect

from barry.protocol.gate import ListWaiting
from tests.support.browser import chromium
from tests.support.harnesses import Harness
from tests.support.runs import add_action, add_script, ask, ended, run_of, start
from tests.support.world import eventually, write

MARKUP = "<img src=x onerror=alert(1)> [bold]x[/bold] \x1b]0;owned\x07"
CAREFUL = "{description: Ask before leaving marks, shell: {ask: [touch]}, files: {deny: [.env]}, sandbox: 'off'}"
expect.set_options(timeout=30_000)


@pytest.fixture
def claude(world, model):
    """Its next turn is denied one call, and must wait for approval of another. A run has failed."""
    harness = Harness("claude-code", world, model)
    write(world.workspace / ".env", "hidden")
    bag = world.bag("ops", "schedules: {nightly: {action: backup, every: 1h}}")
    add_script(
        bag, "backup", f"echo '{MARKUP}' | tee \"$BARRY_WORKSPACE/backup.txt\"; echo 'the disk is full' >&2; exit 1"
    )
    add_action(bag, "mark", f"run: {{command: touch, args: [{world.root}/by-a-run]}}")
    world.identity(f"bags: [ops]\nbounds: [{{careful: {CAREFUL}}}]")
    world.run("up")
    run_of(world, "backup")
    model.script = [harness.barry_tool("bash", {"command": it}) for it in ("cat .env", "touch mark")]
    model.script.append(f"All done. {MARKUP}")
    return harness


def test_the_console(world, model, claude):
    write(world.bin / "chromium", f'#!/bin/sh\necho "$@" > {world.root}/opened').chmod(0o755)
    link = world.run(*claude.options, "--mode", "hosted", "--ui", "app", "--title", "Tidy up").stdout.strip()
    assert (
        eventually(lambda: (world.root / "opened").exists() and (world.root / "opened").read_text())
        == f"--app={link}\n"
    )
    with chromium(world) as open_page:
        page = open_page(link)
        expect(page.get_by_role("heading", name="Tidy up")).to_be_visible()
        assert "code=" not in page.url
        expect(open_page(link).get_by_role("alert")).to_contain_text("wrong, used or expired")
        watcher = open_page(world.json("console")["url"], viewport={"width": 390, "height": 800})
        watcher.get_by_role("link", name="Decisions").click()
        expect(watcher.get_by_role("heading", name="Decisions")).to_be_visible()

        page.get_by_label("The next turn").fill("Please tidy up.")
        page.keyboard.press("Enter")
        expect(watcher.get_by_role("row").filter(has_text="cat .env")).to_contain_text(
            "Denied by bound careful (files.deny"
        )
        assert watcher.evaluate("document.documentElement.scrollWidth") <= 390
        watcher.get_by_role("link", name="Approvals").click()
        expect(watcher.get_by_role("article")).to_contain_text("touch mark")
        assert not (world.workspace / "mark").exists()
        watcher.get_by_role("button", name="Allow once").click()
        expect(page.get_by_role("log")).to_contain_text("All done. <img src=x onerror=alert(1)>")
        assert (world.workspace / "mark").exists()
        expect(page.locator(".heading .badge")).to_have_text("idle")
        expect(page.get_by_role("log")).to_contain_text("The answer came from console-")
        page.get_by_role("button", name="Show the changes so far").click()
        expect(page.get_by_role("listitem")).to_have_text("added mark")
        assert "Please tidy up." in model.received
        assert "Answer with" not in page.get_by_role("log").inner_text()

        asking = start(world, "mark")
        expect(watcher.get_by_role("article")).to_contain_text("by-a-run")
        watcher.get_by_role("button", name="Deny").click()
        assert "The user refused" in ended(world, asking.id).error
        assert not (world.root / "by-a-run").exists()

        page.get_by_role("link", name="Runs").click()
        expect(page.locator(".timeline")).to_contain_text("ops/nightly")
        expect(page.locator(".report")).to_contain_text("the disk is full")
        page.locator(".report").get_by_role("link", name="backup").click()
        expect(page.get_by_role("log")).to_contain_text("the disk is full")
        expect(page.get_by_role("log")).to_contain_text("<img src=x onerror=alert(1)> [bold]x[/bold] \\u001b]0;owned")
        page.get_by_text("The diff").click()
        expect(page.locator(".changes pre")).to_contain_text(
            "+<img src=x onerror=alert(1)> [bold]x[/bold] \\u001b]0;owned"
        )
        assert page.locator("main img").count() == 0

        page.get_by_role("link", name="Policy").click()
        page.get_by_label("Command, path or URL").fill("head .env")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("Denied by bound careful")
        world.kill_daemon()
        page.get_by_role("link", name="Services").click()
        expect(page.get_by_role("alert")).to_contain_text("doesn't answer")
        world.run("up")
        expect(page.locator(".tree")).to_contain_text("workflows.runtime")
        watcher.get_by_role("button", name="Sign out").click()
        expect(watcher.get_by_role("heading", name="Sign in")).to_be_visible()
        [remaining] = world.json("device", "list")
        world.run("device", "revoke", remaining["name"])
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_btui(world, model, claude, terminal):
    terminal.run(*claude.options, "--mode", "hosted", "--title", "it")
    terminal.wait_for("The next turn")
    terminal.enter("Please tidy up.")
    terminal.wait_for("deny bash cat .env: Denied by bound `careful`")
    terminal.wait_for("command: touch mark")
    assert not (world.workspace / "mark").exists()
    eventually(lambda: terminal.tmux("send-keys", "F5") or not ask(world, ListWaiting()))
    terminal.wait_for(r"All done. <img src=x onerror=alert(1)> [bold]x[/bold] \x1b]0;owned\x07")
    assert (world.workspace / "mark").exists()

    terminal.tmux("send-keys", "F2")
    terminal.wait_for("backup it exited with status 1")
    terminal.enter()
    terminal.wait_for("stderr the disk is full")
    assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")
    terminal.tmux("send-keys", "C-d")
    terminal.wait_for("The session goes on.")

    terminal.run("session", "resume", "it")
    terminal.wait_for("> Please tidy up.")
    terminal.enter("/exit")
    terminal.wait_for("exit=0")
    assert [it["status"] for it in json.loads(world.run("session", "list", "--json").stdout)] == ["stopped"]
