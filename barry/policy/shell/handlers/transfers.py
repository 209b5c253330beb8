"""Network clients whose options combine."""

import re

from barry.policy.shell import places
from barry.policy.shell.invocation import Input, Invocation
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


def curl(call: Invocation) -> None:
    if "has-body" in call.marks and "-G" not in call.options:
        call.marks.add("sends")
    folder = call.options.get("--output-dir") or ["."]
    names = [_remote_name(address) for address in call.reading.operands] if "-O" in call.options else []
    for name in [*names, *call.options.get("-o", ())]:
        call.touch(name if name.startswith("/") or name == "-" else f"{folder[-1]}/{name}", "write")
    # `host:port:address` and `host:port:other:port` both send the request somewhere else.
    for detour in [*call.options.get("--resolve", ()), *call.options.get("--connect-to", ())]:
        places.proxy(call, detour.split(":", 2)[-1].strip(":"))


def wget(call: Invocation) -> None:
    if "-O" in call.options or "--spider" in call.options:
        return
    folder = call.options.get("-P") or ["."]
    for address in call.reading.operands or [UNKNOWN]:
        call.touch(f"{folder[-1]}/{_remote_name(address)}", "write")


def ssh(call: Invocation) -> None:
    """Also `scp` and `sftp`, which take the same `-o`."""
    for option in call.options.get("-o", ()):
        match = _SSH_OPTION.match(option)
        name, value = (match[1].lower(), match[2]) if match else ("", "")
        if name in ("hostname", "proxyjump"):
            places.proxy(call, value)
        elif name == "port":
            call.reading.values.append(("port", value))
        elif name in ("proxycommand", "localcommand", "knownhostscommand") and value != "none":
            call.marks.add("unsafe")
            call.launch(value.replace("%h", UNKNOWN), stdin=Input("file"), templated=UNKNOWN not in value)
    if not call.reading.operands:
        call.marks.add("offline")  # as in `rsync -e ssh`, where rsync names the host
    stdin = call.setting.stdin
    if call.reading.program == "ssh" and not call.reading.rest and stdin.text:
        call.launch_remotely(stdin.text)


def gh_api(call: Invocation) -> None:
    """Fields make it a POST unless a method is given. A GraphQL query is one, but changes nothing."""
    endpoint = call.reading.operands[0] if call.reading.operands else ""
    if "://" in endpoint:
        call.connect(places.located(endpoint))
    if "has-body" in call.marks and "safe-method" not in call.marks:
        fields = " ".join(value for _, value in call.reading.values)
        is_query = endpoint == "graphql" and "--input" not in call.options and not _GRAPHQL_MUTATION.search(fields)
        call.marks.add("posts" if is_query else "sends")


def httpie(call: Invocation) -> None:
    """`[METHOD] URL [ITEM ...]`, where any item but a query or a header makes a body."""
    words = call.reading.operands
    if len(words) > 1 and words[0].isalpha() and words[0] != "localhost":
        places.method(call, words[0])
        words = words[1:]
    for address in words[:1]:
        places.url(call, "localhost" + address if address.startswith(":") else address)
    for item in words[1:]:
        if not _HTTPIE_QUERY_OR_HEADER.match(item):
            call.marks.add("sends")
        if match := _HTTPIE_FILE.match(item):
            call.touch(match[1], "read")
    if call.setting.stdin.source != "terminal":
        call.marks.add("sends")


def cloud(call: Invocation) -> None:
    """A cloud's client has thousands of subcommands, but names those that only look in a regular way."""
    if call.reading.subcommands:
        return
    for word in call.reading.operands[: 2 if call.reading.program == "aws" else 4]:
        if _CLOUD_CHANGE.fullmatch(word) or UNKNOWN in word:
            return
        if _CLOUD_QUERY.fullmatch(word):
            call.marks.discard("sends")
            call.marks.update(["fetches"] if word in _CLOUD_SAVES else ["fetches", "read-only"])
            return
