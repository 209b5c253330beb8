"""What each of the console's pages claims, in real Chromium, against what is so."""

import os
import re
import signal
import sqlite3
import threading
import time
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from barry.lifecycle.spawn import daemon_pid
from tests.support.browser import chromium
from tests.support.harnesses import Harness
from tests.support.runs import add_script, ended, start
from tests.support.world import eventually, write

MARKS = "{marks: {description: Ask first, shell: {ask: [touch]}, sandbox: 'off'}}"
expect.set_options(timeout=30_000)


@pytest.fixture
def open_console(world):
    with chromium(world) as open_page:

        def open_console(address="", env=None, **options):
            return open_page(world.json("console", env=env)["url"].replace("#/?", f"#/{address}?"), **options)

        yield open_console


def in_store(world, name, statement, rows=((),)):
    with closing(sqlite3.connect(world.home.stores / name if name.endswith(".db") else name)) as store, store:
        store.executemany(statement, rows)


def test_a_tried_call_gets_the_verdict_of_policy_check_and_no_old_one_stays(world, open_console):
    world.identity("bounds: [no-secrets, safe-git]", "strict")
    world.identity("bouns: []", "broken")
    world.identity("bounds: [no-secrets]")
    write(world.workspace / ".barry", "strict")
    page = open_console("policy", env={"GNUPGHOME": str(world.root / "keys")})
    call, folder, answer = (
        page.get_by_label("Command, path or URL"),
        page.get_by_label("Workspace"),
        page.locator("[role=status]"),
    )
    expect(page.get_by_text("Bounds take away")).to_be_visible()

    for text, verdict in (
        ("echo a\ngit push -f", "safe-git"),
        (f"cat {world.root}/keys/a", "no-secrets"),
        ("ls", "allow"),
    ):
        call.fill(text)
        expect(answer).to_be_empty()
        call.press("Enter")
        expect(answer).to_contain_text(verdict)
    expect(answer).to_contain_text("As strict (named in")
    folder.fill("~/mistyped")
    folder.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not a folder")
    expect(answer).to_be_empty()

    page.get_by_label("Identity").select_option("broken")
    expect(page.locator(".failure")).to_contain_text("bouns")
    page.get_by_label("Identity").select_option("strict")
    expect(page.locator(".bound").filter(has_text="safe-git")).to_be_visible()


def test_no_number_of_runs_hides_a_failure_and_times_name_their_zones(world, open_console):
    bag = world.bag("ops", "schedules: {tea: {action: wait, cron: '0 17 * * *', timezone: Europe/London}}")
    add_script(
        bag,
        "wait",
        "printf '\\033[31mred\\033[0m plain\\n'; seq 200; until [ -e $HOME/go ]; do sleep .1; done; echo end",
    )
    world.identity("bags: [ops]")
    world.run("up")
    began, columns = time.time() - 7200, "id, action, bag, identity, status, error, notifies, created, ended"
    runs = [("old", "zebra", "failed", "the old fault", began, began)]
    runs += [(f"run-{it}", f"lane-{it % 40}", "succeeded", None, began + it, began + it) for it in range(1500)]
    in_store(world, "runs.db", f"INSERT INTO runs ({columns}) VALUES (?, ?, 'ops', 'me', ?, ?, 0, ?, ?)", runs)
    page = open_console(timezone_id="Asia/Tokyo", locale="en-GB")

    expect(page.locator(".tiles")).to_contain_text("1failed1,500succeeded")
    expect(page.locator(".timeline .name").first).to_have_text("zebra")
    page.get_by_role("button", name="more lanes").click()
    expect(page.locator(".timeline")).to_contain_text("lane-9")
    expect(page.get_by_role("row").filter(has_text="ops/tea")).to_contain_text("17:00 in Europe/London")
    page.get_by_role("button", name="Older").click()
    page.get_by_label("Status").select_option("failed")
    page.reload()
    expect(page.get_by_role("row").filter(has_text="the old fault")).to_be_visible()

    run = start(world, "wait")
    page.evaluate(f"location.hash = '#/runs/{run.id}'")
    expect(page.locator(".facts")).to_contain_text("so far")
    expect(page.get_by_role("log").locator(".bad")).to_have_text("red")
    world.kill_daemon()
    world.run("up")
    write(world.user_home / "go", "")
    expect(page.get_by_role("log").get_by_text("end", exact=True)).to_be_in_viewport()
    assert (page.get_by_role("log").inner_text().count("plain"), ended(world, run.id).status) == (1, "succeeded")


def test_a_hung_daemon_is_not_shown_as_healthy_and_an_expired_token_signs_the_page_out(world, open_console):
    page = open_console("services")
    expect(page.get_by_text("all healthy")).to_be_visible()
    os.kill(pid := daemon_pid(world.home), signal.SIGSTOP)
    try:
        expect(page.locator("#age")).to_contain_text("ago")
        expect(page.get_by_text("all healthy")).to_be_hidden()
    finally:
        os.kill(pid, signal.SIGCONT)
    expect(page.get_by_text("all healthy")).to_be_visible()
    in_store(world, str(world.home.tokens), "UPDATE tokens SET expires = 1")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_double_tap_answers_one_card_and_decisions_say_who_answered(world, open_console):
    world.identity(f"bounds: [{MARKS}, {{trial: {{description: x, mode: warn, shell: {{deny: [touch two]}}}}}}]")
    page = open_console("approvals", viewport={"width": 390, "height": 1400})
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", {value: true, configurable: true});
        window.Notification = class { static permission = "granted"; constructor() { window.notified = true } };
    }""")
    expect(page.get_by_text("No call is waiting")).to_be_visible()
    one = world.start("exec", "touch", "one")
    page.wait_for_function("() => window.notified")
    page.evaluate("delete document.hidden")
    two = world.start("exec", "touch", "two")
    expect(page.get_by_role("article")).to_have_count(2)
    first, second = page.get_by_role("article").all()
    expect(first).to_contain_text(f"barry approve {world.json('approve')[0]['id']}")
    expect(first).to_contain_text("asked about only by shell.ask: touch (bound marks)")
    place = second.bounding_box()

    first.get_by_role("button", name="Allow once").dblclick(delay=150)

    assert (one.wait(30), two.poll(), page.get_by_role("article").bounding_box()) == (0, None, place)
    page.get_by_role("button", name="Deny").click()
    assert two.wait(30) == 3
    page.get_by_role("link", name="Decisions").click()
    page.get_by_label("Search").fill("USER APPROVED")
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text(world.json("device", "list")[0]["name"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.evaluate("location.hash = '#/decisions?verdict=warn&bound=trial&identity=me'")
    expect(page.locator("tbody tr").first).to_contain_text("would have denied")
    page.get_by_label("Until").fill("2001-01-01T00:00")
    expect(page.get_by_text("No decision matches.")).to_be_visible()
    page.evaluate("location.hash = '#/decisions?verdict=warn&since=yesterday'")
    expect(page.locator("tbody tr").first).to_contain_text("would have denied")


def test_a_card_keeps_still_on_a_sessions_page_as_another_call_arrives(world, open_console):
    world.identity(f"bounds: [{MARKS}]")
    script = write(world.root / "steps.sh", "touch one & read line; touch two; wait")
    session = world.start("exec", "sh", script)
    [waiting] = eventually(lambda: world.json("approve"))
    page = open_console(f"sessions/{waiting['session']}", viewport={"width": 390, "height": 800})
    expect(page.locator(".heading .badge")).to_have_text("waiting")
    button = page.get_by_role("button", name="Allow once").first
    button.scroll_into_view_if_needed()
    place, verdicts = button.bounding_box(), page.locator(".verdict").count()

    print(file=session.stdin, flush=True)

    expect(page.get_by_role("article")).to_have_count(2)
    expect(page.locator(".verdict")).to_have_count(verdicts + 1)
    assert button.bounding_box() == place


def test_a_log_and_an_error_show_no_terminal_code(world, open_console):
    coloured = r"\033[38;5;196mred\033(B\033[m \033]8;;https://a.test\033\\link\033]8;;\033\\"
    add_script(world.bag("ops"), "loud", f"printf '{coloured}' >&2; exit 1")
    world.identity("bags: [ops]")
    run = world.json("action", "run", "loud", status=1)
    assert run["error"] == "it exited with status 1: red link"
    page = open_console(f"runs/{run['id']}")
    expect(page.locator(".coloured.bad")).to_have_text("red")
    assert "u001b" not in page.locator("main").inner_text()


def test_a_session_shows_its_work_its_queue_and_its_markdown_and_can_be_undone(world, model, allowed, open_console):
    harness, may_answer = Harness("claude-code", world, model), threading.Event()
    said = f"## Plan\n1. **Bold** `code`\n```\n<b>x</b>\n```\n![i]({allowed.url}/i) <img src={allowed.url}/j>"
    said += "\n\n| a | b |\n|---|---|\n| - | - |\n| x \\| y | ~~z~~ |\n\n~~~\n# no heading\n~~~"
    model.script = [harness.barry_tool("bash", {"command": "echo 1 > made"}), lambda: may_answer.wait(60) and said]
    world.run(*harness.options, "--mode", "hosted", "--ui", "web", "--title", "it", "--prompt", "Go.")
    page = open_console(f"sessions/{world.json('session', 'list')[0]['id']}")
    state, box = page.locator(".heading .badge"), page.get_by_label("The next turn")
    expect(state).to_have_text("working")
    box.fill("And then")
    page.get_by_role("link", name="Services").click()
    expect(page.get_by_role("heading", name="Services")).to_be_visible()
    page.go_back()
    expect(box).to_be_visible()  # it takes no key until the session has loaded
    expect(box).to_have_value("And then")
    box.press("Enter")
    expect(page.get_by_text("queued")).to_be_visible()
    elsewhere = open_console("sessions")
    expect(elsewhere.get_by_role("row").filter(has_text="working")).to_be_visible()
    elsewhere.get_by_role("link", name="it", exact=True).click()
    expect(elsewhere.get_by_text("queued And then")).to_be_visible()
    elsewhere.go_back()

    may_answer.set()

    expect(page.get_by_text("queued")).to_be_hidden()
    expect(state).to_have_text("idle")
    expect(elsewhere.get_by_role("row").filter(has_text="idle")).to_be_visible()
    expect(page.locator("main")).to_contain_text(re.compile(r"Cost\s*\$0\.000[1-9]"))  # of six tokens
    message = page.locator(".markdown").first
    drawn = [message.locator(it).all_inner_texts() for it in ("h3", "li strong", "pre", "td")]
    assert drawn == [["Plan"], ["Bold"], ["<b>x</b>", "# no heading"], ["-", "-", "x | y", "z"]]
    assert (page.locator(".markdown :is(a, img, b)").count(), allowed.requests) == (0, [])
    world.run("session", "stop", "it")
    page.get_by_role("button", name="Undo…").click()
    expect(page.locator(".undo")).to_contain_text("made")
    assert (world.workspace / "made").exists()
    page.get_by_role("button", name="Put these back").click()
    eventually(lambda: not (world.workspace / "made").exists())


def test_signing_out_ends_every_token_and_each_address_gets_a_page(world, open_console):
    page = open_console()
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    base = page.url.partition("/console")[0]
    for address in ("/console/#/runs/%E0%A4%A", "/nowhere", "/console/#/nothing", "/console/nowhere"):
        page.goto(base + address)
        expect(page.get_by_role("heading", name="No such page")).to_be_visible()
    page.goto(world.json("console")["url"])
    page.wait_for_url(lambda url: "code=" not in url)
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    page.goto(base)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert world.json("device", "list") == []
    assert httpx.get(f"{base}/api/events", headers={"accept": "text/html"}, trust_env=False).status_code == 401


def test_a_search_ignores_case_in_any_alphabet(world, open_console):
    world.identity("bounds: [safe-git]")
    for word in ("Été [^*]_ПРИВЕТ", "Ete [^*]_ПРИВЕТ"):
        world.run("exec", "echo", word)
    page = open_console("decisions")
    page.get_by_label("Search").fill("éTÉ [^*]_привет")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("Été")
