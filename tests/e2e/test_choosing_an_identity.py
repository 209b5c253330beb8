"""Neither a repository, nor `init`, nor a machine without a sandbox gives an agent more than the user chose."""

from tests.support.harnesses import Harness
from tests.support.runs import add_action, add_script
from tests.support.world import write

PRINT_TOKEN = ("exec", "--sandbox", "off", "--", "sh", "-c", "echo $TOKEN | rev")


def test_a_repository_that_chooses_an_identity_with_other_secrets_needs_confirming(world):
    secrets = "secrets: {TOKEN: {in: .env}}"
    write(world.identity(secrets, "work").with_name(".env"), "TOKEN=of-work\nMORE=more-of-work")
    write(world.identity(secrets).with_name(".env"), "TOKEN=of-home")
    write(world.home.identities / "child/identity.yaml", "inherits: me\nbounds: [safe-git]")
    write(world.workspace / ".barry", "child")
    assert world.run(*PRINT_TOKEN).stdout == "emoh-fo\n"

    write(world.workspace / ".barry", "work")
    refused = world.run(*PRINT_TOKEN, status=1)
    assert (refused.stdout, "has secrets that your usual one lacks: `TOKEN`." in refused.stderr) == ("", True)
    world.run("--yes", "policy", "show")
    assert world.run(*PRINT_TOKEN).stdout == "krow-fo\n"

    world.bag("docs", "mcp: {wiki: {url: 'http://127.0.0.1:9/mcp', oauth: true}}")
    more = "inherits: base\nbags: [docs]\nsecrets: {TOKEN: {in: .env}, MORE: {in: .env}}"
    write(world.home.identities / "work/identity.yaml", more)
    assert "lacks: `MORE`, `docs/wiki login`." in world.error(*PRINT_TOKEN)


def test_init_moves_the_schedules_that_were_packed_before_it(world):
    def pack(*names):
        entries = ", ".join(
            f"{name}: {{action: push, cron: '0 3 * * *', workspace: {world.workspace}}}" for name in names
        )
        return world.bag("ops", f"schedules: {{{entries}}}")

    def identities():
        return {it["id"]: it["identity"] for it in world.json("schedule", "list")}

    add_action(pack("nightly"), "push", "run: {command: git, args: [push, --force]}")
    world.run("pack", "ops")
    assert "The schedule `ops/nightly` now runs as `personal`." in world.run("init").stderr
    assert identities() == {"ops/nightly": "personal", "sessions/reaper": "base"}
    done = world.run("schedule", "run", "ops/nightly", status=None)
    assert "safe-git" in done.stdout + done.stderr

    pack("nightly", "later")
    assert identities()["ops/later"] == "personal"
    world.run("schedule", "assign", "ops/nightly", "base")
    assert "ops/nightly" not in world.run("init").stderr
    assert identities()["ops/nightly"] == "base"


def test_without_a_sandbox_init_says_so_and_an_unattended_agent_does_not_start(world, model):
    harness = Harness("claude-code", world, model)
    write(world.bin / "bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1").chmod(0o755)
    said = world.run("init").stderr
    assert "There is no sandbox" in said
    assert "user namespaces" in said

    bag = world.bag("ops")
    add_action(bag, "agent", "context: none\nprompt: Go.")
    add_script(bag, "script", "echo ran")
    world.run("pack", "ops")
    command = ("action", "run", "agent", *harness.options)
    failed = world.json(*command, status=1)
    assert "an unattended agent under `no-secrets`" in failed["error"]
    assert "user namespaces" in failed["error"]
    assert not model.received

    assert world.run("action", "run", "script").stdout == "ran\n"
    model.script = [harness.barry_tool("complete_action", {"output": "done"})]
    assert world.json(*command, "--sandbox", "off")["status"] == "succeeded"
