"""Network clients whose options combine."""

import re

from barry.policy.shell import network_roles
from barry.policy.shell.invocation import Invocation, Stdin
from barry.policy.shell.unknown import UNKNOWN

_SSH_OPTION = re.compile(r"\s*(\w+)[\s=]+(.*)", re.DOTALL)
_CLOUD_QUERY = re.compile(r"(?:describe|list|get|show|head)(?:-[a-z-]+)?|tail")
_CLOUD_CHANGE = re.compile(r"(?:create|delete|remove|update|set|add|put|deploy|start|stop|ssh|rm|cp|mv)(?:-.*)?")
_CLOUD_SAVES = ("get-object", "get-credentials")
_HTTPIE_FILE = re.compile(r"[^=:@]*(?::?=)?@([^;]*)")
_HTTPIE_QUERY_OR_HEADER = re.compile(r"[^=:@]*(?:==|:(?!=))")
_GRAPHQL_MUTATION = re.compile(r"\bmutation\b|=@|" + UNKNOWN)


def _remote_name(address: str) -> str:
    path = address.partition("://")[2] or address
    return path.partition("?")[0].partition("/")[2].rpartition("/")[2] or "index.html"


def curl(invocation: Invocation) -> None:
    if "has-body" in invocation.marks and "-G" not in invocation.options:
        invocation.marks.add("sends")
    folder = invocation.options.get("--output-dir") or ["."]
    names = [_remote_name(address) for address in invocation.operands] if "-O" in invocation.options else []
    for name in [*names, *invocation.options.get("-o", ())]:
        invocation.touch(name if name.startswith("/") or name == "-" else f"{folder[-1]}/{name}", "write")
    # `host:port:address` and `host:port:other:port` both send the request somewhere else.
    for override in [*invocation.options.get("--resolve", ()), *invocation.options.get("--connect-to", ())]:
        network_roles.proxy(invocation, override.split(":", 2)[-1].strip(":"))


def wget(invocation: Invocation) -> None:
    if "-O" in invocation.options or "--spider" in invocation.options:
        return
    folder = invocation.options.get("-P") or ["."]
    for address in invocation.operands or [UNKNOWN]:
        invocation.touch(f"{folder[-1]}/{_remote_name(address)}", "write")


def ssh(invocation: Invocation) -> None:
    """Also `scp` and `sftp`, which take the same `-o`."""
    for option in invocation.options.get("-o", ()):
        match = _SSH_OPTION.match(option)
        name, value = (match[1].lower(), match[2]) if match else ("", "")
        if name in ("hostname", "proxyjump"):
            network_roles.proxy(invocation, value)
        elif name == "port":
            invocation.parsed.values.append(("port", value))
        elif name in ("proxycommand", "localcommand", "knownhostscommand") and value != "none":
            invocation.marks.add("unsafe")
            invocation.launch(value.replace("%h", UNKNOWN), stdin=Stdin("file"), templated=UNKNOWN not in value)
    if not invocation.operands:
        invocation.marks.add("offline")  # as in `rsync -e ssh`, where rsync names the host
    stdin = invocation.context.stdin
    if invocation.parsed.program == "ssh" and not invocation.parsed.rest and stdin.text:
        invocation.launch_remotely(stdin.text)


def gh_api(invocation: Invocation) -> None:
    """Fields make it a POST unless a method is given. A GraphQL query is one, but changes nothing."""
    endpoint = invocation.operands[0] if invocation.operands else ""
    if "://" in endpoint:
        invocation.connect(network_roles.destination_of(endpoint))
    if "has-body" in invocation.marks and "safe-method" not in invocation.marks:
        fields = " ".join(value for _, value in invocation.parsed.values)
        is_inline_graphql = endpoint == "graphql" and "--input" not in invocation.options
        is_query = is_inline_graphql and not _GRAPHQL_MUTATION.search(fields)
        invocation.marks.add("posts" if is_query else "sends")


def httpie(invocation: Invocation) -> None:
    """`[METHOD] URL [ITEM ...]`, where any item but a query or a header makes a body."""
    words = invocation.operands
    if len(words) > 1 and words[0].isalpha() and words[0] != "localhost":
        network_roles.method(invocation, words[0])
        words = words[1:]
    for address in words[:1]:
        network_roles.url(invocation, "localhost" + address if address.startswith(":") else address)
    for item in words[1:]:
        if not _HTTPIE_QUERY_OR_HEADER.match(item):
            invocation.marks.add("sends")
        if match := _HTTPIE_FILE.match(item):
            invocation.touch(match[1], "read")
    if invocation.context.stdin.source != "terminal":
        invocation.marks.add("sends")


def cloud(invocation: Invocation) -> None:
    """A cloud's client has thousands of subcommands, but the read-only ones are named by a pattern."""
    if invocation.parsed.subcommands:
        return
    for word in invocation.operands[: 2 if invocation.parsed.program == "aws" else 4]:
        if _CLOUD_CHANGE.fullmatch(word) or UNKNOWN in word:
            return
        if _CLOUD_QUERY.fullmatch(word):
            invocation.marks.discard("sends")
            invocation.marks.update(["fetches"] if word in _CLOUD_SAVES else ["fetches", "read-only"])
            return
