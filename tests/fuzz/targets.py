"""What must hold of each parser, whatever its input. A target raises only when it doesn't.

Commands are analysed and never run, and no host is looked up or dialled.
"""

import shlex
import socket
from contextlib import suppress
from itertools import islice, pairwise
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from barry.harnesses.codex.tools import TOOLS as CODEX
from barry.harnesses.opencode.tools import TOOLS as OPENCODE
from barry.manifests.action import ActionFile
from barry.manifests.bag import BagFile, ScheduleEntry, with_constants
from barry.manifests.bounds import BoundRules, FileRules
from barry.manifests.convert import convert, plain
from barry.manifests.identity import IdentityFile
from barry.manifests.reader import ManifestError, parse
from barry.manifests.repository_policy import RepositoryPolicyFile
from barry.policy import globs
from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide
from barry.policy.disk import Disk
from barry.policy.hosts import parse_host, parse_rule, url_destination
from barry.policy.requests import check_rule as check_request_rule
from barry.policy.shell import check_rule
from barry.protocol import bus, vocabulary
from barry.protocol.framing import FrameReader, LineReader, ProtocolError, encode
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Policy, Rule
from barry.protocol.resolver import Probe
from barry.schedules import timetable
from barry.secrets import env_file
from tests.fuzz import secret_targets, setting_targets
from tests.fuzz.inputs import bytewise, text_of, two_parts
from tests.fuzz.proxy import converse

STEPS = 5_000
NOW = 1_800_000_000


class DiskOf(Disk):
    """It lists only the small machine's folders, so that `grep -r /` is the same everywhere."""

    def __init__(self, machine, steps):
        super().__init__(steps)
        self._root = str(machine.root)

    def entries(self, folder):
        return super().entries(folder) if self.resolve(folder).startswith(self._root) else []


def verdict(machine, compiled, call):
    """Raises `OverBudget`, past a budget that grows with the call."""
    call = call_from_probe(call) if isinstance(call, Probe) else call
    decision = decide(compiled, call, DiskOf(machine, STEPS + len(encode(call))))
    assert "a guard failed" not in decision.reason
    msgspec.json.encode(decision)  # as the audit must
    return decision.verdict


def only(machine, field, rule):
    bound = Bound("only", rules={field: (Rule(rule),)})
    return CompiledPolicy(Policy(workspace=str(machine.workspace), user_home=str(machine.home), bounds=(bound,)))


def passes(check, text):
    with suppress(ValueError):
        check(text)
        return True
    return False


def frames(machine, data):
    def read(reader, pieces):
        taken = []
        try:
            for piece in pieces:
                reader.feed(piece)
                taken.extend(iter(reader.take, None))
        except ProtocolError:
            return taken, "refused"
        return taken, reader.buffered

    for kind in (FrameReader, LineReader):
        assert read(kind(limit=300), [data]) == read(kind(limit=300), bytewise(data))
    for body in read(FrameReader(), [data])[0]:
        with suppress(ProtocolError):
            match frame := bus.decode_frame(body):
                case bus.Ask():
                    bus.decode(frame.request, bus.decoder(vocabulary.REQUESTS))
                case bus.Publish():
                    bus.decode(frame.event, bus.decoder(vocabulary.EVENTS))
            assert bus.decode_frame(encode(frame)) == frame


def shell(machine, data):
    command = text_of(data)
    usual = machine.compiled(shipped=("no-secrets", "safe-git", "workspace-only", "no-network"))
    strict = machine.compiled({"shell": {"allow": ["ls", "git log", "uv run pytest"]}}, ("readonly",))
    verdict(machine, strict, Probe(shell=command))
    if verdict(machine, usual, Probe(shell=command)) == "deny":
        assert verdict(machine, usual, Probe(shell=f'bash -c {shlex.quote(command)} "$0" "$@"')) == "deny"
    else:
        assert verdict(machine, usual, Probe(shell=f"git push -f\n{command}")) == "deny"


def shell_rules(machine, data):
    rule, command = two_parts(data)
    if rule.isprintable() and passes(check_rule, rule):
        for field in ("shell.deny", "shell.allow"):
            verdict(machine, only(machine, field, rule), Probe(shell=f"{rule} {command}"))


def patterns(machine, data):
    pattern, path = two_parts(data)
    with suppress(ManifestError):
        BoundRules(denied_tools=[pattern])
        globs.NameRules([Rule(pattern)]).matching(path)
    try:
        BoundRules(files=FileRules(deny=[pattern]))
    except ManifestError:
        return
    compiled = only(machine, "files.deny", pattern)
    verdict(machine, only(machine, "files.writable", pattern), Probe(write=path))
    if verdict(machine, compiled, Probe(read=f"./{path}")) == "deny":
        assert verdict(machine, compiled, Probe(write=f"./{path}/beneath")) == "deny"
    if not globs.has_wildcards(pattern) and not pattern.startswith("file:"):
        assert verdict(machine, compiled, Probe(read=pattern)) == "deny"


def hosts(machine, data):
    rule, url = two_parts(data)
    if passes(parse_rule, rule):
        for field in ("network.deny", "network.allow"):
            verdict(machine, only(machine, field, rule), Probe(url=url))
    for text in (rule, url_destination(url).host):
        if not (host := parse_host(text)):
            continue
        canonical = host.name or str(host.addresses[0])
        assert parse_host(canonical) == host or len(host.addresses) > 1
        if host.name:  # no resolver may take it for an address
            with suppress(OSError):
                raise AssertionError(socket.inet_aton(host.name))
        assert verdict(machine, only(machine, "network.deny", canonical), Probe(send=bracketed(canonical))) == "deny"


def requests(machine, data):
    rule, url = two_parts(data)
    if passes(check_request_rule, rule):
        for field in ("network.deny", "network.allow"):
            verdict(machine, only(machine, field, rule), Probe(url=url))
    denies_admin = only(machine, "network.deny", "a.example/admin/**")
    if ".." not in unquote(url):
        assert verdict(machine, denies_admin, Probe(url=f"https://a.example/admin/{url}")) == "deny"


def bracketed(host):
    return f"[{host}]" if ":" in host else host


def patches(machine, data):
    compiled = machine.compiled(shipped=("no-secrets", "workspace-only"))
    before, after = two_parts(data)
    hidden = f"{before}\n*** Add File: .env\n{after}"
    for tools, argument in ((CODEX, "command"), (OPENCODE, "patchText")):
        verdict(machine, compiled, tools.call("apply_patch", {argument: f"{before}\n{after}"}))
        call = tools.call("apply_patch", {argument: hidden})
        assert verdict(machine, compiled, replace(call, cwd=str(machine.workspace))) == "deny"


def proxy(machine, data):
    """What the client sends, and after a zero-width space what each server answers."""
    sent, _, answer = data.partition("\u200b".encode())
    assert converse([sent], answer) == converse(bytewise(sent), answer)


def env_files(machine, data):
    def read(key):
        with suppress(Refusal):
            return env_file.read(path, key)
        return None

    value, _, content = data.partition(b"\n")
    (path := machine.root / "fuzzed.env").write_bytes(content)
    other = read("OTHER")
    try:
        env_file.write(path, "KEY", text_of(value))
    except Refusal:
        assert path.read_bytes() == content
    else:
        assert env_file.read(path, "KEY") == text_of(value)
        assert read("OTHER") == other


def schedules(machine, data):
    try:
        trigger = timetable.trigger_of(convert(parse(b"action: a\n" + data, "bag.yaml"), ScheduleEntry))
    except ManifestError:
        return
    slots = list(islice(timetable.slots_after(trigger, NOW, NOW), 3))
    assert all(earlier < later for earlier, later in pairwise([NOW, *slots]))
    if slots:
        assert timetable.passed_slots(trigger, slots[0], slots[-1], NOW) == (slots[-2:], len(slots))


def manifests(machine, data):
    def no_other_bag(name):
        raise ManifestError(name.origin, "there is no such bag.")

    try:
        node = parse(data, "file.yaml")
    except ManifestError as error:
        return assert_placed(error)
    if data.isascii() and b"\r" not in data:
        as_on_windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
        assert plain(parse(as_on_windows, "file.yaml")) == plain(node)
    for kind in (IdentityFile, BagFile, ActionFile, RepositoryPolicyFile):
        try:
            convert(with_constants(node, no_other_bag) if kind is BagFile else node, kind)
        except ManifestError as error:
            assert_placed(error)
    return None


def assert_placed(error):
    assert str(error).startswith("file.yaml")


_OWN = (frames, shell, shell_rules, patterns, hosts, requests, patches, proxy, env_files, schedules, manifests)
TARGETS = {target.__name__: target for target in (*_OWN, *secret_targets.TARGETS, *setting_targets.TARGETS)}
