"""What Barry does on macOS, as far as it can be tried elsewhere: the profile is evaluated, and the rest imitated."""

import os
import resource
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from barry.actors.daemon import memory
from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.registry import InstalledHarness, adapter_for
from barry.launch.versions import VersionResult, keep_result, require_passed
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Resolve, Selection
from barry.sandbox import seatbelt
from barry.sandbox.control import dial_on_shared_loopback
from barry.sandbox.fixed_places import Means
from barry.sandbox.layout import lay_out
from barry.sandbox.rights import restricts_network
from barry.sandbox.scan import scan_machine
from barry.sandbox.secret_files import SecretFiles
from barry.sandbox.start import without_mounts
from barry.secrets.keychain import find_in_macos_keychain
from barry.secrets.stand_ins import StandIns
from barry.system.leftover_processes import kill_marked
from tests.support import file_cases
from tests.support.harnesses import Harness
from tests.support.runs import ask
from tests.support.seatbelt_rules import Profile
from tests.support.servers import free_port
from tests.support.world import eventually, write

OPERATIONS = {"read": "file-read-data", "write": "file-write-data", "rename": "file-write-unlink"}


class MacSession:
    def __init__(self, stack, world, bounds, harness):
        world.run("up")
        places = {"workspace": str(world.workspace), "user_home": str(world.user_home)}
        identity = "me" if (world.home.identities / "me").exists() else "base"
        environment = {"TMPDIR": world.environment["TMPDIR"]}
        selection = Selection(identity=identity, bounds=tuple(bounds.split(",")), environment=environment, **places)
        policy, self._world = ask(world, Resolve(selection)).policy, world
        needs = adapter_for(harness).sandbox_needs(policy, world.environment, None) if harness else SandboxNeeds()
        (folder := world.home.sessions / "mac").mkdir()
        files = SecretFiles(policy, needs, StandIns(policy), folder, world.environment, has_mounts=False)
        scan = scan_machine(policy, needs, world.environment, folder, None, files, Means(False, False))
        layout = lay_out(scan.machine, proxied=restricts_network(policy))
        layout, self.scratch, self.variables = without_mounts(stack, layout, policy, folder, None, world.environment)
        self.profile = Profile(seatbelt.profile(layout, sockets=[str(folder)], ports=[3128]))

    def permits(self, attempt):
        verb, target = attempt.split(" ", 1)
        if verb == "make-temporary":
            return self.permits(f"write {self.scratch}/a") and self.permits(f"read {self.scratch}/a")
        path = os.path.realpath(self._world.workspace / target)
        return self.profile.allows(OPERATIONS.get(verb, "network-outbound"), path)


@pytest.fixture
def on_a_mac(world):
    with ExitStack() as stack:
        yield lambda bounds, harness=None: MacSession(stack, world, bounds, harness)


@pytest.mark.parametrize(
    "make_case", [file_cases.secrets_and_workspace, file_cases.read_only, file_cases.links_exceptions_and_bundles]
)
def test_the_profile_gives_bubblewraps_answers(world, on_a_mac, make_case):
    case = make_case(world)
    session = on_a_mac(case.bounds)
    assert list(filter(session.permits, [*case.refused, *case.permitted])) == case.permitted


def test_the_evaluator_lets_a_specific_rule_beat_a_later_wildcard():
    profile = Profile('(version 1) (allow default) (deny file-read-data) (allow file-read* (subpath "/t"))')
    assert [profile.allows(it, "/t/a") for it in ("file-read-data", "file-read-xattr")] == [False, True]


def test_claude_code_has_what_it_needs_and_no_more(world, on_a_mac):
    home = world.user_home
    for path in ("Library/Keychains/login.keychain-db", ".claude.json", ".claude/settings.json", 'it\'s "mine"'):
        write(home / path, "{}")
    write(world.workspace / ".env", "KEY=value")
    write(home / ".npmrc", "registry=https://npm.example.com/\n//npm.example.com/:_authToken=npm_0123456789abcdef\n")
    session = on_a_mac("no-secrets,workspace-only,no-network", "claude-code")
    needed = [f"write {home}/{it}" for it in ("Library/Keychains/login.keychain-db", ".claude.json", ".claude/todos")]
    needed += [f"write {home}/.claude.json.tmp.1.2", "write /private/var/folders/ab/cd/T/xcrun_db-x"]
    needed += [
        "write /private/var/tmp/sh-thd-1",
        "write /tmp/zsh1",
        f"read {session.variables['NPM_CONFIG_USERCONFIG']}",
    ]
    others = [f"write {home}/.claude/settings.json", f"write {home}/.claudeXjson.tmp", f"read {home}/.npmrc"]
    others += [f"rename {world.workspace}", f"rename {home}/.claude", "write /private/var/folders/ab/cd/T/other"]
    assert list(filter(session.permits, [*needed, *others])) == needed
    copy = Path(session.variables["NPM_CONFIG_USERCONFIG"]).read_text()
    assert [it in copy for it in ("0123456789abcdef", "npm.example.com")] == [False, True]
    assert not session.profile.allows("file-ioctl", 2147578994)
    addresses = ("localhost:3128", "localhost:5432", "example.com:443")
    assert [session.profile.allows("network-outbound", it) for it in addresses] == [True, False, False]


def test_claude_code_and_zsh_start_though_their_own_temporary_folder_is_closed(world, model, sandbox):
    """On macOS, Claude Code's folder is under /tmp whatever TMPDIR says."""
    harness = Harness("claude-code", world, model)
    write(world.bin / "nl", "#!/bin/sh\nexec zsh -c 'cat <<END\nfrom a here-document\nEND'").chmod(0o755)
    harness.turn("--bound", "readonly", script=[harness.shell("nl")], env={"CLAUDE_CODE_TMPDIR": str(world.root)})
    assert "from a here-document" in model.results[0].text


async def test_on_a_shared_loopback_only_a_server_that_the_session_started_is_its_own(other):
    port, command = free_port(), [sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1"]
    with subprocess.Popen([*command, str(port)], env={"BARRY_SESSION": "mine"}, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            assert await dial_on_shared_loopback("mine", other.port) is None
            assert await dial_on_shared_loopback("another", port) is None
            with await dial_on_shared_loopback("mine", port) as connection:
                assert connection.getpeername()[1] == port
        finally:
            server.kill()


def test_an_orphan_whose_variables_are_hidden_is_found_by_its_process_group(tmp_path):
    script = "(env -i sleep 100 >/dev/null & echo $!); read _"
    options = {"env": {"MARK": str(tmp_path)}, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], start_new_session=True, **options) as shell:
        orphan = psutil.Process(int(shell.stdout.readline()))
        eventually(lambda: orphan.name() == "sleep" and orphan.ppid() != shell.pid)
        assert kill_marked("MARK", str(tmp_path))
    with suppress(psutil.NoSuchProcess):
        assert orphan.status() == psutil.STATUS_ZOMBIE


def test_the_descriptor_limit_is_raised_where_an_unlimited_one_is_refused(monkeypatch):
    limits = [(256, resource.RLIM_INFINITY)]

    def as_on_macos(_, wanted):
        if wanted[0] == resource.RLIM_INFINITY:
            raise ValueError("current limit exceeds maximum limit")
        limits.append(wanted)

    monkeypatch.setattr(resource, "getrlimit", lambda _: limits[-1])
    monkeypatch.setattr(resource, "setrlimit", as_on_macos)
    memory.raise_descriptor_limit()
    assert limits[-1][0] == 10240


def test_a_keychain_item_is_found_by_its_service_alone(tmp_path):
    script = '#!/bin/sh\n[ "$*" = "find-generic-password -s my key -w" ] || exit 44\necho hunter2'
    (security := write(tmp_path / "security", script)).chmod(0o755)
    assert [find_in_macos_keychain(it, str(security)) for it in ("my key", "other")] == ["hunter2", None]


async def test_even_the_tested_version_must_pass_the_self_test_where_the_sandbox_is_untried(world):
    adapter = adapter_for("claude-code")
    program = InstalledHarness(sys.executable, adapter.tested, None)
    keep_result(world.home, "claude-code", program, VersionResult(["sandbox"]))
    await require_passed(world.home, "claude-code", adapter, program, None, is_tried_here=True)
    with pytest.raises(Refusal, match=r"`sandbox` did not hold.*--sandbox off"):
        await require_passed(world.home, "claude-code", adapter, program, None, is_tried_here=False)
